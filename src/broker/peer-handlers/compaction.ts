// What a replica does for calls about its compaction, and for a follower that fetches what it has compacted.

import type { Replica } from '../../partition/replica.js';
import type { CallHandlers } from '../../peer/calls.js';
import type { Replicas } from '../replicas/replicas.js';

export function compactionPeerHandlers(
  replicas: Replicas,
): Pick<CallHandlers, 'compact' | 'readAttachment' | 'holdCompaction'> {
  /** A newcomer counts too, as it will be read from. */
  const replicaOf = (group: bigint): Replica =>
    replicas.running(Number(group), replicas.opened(Number(group)));

  return {
    async compact({ group, now, marks }, signal) {
      const { upkeep, reader } = replicaOf(group);

      if (now) {
        await upkeep.compactNow(signal);
      }

      if (marks) {
        await upkeep.markNow();
      }

      return { offset: BigInt(reader.archive.endOffset) };
    },

    async readAttachment({ group, node, id, index }) {
      const entries = await replicaOf(group).group.loadAttachment(node, Number(id), Number(index));

      return { entries: Buffer.concat(entries.flatMap(({ header, payload }) => [header, payload])) };
    },

    async holdCompaction({ durationMs }) {
      replicas.cleanings.hold(durationMs);

      return {};
    },
  };
}

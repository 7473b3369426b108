// Serves this node's replicas to the `RemoteSource` and the `Leaders` of other nodes.

import { pageToWire, pullFromWire, startFromWire } from '../../partition/read-codec.js';
import type { CallHandlers } from '../../peer/calls.js';
import type { Leaders } from '../leaders.js';
import type { LocalSource } from '../read/sources.js';

export function readPeerHandlers(
  local: LocalSource,
  leaders: Leaders,
): Pick<CallHandlers, 'findLeaders' | 'seek' | 'pull' | 'countBacklog'> {
  return {
    findLeaders: async ({ groups }) => ({
      leaders: groups.flatMap((group) => {
        const leader = leaders.knownHere(Number(group));

        return leader === undefined ? [] : { group, node: leader.node, term: BigInt(leader.term) };
      }),
    }),

    async seek({ group, position }, signal) {
      const found = await local.seek(Number(group), startFromWire(position), signal);

      return {
        offset: BigInt(found.offset),
        endOffset: BigInt(found.endOffset),
        highWatermark: BigInt(found.highWatermark),
        stale: found.isStale,
        openTransaction: found.openTransaction,
        scheduledCount: BigInt(found.scheduledCount),
        leader: found.leader,
        replicaRun: found.run,
        mayHaveGaps: found.mayHaveGaps,
      };
    },

    async pull(request, signal) {
      const page = await local.pull(Number(request.group), request.replicaRun, pullFromWire(request), signal);

      return pageToWire(page, request.asStored);
    },

    async countBacklog({ group, offset, endOffset }, signal) {
      const offsets = { start: Number(offset), end: Number(endOffset) };
      const { count, firstOffset } = await local.countBacklog(Number(group), offsets, signal);

      return {
        count: BigInt(count),
        firstOffset: firstOffset === undefined ? undefined : BigInt(firstOffset),
      };
    },
  };
}

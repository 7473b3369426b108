// Finds a better node for a read that has gone stale. The nodes are asked and the stream is kept, so that when
// all of them are stale the read stays where it is served.

import { create } from '@bufbuild/protobuf';
import { SECOND_MS } from '../base/units.js';
import { sleep } from '../base/wait.js';
import { GetTopicRequestSchema } from '../gen/towpath/v1/admin_pb.js';
import { methods } from '../record/methods.js';
import type { Connection, Router } from './router.js';

const ASK_INTERVAL_MS = SECOND_MS;

/** A node waits 2 s for a leader before it calls a partition stale. */
const ASK_TIMEOUT_MS = 3 * SECOND_MS;

/** Resolves with a node on which fewer of the partitions are stale, or with none once the signal is aborted. */
export async function findFresherNode(
  router: Router,
  current: Connection,
  topic: string,
  partition: number | undefined,
  signal: AbortSignal,
): Promise<Connection | undefined> {
  async function countStale({ channel }: Connection): Promise<number> {
    const request = create(GetTopicRequestSchema, { name: topic });

    try {
      const { partitions } = await channel.unary(methods.getTopic, request, {
        signal,
        timeoutMs: ASK_TIMEOUT_MS,
      });
      const wanted = partitions.filter(({ id }) => id === (partition ?? id));

      // A node that reaches no replica of a partition could not serve the read at all.
      return wanted.some(({ endOffset }) => endOffset === undefined)
        ? Infinity
        : wanted.filter(({ stale }) => stale).length;
    } catch {
      return Infinity;
    }
  }

  while (!signal.aborted) {
    // This also dials the other nodes.
    router.demote(current);
    await sleep(router.clock, ASK_INTERVAL_MS, signal).catch(() => {});

    const others = router.working().filter(({ nodeId }) => nodeId !== current.nodeId);

    if (others.length > 0 && !signal.aborted) {
      const candidates = [current, ...others];
      const counts = await Promise.all(candidates.map(countStale));
      const best = candidates[counts.indexOf(Math.min(...counts))];

      if (best !== current) {
        return best;
      }
    }
  }

  return undefined;
}

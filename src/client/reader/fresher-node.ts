// Finds a better node for a read that has gone stale. The nodes are asked and the stream is kept, so that when
// all of them are stale the read stays where it is served.

import { create } from '@bufbuild/protobuf';
import { TowpathError } from '../../base/error.js';
import { WIRE_SCOPES } from '../../base/scope-codec.js';
import { SECOND_MS } from '../../base/units.js';
import { sleep, withTimeout } from '../../base/wait.js';
import { GetTopicRequestSchema } from '../../gen/towpath/v1/admin_pb.js';
import { ReadRequestSchema } from '../../gen/towpath/v1/broker_pb.js';
import { methods } from '../../protocol/methods.js';
import { positionToWire } from '../position.js';
import type { ReadPlan } from './read-progress.js';
import type { Connection, Router } from '../connection/router.js';

const ASK_INTERVAL_MS = SECOND_MS;

/** A node waits 2 s for a leader before it calls a partition stale. */
const ASK_TIMEOUT_MS = 3 * SECOND_MS;

/** Resolves with a node on which fewer of the partitions are stale, or with none once the signal is aborted. */
export async function findFresherNode(
  router: Router,
  current: Connection,
  plan: ReadPlan,
  signal: AbortSignal,
): Promise<Connection | undefined> {
  function countStale(connection: Connection): Promise<number> {
    const count =
      plan.scope === 'topic'
        ? countInTopic(connection, plan, signal)
        : withTimeout(router.clock, ASK_TIMEOUT_MS, [signal], (scope) =>
            countInTree(connection, plan, scope),
          );

    return count.catch(() => Infinity);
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

async function countInTopic(
  { channel }: Connection,
  { topic, partition }: ReadPlan,
  signal: AbortSignal,
): Promise<number> {
  const request = create(GetTopicRequestSchema, { name: topic });
  const { partitions } = await channel.unary(methods.getTopic, request, {
    signal,
    timeoutMs: ASK_TIMEOUT_MS,
  });
  const wanted = partitions.filter(({ id }) => id === (partition ?? id));

  // A node that reaches no replica of a partition could not serve the read at all.
  return wanted.some(({ endOffset }) => endOffset === undefined)
    ? Infinity
    : wanted.filter(({ stale }) => stale).length;
}

/** A read of nothing asks about any number of topics in one call. */
async function countInTree(
  { channel }: Connection,
  { topic, scope, partition }: ReadPlan,
  signal: AbortSignal,
): Promise<number> {
  const request = create(ReadRequestSchema, {
    topic,
    scope: WIRE_SCOPES[scope],
    partitions: partition === undefined ? [] : [partition],
    from: positionToWire('end'),
    stopAtEnd: true,
  });

  try {
    for await (const { opened, stale } of channel.serverStream(methods.read, request, signal)) {
      // The list of topics may be stale even if no partition is.
      return opened.filter((each) => each.stale).length + Number(stale);
    }
  } catch (error) {
    // Only a node with a quorum says so.
    if (TowpathError.from(error).reason === 'TOPIC_NOT_FOUND') {
      return 0;
    }
  }

  return Infinity;
}

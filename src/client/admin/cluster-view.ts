// Finds the cluster's own view of itself. A node that is cut off sees all the others as down, so its word counts only
// if none of the client's other servers is part of a quorum.

import { create } from '@bufbuild/protobuf';
import { SECOND_MS } from '../../base/units.js';
import { abortable, linkSignals, throwIfAborted, withTimeout } from '../../base/wait.js';
import { GetClusterRequestSchema } from '../../gen/towpath/v1/cluster_pb.js';
import { methods } from '../../protocol/methods.js';
import { type ClusterDescription, clusterFromWire } from './cluster.js';
import type { CallOptions } from '../options.js';
import type { Router } from '../connection/router.js';

/** A node waits up to 2 s for a leader, and as long again for the others' reports. */
const ASK_TIMEOUT_MS = 5 * SECOND_MS;

/** A leader that has just been cut off still names itself, so the voters are counted too. */
export function hasQuorum({ metadataLeader, nodes }: ClusterDescription): boolean {
  const voters = nodes.filter(({ metadataVoter }) => metadataVoter);

  return (
    nodes.some(({ id, up }) => id === metadataLeader && up) &&
    2 * voters.filter(({ up }) => up).length > voters.length
  );
}

function countUp({ nodes }: ClusterDescription): number {
  return nodes.filter(({ up }) => up).length;
}

export async function viewCluster(router: Router, options: CallOptions = {}): Promise<ClusterDescription> {
  const { clock, servers } = router;
  const request = create(GetClusterRequestSchema);
  const deadlineMs = clock.monotonicMs() + (options.timeoutMs ?? router.timeoutMs);
  const first = clusterFromWire(await router.call(methods.getCluster, request, options));

  if (hasQuorum(first) || servers.length === 1) {
    return first;
  }

  const timeoutMs = Math.min(ASK_TIMEOUT_MS, deadlineMs - clock.monotonicMs());
  const { scope: settled, release } = linkSignals([options.signal, router.closed]);
  let best = first;

  async function ask(address: string, signal: AbortSignal): Promise<void> {
    const connection = await abortable(router.connectTo(address), signal);

    if (connection.nodeId === first.nodeId) {
      return router.demote(connection);
    }

    const view = clusterFromWire(
      await connection.channel.unary(methods.getCluster, request, { signal, timeoutMs }),
    );

    if (!settled.signal.aborted && (hasQuorum(view) || countUp(view) > countUp(best))) {
      best = view;
    }

    if (hasQuorum(view)) {
      settled.abort();
    }
  }

  await withTimeout(clock, timeoutMs, [settled.signal], (signal) =>
    Promise.allSettled(servers.map((address) => ask(address, signal))),
  ).finally(release);
  throwIfAborted(options.signal);

  return best;
}

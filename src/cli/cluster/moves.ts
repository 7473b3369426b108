// Showing moves, and waiting for them.

import { TowpathError } from '../../base/error.js';
import { systemClock } from '../../base/system.js';
import { SECOND_MS } from '../../base/units.js';
import { sleep } from '../../base/wait.js';
import type { Client, ClusterDescription, PartitionMove } from '../../client/index.js';
import { countOf, printWarning, withProgress } from '../terminal/output.js';
import { formatTable } from '../terminal/table.js';

const POLL_INTERVAL_MS = 250;

/** With no progress for this long, the user is told what is in the way. */
const STALL_MS = 15 * SECOND_MS;

export const NO_WAIT_OPTION = [
  '--no-wait',
  'return once the moves have begun; they go on by themselves',
] as const;

export function formatMoves(moves: readonly PartitionMove[]): string {
  return formatTable([
    ['TOPIC', 'PARTITION', 'FROM', 'TO'],
    ...moves.map(({ topic, partition, from, to }) => [topic, partition, from.join(), to.join()]),
  ]);
}

export function describeMoves({ length }: readonly PartitionMove[], haveEnded: boolean): string {
  const partitions = countOf(length, 'partition');

  if (length === 0) {
    return 'Nothing had to move.';
  }

  return haveEnded
    ? `${partitions} moved.`
    : `${partitions} will move; "towpath cluster health" shows what is left.`;
}

function describeProgress({ moveCount, moveBytes }: ClusterDescription): string {
  return `Moving: ${countOf(moveCount, 'partition')} and ${countOf(moveBytes, 'byte')} to go.`;
}

/** It waits through failovers for as long as it takes. Ending the command does not end the moves. */
export function waitForMoves(
  client: Client,
  isDone: (cluster: ClusterDescription) => boolean,
): Promise<void> {
  let progress = 'Moving.';
  let progressMs = systemClock.monotonicMs();
  let warning = '';

  async function poll(): Promise<void> {
    for (;;) {
      const cluster = await client.admin.describeCluster().catch((error: unknown) => {
        return TowpathError.from(error).retryable ? TowpathError.from(error) : Promise.reject(error);
      });
      const hasAnswer = !(cluster instanceof TowpathError);
      const obstacle = hasAnswer ? obstacleIn(cluster) : cluster.message;

      // A node without a quorum may be speaking of the past.
      if (hasAnswer && cluster.metadataLeader !== null && isDone(cluster)) {
        return;
      }

      if (hasAnswer && describeProgress(cluster) !== progress) {
        progress = describeProgress(cluster);
        progressMs = systemClock.monotonicMs();
      } else if (systemClock.monotonicMs() - progressMs > STALL_MS && obstacle !== warning) {
        warning = obstacle;
        printWarning(`The moves are not getting on. ${obstacle} See "towpath cluster health".`);
      }

      await sleep(systemClock, POLL_INTERVAL_MS);
    }
  }

  return withProgress(() => progress, poll);
}

function obstacleIn({ problems }: ClusterDescription): string {
  const offline = problems.find(({ kind, topic }) => kind === 'NO_LEADER' && topic !== null);

  return offline === undefined
    ? (problems[0]?.message ?? '')
    : `${offline.message} If it cannot get one, run "towpath partition accept-loss ${offline.topic} ${offline.partition}".`;
}

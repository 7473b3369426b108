// Waiting for a cluster to be healthy.

import { isDenial, TowpathError } from '../../base/error.js';
import { systemClock } from '../../base/system.js';
import { sleep, throwIfAborted, withTimeout } from '../../base/wait.js';
import type { ClusterDescription } from '../../client/index.js';
import { withProgress } from '../terminal/output.js';
import { withClient } from '../connection/session.js';
import type { Target } from '../connection/target.js';

const POLL_INTERVAL_MS = 100;

type ProbeResult = ClusterDescription | TowpathError;

/** Connects anew each time, so that one node that is cut off from the rest does not have the last word. */
function probe(target: Target, waitMs: number, signal: AbortSignal): Promise<ProbeResult> {
  return withClient({ ...target, timeoutMs: waitMs, signal }, (client) =>
    client.admin.describeCluster({ signal }),
  ).catch((error: unknown) => TowpathError.from(error));
}

function describeWait(result: ProbeResult | undefined): string {
  const cause = result instanceof TowpathError ? result : result?.problems[0];

  return `Waiting for the cluster. ${cause?.message ?? ''}`;
}

/**
 * Resolves as soon as the cluster is healthy, or else with how it last looked when the time was up. Throws if
 * the last try reached no node, and at once if the caller is denied.
 */
export async function waitForHealth(
  target: Target,
  waitMs: number,
  stop?: AbortSignal,
): Promise<ClusterDescription> {
  let last: ProbeResult | undefined;

  async function poll(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const result = await probe(target, waitMs, signal);

      // A try that the deadline cut short says less than the one before it.
      last = signal.aborted && result instanceof TowpathError ? last : result;

      if (result instanceof TowpathError ? isDenial(result) : result.healthy) {
        return;
      }

      await sleep(systemClock, POLL_INTERVAL_MS, signal).catch(() => {});
    }
  }

  await withProgress(
    () => describeWait(last),
    () => withTimeout(systemClock, waitMs, [stop], poll),
  );
  throwIfAborted(stop);

  if (last === undefined) {
    throw new TowpathError(
      'TIMED_OUT',
      `No answer from ${target.servers.join(', ')}. Check the address, or wait longer.`,
    );
  }

  if (last instanceof TowpathError) {
    throw last;
  }

  return last;
}

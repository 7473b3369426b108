// Ends the waits of a window's failed records. Only their due times change, so they keep their attempts and their order.

import type { Window } from './window.js';

/** Resolves with how many records were waiting, once it is committed that they no longer are. */
export async function retryNow(window: Window, signal: AbortSignal): Promise<number> {
  const { clock, ledger, replica } = window.parts;

  // With nothing to commit, a leader that has been replaced would answer that nothing waits.
  if ((await replica.group.catchUp(signal)) === 'stale') {
    throw replica.group.notLeading();
  }

  const nowMs = clock.wallMs();
  const waiting = [...ledger.progress.retries].filter(([, { dueTimeMs }]) => dueTimeMs > nowMs);

  waiting.forEach(([offset, retry]) => ledger.putRetry(offset, { ...retry, dueTimeMs: nowMs, delayMs: 0 }));
  window.ordering.rearrange();
  window.changed.notify();
  await ledger.commit();

  return waiting.length;
}

// Waiting that ends: on a signal, a deadline or a condition.

import { setMaxListeners } from 'node:events';
import type { Clock, Timer } from '../env/clock.js';
import { Deferred } from './deferred.js';
import { TowpathError } from './error.js';
import { SECOND_MS } from './units.js';

/** How long a call keeps trying if nobody has said. */
export const DEFAULT_TIMEOUT_MS = 30 * SECOND_MS;

/** A controller whose signal any number of waits may share. */
export function sharedAbortController(): AbortController {
  const controller = new AbortController();

  setMaxListeners(0, controller.signal);

  return controller;
}

/** Why a signal was aborted, as our own kind of error. */
export function abortReason(signal: AbortSignal): TowpathError {
  const cause: unknown = signal.reason;

  if (cause instanceof TowpathError) {
    return cause;
  }

  return new TowpathError('CANCELLED', 'The call was cancelled.', { cause });
}

export function throwIfAborted(signal: AbortSignal | undefined): void {
  if (signal?.aborted) {
    throw abortReason(signal);
  }
}

/**
 * The waits on each signal, which share one listener. A signal searches all its listeners to add or remove one,
 * and warns of a leak past ten.
 */
const waitsBySignal = new WeakMap<AbortSignal, Set<() => void>>();

function endWaits(this: AbortSignal): void {
  waitsBySignal.get(this)?.forEach((end) => end());
  waitsBySignal.delete(this);
}

/** Calls back once the signal is aborted, at once if it already is. Returns a function that stops listening. */
export function onAbort(
  signal: AbortSignal | undefined,
  callback: (reason: TowpathError) => void,
): () => void {
  if (signal === undefined) {
    return () => {};
  }

  const end = (): void => callback(abortReason(signal));

  if (signal.aborted) {
    end();

    return () => {};
  }

  const waits = waitsBySignal.get(signal) ?? new Set();

  if (waits.size === 0) {
    waitsBySignal.set(signal, waits);
    signal.addEventListener('abort', endWaits, { once: true });
  }

  waits.add(end);

  return () => {
    if (waits.delete(end) && waits.size === 0) {
      signal.removeEventListener('abort', endWaits);
    }
  };
}

/** Stops waiting when the signal is aborted. The work behind the promise goes on. */
export function abortable<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (signal === undefined) {
    return promise;
  }

  return new Promise((resolve, reject) => {
    promise.finally(onAbort(signal, reject)).then(resolve, reject);
  });
}

export function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  let timer: Timer;
  const elapsed = new Promise<void>((resolve) => {
    timer = clock.after(delayMs, resolve);
  });

  return abortable(elapsed, signal).finally(() => timer.cancel());
}

// Shared, because nearly every scope ends with no one listening and a stack trace is dear.
const SCOPE_ENDED = new TowpathError('CANCELLED', 'The call has ended.');

/** A scope that is aborted with any of its parents, and by `release`, which must be called in the end. */
export function linkSignals(parents: readonly (AbortSignal | undefined)[]): {
  scope: AbortController;
  release: () => void;
} {
  const scope = sharedAbortController();
  const listeners = parents.map((parent) => onAbort(parent, (reason) => scope.abort(reason)));

  function release(): void {
    listeners.forEach((stopListening) => stopListening());
    scope.abort(SCOPE_ENDED);
  }

  return { scope, release };
}

/** Runs the work with a signal that is aborted with any of the parents, when the time is up, and at the end. */
export async function withTimeout<T>(
  clock: Clock,
  timeoutMs: number,
  parents: readonly (AbortSignal | undefined)[],
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const { scope, release } = linkSignals(parents);
  const timer = clock.after(timeoutMs, () => scope.abort(timedOut()));

  try {
    return await work(scope.signal);
  } finally {
    timer.cancel();
    release();
  }
}

export function timedOut(lastFailure?: TowpathError): TowpathError {
  const cause = lastFailure?.message ?? 'Check the cluster with "towpath cluster health".';

  return new TowpathError('TIMED_OUT', `Timed out. ${cause}`);
}

/** A timer may fire this much before its time, and must not take the same beat again. */
const EARLY_MS = 5;

/**
 * Until the next whole multiple of the interval. Waking the process costs more than most periodic work does, and work
 * whose intervals divide one another shares its wake-ups by this.
 */
export function msUntilBeat(clock: Clock, intervalMs: number): number {
  return EARLY_MS + intervalMs - ((clock.monotonicMs() + EARLY_MS) % intervalMs);
}

/** Like `every`, on whole multiples of the interval. */
export function onEachBeat(clock: Clock, intervalMs: number, callback: () => void): Timer {
  return repeat(clock, () => msUntilBeat(clock, intervalMs), callback);
}

/** Calls back at intervals. After a stall it fires once, not once for each interval that was missed. */
export function every(clock: Clock, intervalMs: number, callback: () => void): Timer {
  return repeat(clock, () => intervalMs, callback);
}

function repeat(clock: Clock, delayMs: () => number, callback: () => void): Timer {
  let timer = clock.after(delayMs(), fire);

  function fire(): void {
    timer = clock.after(delayMs(), fire);
    callback();
  }

  return { cancel: () => timer.cancel() };
}

interface Waiter {
  /** Whether there has been an announcement since its test last ran. */
  isDue: boolean;
  runTest(): void;
}

/** Lets callers wait for something that others announce. An announcement costs a waiter its test, and nothing more. */
export class Condition {
  private readonly waiters = new Set<Waiter>();
  private isScheduled = false;

  /** Announces that what the waiters test may have changed. The tests run once the caller has finished. */
  notify(): void {
    for (const waiter of this.waiters) {
      waiter.isDue = true;
    }

    if (this.waiters.size > 0 && !this.isScheduled) {
      this.isScheduled = true;
      void Promise.resolve().then(() => this.runTests());
    }
  }

  /** Resolves as soon as the test passes, and rejects if it throws. */
  async until(test: () => boolean, signal?: AbortSignal): Promise<void> {
    if (test()) {
      return;
    }

    const passed = new Deferred();
    const end = (settle: () => void): void => {
      this.waiters.delete(waiter);
      settle();
    };
    const waiter: Waiter = {
      isDue: false,
      runTest() {
        try {
          if (test()) {
            end(() => passed.resolve());
          }
        } catch (error) {
          end(() => passed.reject(error));
        }
      },
    };

    this.waiters.add(waiter);

    const stopListening = onAbort(signal, (reason) => end(() => passed.reject(reason)));

    try {
      await passed.promise;
    } finally {
      stopListening();
    }
  }

  private runTests(): void {
    this.isScheduled = false;

    for (const waiter of this.waiters) {
      if (waiter.isDue) {
        waiter.runTest();

        // Only now, so that a test which announces something does not run for ever.
        waiter.isDue = false;
      }
    }
  }
}

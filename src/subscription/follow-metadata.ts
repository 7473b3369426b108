// The loop of those who keep something in step with the metadata, and must also look at the time.

import { every } from '../base/wait.js';
import type { Clock } from '../env/clock.js';
import type { Metadata } from '../metadata/metadata.js';

export interface Follower {
  readonly intervalMs: number;

  /** Called at once, and then when the metadata has changed. */
  onChange(): void;
  onInterval(): void;
}

/** Runs until the signal is aborted. */
export async function followMetadata(
  clock: Clock,
  { state, group }: Metadata,
  follower: Follower,
  signal: AbortSignal,
): Promise<void> {
  const ticker = every(clock, follower.intervalMs, () => follower.onInterval());

  try {
    for (;;) {
      const { version } = state;

      follower.onChange();
      await group.until(() => state.version !== version, signal);
    }
  } finally {
    ticker.cancel();
  }
}

// How the rest of a node keeps in step with the metadata. Applying a command notes what it touched, and each follower
// is handed those notes, so that its work follows the size of a change and not the size of the cluster.

import { onEachBeat } from '../base/wait.js';
import type { Clock } from '../env/clock.js';
import { Changes } from './changes.js';
import type { Metadata } from './metadata.js';

export interface Follower {
  /** Called at once with everything, and then after changes. Those that come during one call share the next. */
  onChange(changes: Changes): void | Promise<void>;

  /** For a follower that must also look at the time. */
  readonly interval?: { readonly ms: number; readonly call: () => void };
}

/** Runs until the signal is aborted. */
export async function followMetadata(
  clock: Clock,
  { state, group }: Pick<Metadata, 'state' | 'group'>,
  follower: Follower,
  signal: AbortSignal,
): Promise<void> {
  const { interval } = follower;
  const inbox = state.openInbox();
  const ticker = interval && onEachBeat(clock, interval.ms, interval.call);

  try {
    for (;;) {
      const { changes } = inbox;

      inbox.changes = new Changes();
      await follower.onChange(changes);
      await group.until(() => !inbox.changes.isEmpty, signal);
    }
  } finally {
    ticker?.cancel();
    state.closeInbox(inbox);
  }
}

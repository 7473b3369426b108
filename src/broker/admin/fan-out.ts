// What the admin calls share that must reach every partition of a topic or a subscription.

import { TowpathError } from '../../base/error.js';
import { Limiter } from '../../base/scheduling.js';
import type { Target } from '../target.js';

/** One that is not ready is asked again and again, which would leave the nodes no time to open a thousand. */
const PARTITIONS_AT_ONCE = 32;

/** The work may retry for as long as the call's signal lets it: that is aborted at the deadline, and once the call has failed. */
export function mapTargets<Each extends Target, T>(
  targets: readonly Each[],
  work: (target: Each) => Promise<T>,
): Promise<T[]> {
  const turns = new Limiter(PARTITIONS_AT_ONCE);

  return Promise.all(targets.map((target) => turns.run(() => work(target))));
}

/** For a change that the metadata has, and that its partitions were not seen to follow. The subject begins a sentence. */
export function savedButUnsettled(
  subject: string,
  error: unknown,
  whenDeleted: 'TOPIC_NOT_FOUND' | 'SUBSCRIPTION_NOT_FOUND',
): TowpathError {
  const { reason, message } = TowpathError.from(error);
  const cause =
    reason === whenDeleted ? 'it has been deleted since.' : `not every partition is ready. ${message}`;

  return new TowpathError(reason, `${subject} was saved, but ${cause}`, { outcome: 'unknown' });
}

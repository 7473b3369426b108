// How far behind a subscription is, over all its partitions.

import type {
  PartitionProgress,
  Subscription,
  SubscriptionPartition,
} from '../../gen/towpath/v1/subscription_pb.js';
import { api } from '../data/api.js';

/** A browser has six connections to a node, and the user's own calls need some. */
const CALLS_AT_ONCE = 3;

export interface Progress {
  readonly lag: number;
  readonly lagMs: number;
  readonly inFlight: number;
  readonly retrying: number;
  readonly deadLettered: number;
  readonly missed: number;

  /** Absent if retention threatens nothing. */
  readonly retentionLeftMs: number | undefined;

  /** How many partitions the sums leave out. */
  readonly unanswered: number;
}

export function progressOf(partitions: readonly SubscriptionPartition[]): Progress {
  const known = partitions.flatMap(({ progress }) => progress ?? []);
  const sum = (figure: keyof Progress & keyof PartitionProgress): number =>
    known.reduce((total, one) => total + Number(one[figure]), 0);
  const timesLeftMs = known.flatMap(({ retentionLeftMs }) => retentionLeftMs ?? []).map(Number);

  return {
    lag: sum('lag'),
    lagMs: Math.max(0, ...known.map(({ lagMs }) => Number(lagMs))),
    inFlight: sum('inFlight'),
    retrying: sum('retrying'),
    deadLettered: sum('deadLettered'),
    missed: sum('missed'),
    retentionLeftMs: timesLeftMs.length === 0 ? undefined : Math.min(...timesLeftMs),
    unanswered: partitions.length - known.length,
  };
}

/** By id. A list has no lag in it, so each is asked in turn. One that does not answer is left out. */
export async function loadProgress(
  subscriptions: readonly Subscription[],
  signal: AbortSignal,
  countsTopic: (topic: string) => boolean = () => true,
): Promise<Map<number, Progress>> {
  const found = new Map<number, Progress>();
  const waiting = subscriptions.values();

  const work = async (): Promise<void> => {
    for (const { id, topic, name } of waiting) {
      const answer = await api.admin.getSubscription({ topic, name }, { signal }).catch(() => undefined);

      if (answer !== undefined) {
        found.set(id, progressOf(answer.partitions.filter((one) => countsTopic(one.topic))));
      }
    }
  };

  await Promise.all(Array.from({ length: CALLS_AT_ONCE }, work));

  return found;
}

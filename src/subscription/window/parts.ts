// What a partition's delivery window works with.

import type { GroupId } from '../../base/ids.js';
import type { Env } from '../../env/env.js';
import type { SubscriptionInfo } from '../../metadata/subscriptions/subscription-info.js';
import type { Ledger } from '../../partition/ledger.js';
import type { Replica } from '../../partition/replica.js';
import type { DeliveryTracer, DeliveryMeter } from '../delivery-tracer.js';

/** Appends sealed letters to a partition of a subscription's dead-letter topic, which it makes on first need. */
export type WriteLetters = (
  subscription: SubscriptionInfo,
  partition: number,
  letters: readonly Uint8Array[],
  signal: AbortSignal,
) => Promise<void>;

export interface WindowParts extends Pick<Env, 'clock' | 'random' | 'logger'> {
  readonly group: GroupId;
  readonly replica: Replica;
  readonly ledger: Ledger;

  /** Whether the partition is of the subscription's dead-letter topic. */
  readonly holdsLetters: boolean;

  /** The subscription as this node now knows it. */
  readonly subscription: () => SubscriptionInfo;

  /** Why the grants let nothing out of this partition. */
  readonly whyBlocked: () => string | undefined;

  /** Why the grants block one redriven letter, judged by the topic and the tags that it first had. */
  readonly whyLetterBlocked: (topic: string, record: Uint8Array) => string | undefined;
  readonly storableError: (topic: string, error: string) => string;
  readonly writeLetters: WriteLetters;
  readonly tracer: DeliveryTracer;
  readonly meters: DeliveryMeter;

  /** Aborted when the term ends, the subscription is deleted or the node shuts down. */
  readonly closed: AbortSignal;
}

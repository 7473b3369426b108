// What subscriptions tell the record of events, for the topics whose logging is on, and what they count for all.

import { type GroupId, parseIdPrefix } from '../base/ids.js';
import { RangeSet } from '../base/range-set.js';
import type { RawDeliveredBatch } from '../gen/towpath/internal/v1/raw_pb.js';
import type { SubscriptionInfo } from '../metadata/subscriptions/subscription-info.js';
import { countRecords } from '../record/select.js';

/** Records of one partition that were appended together. A redriven letter is where it first was. */
export interface Span {
  readonly group: GroupId;
  readonly nonce: string;
  readonly offsets: RangeSet;
  readonly appendTimeMs: number;
}

export interface DeliveryEvent {
  readonly subscription: SubscriptionInfo;
  readonly spans: readonly Span[];

  /** The number of the attempt. For a dead letter, that of its last. */
  readonly attempt: number;
  readonly outcome: 'delivered' | 'failed' | 'dead-lettered';

  /** The HTTP status or the SMTP reply code, if one came. */
  readonly status?: number | undefined;
  readonly error?: string | undefined;
}

export interface DeliveryTracer {
  /** Whether anything is recorded for this topic. */
  isOn(topic: string): boolean;

  /** Records the event, and neither waits nor throws. */
  noteDelivery(event: DeliveryEvent): void;
}

export interface Pushed {
  readonly topic: string;
  readonly messages: number;
  readonly bytes: number;

  /** The time from the record's append to its delivery. */
  readonly delayMs: number;
}

export interface DeliveryMeter {
  notePushed(subscription: SubscriptionInfo, pushed: Pushed): void;
  notePushFailure(subscription: SubscriptionInfo): void;
  noteDeadLetters(subscription: SubscriptionInfo, letters: number): void;
}

/** One span for each batch. */
export function spansOf(batches: readonly RawDeliveredBatch[]): Span[] {
  return batches.map(({ idPrefix, baseOffset, offsets, batch, appendTimeMs }) => ({
    ...parseIdPrefix(idPrefix),
    offsets:
      offsets.length === 0
        ? RangeSet.of(Number(baseOffset), Number(baseOffset) + countRecords(batch))
        : new RangeSet(offsets.map((offset) => ({ start: Number(offset), end: Number(offset) + 1 }))),
    appendTimeMs: Number(appendTimeMs),
  }));
}

/** The records at these positions, counted through all the spans. */
export function spansAt(spans: readonly Span[], positions: RangeSet): Span[] {
  let first = 0;

  return spans.flatMap((span) => {
    const base = first;

    first += span.offsets.size;

    const ranks = positions
      .ranges(base, first)
      .map(({ start, end }) => ({ start: start - base, end: end - base }));

    return ranks.length === 0 ? [] : [{ ...span, offsets: span.offsets.atRanks(new RangeSet(ranks)) }];
  });
}

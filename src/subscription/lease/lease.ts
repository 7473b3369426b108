// The records that one pull has taken from the partitions that one node leads, until they are settled or their deadline passes.

import { create } from '@bufbuild/protobuf';
import type { GroupId } from '../../base/ids.js';
import { RangeSet } from '../../base/range-set.js';
import { formatDuration } from '../../base/units.js';
import { type RawPulledDelivery, RawPulledDeliverySchema } from '../../gen/towpath/internal/v1/raw_pb.js';
import { Disposition } from '../../gen/towpath/internal/v1/window_pb.js';
import { type Span, spansAt, spansOf } from '../delivery-tracer.js';
import { type TopicAt, topicsOf } from '../source.js';
import type { Ordering } from '../window/ordering.js';
import { isAttemptFor, type RecordOutcome } from '../window/outcome.js';
import type { Ownership } from '../window/ownership.js';
import type { Picked } from '../window/window.js';
import { formatReceipt } from './receipt.js';

/** Called for records that leave a lease without an ack. */
export type OnReturned = (leaseId: string, group: GroupId, offsets: RangeSet) => void;

interface Delivery {
  readonly ownership: Ownership;
  readonly ordering: Ordering;
  readonly offsets: RangeSet;
  readonly unsettled: RangeSet;
  readonly attempt: number;
  readonly topicAt: TopicAt;
  readonly onReturned: (offsets: RangeSet) => void;

  /** For the tracer. Empty unless a topic's logging is on. */
  readonly spans: readonly Span[];
}

export class Lease {
  private readonly deliveries: Delivery[] = [];

  constructor(
    readonly id: string,

    /** Whether its caller may hold records of other nodes too. */
    private readonly isShared: boolean,
    private readonly onReturned: OnReturned,
  ) {}

  get unsettledCount(): number {
    return this.live.reduce((total, { unsettled }) => total + unsettled.size, 0);
  }

  add(
    ownership: Ownership,
    { offsets, batches, attempt, ordering }: Picked & { ordering: Ordering },
  ): RawPulledDelivery {
    const { group, replica, subscription, tracer } = ownership.window.parts;
    const receipts: string[] = [];

    this.deliveries.push({
      ownership,
      ordering,
      offsets,
      unsettled: new RangeSet(offsets.ranges()),
      attempt,
      topicAt: topicsOf(batches, replica.topic().name),
      onReturned: (returned) => this.onReturned(this.id, group, returned),
      spans: batches.some(({ topic }) => tracer.isOn(topic)) ? spansOf(batches) : [],
    });
    offsets.forEach((offset) =>
      receipts.push(formatReceipt({ subscriptionId: subscription().id, group, offset, leaseId: this.id })),
    );

    return create(RawPulledDeliverySchema, { batches, receipts, attempt });
  }

  /** Returns those of the offsets that it held in that window. The caller commits. */
  settle(ownership: Ownership, offsets: RangeSet, outcome: RecordOutcome): RangeSet {
    const settled = new RangeSet();

    for (const delivery of this.live.filter((each) => each.ownership === ownership)) {
      const named = delivery.unsettled.intersection(offsets.ranges());

      settled.addAll(named);

      if (outcome.disposition === Disposition.FAILED) {
        fail(delivery, named, outcome);
      } else {
        report(delivery, named, outcome);
      }
    }

    return settled;
  }

  release(): void {
    this.live.forEach((delivery) =>
      report(delivery, delivery.unsettled, { disposition: Disposition.RELEASED }),
    );
  }

  /** As for a member that has crashed: a record is charged if it is the only one, and others come again singly. */
  expire(deadlineMs: number): void {
    const isAlone = !this.isShared && this.unsettledCount === 1;
    const outcome = {
      disposition: isAlone ? Disposition.CRASHED_ALONE : Disposition.CRASHED_AMONG_OTHERS,
      error: `It was pulled, and neither acked nor nacked within the deadline of ${formatDuration(deadlineMs)}.`,
    };

    for (const delivery of this.live) {
      report(delivery, delivery.unsettled, outcome);
      delivery.ownership.window.parts.ledger.commitSoon();
    }
  }

  private get live(): Delivery[] {
    return this.deliveries.filter(({ ownership, ordering }) => ownership.isStill(ordering));
  }
}

/** A caller that stops at a failure nacks the rest too, so a record that waits behind another of these is not charged. */
function fail(delivery: Delivery, offsets: RangeSet, outcome: RecordOutcome): void {
  const heads = delivery.ordering.headsOf(offsets);

  heads.forEach((offset) => report(delivery, RangeSet.of(offset), outcome));
  report(delivery, delivery.unsettled.intersection(offsets.ranges()), { disposition: Disposition.RELEASED });
}

function report(delivery: Delivery, named: RangeSet, outcome: RecordOutcome): void {
  const { ownership, attempt, spans, topicAt } = delivery;
  const { storableError, subscription, tracer } = ownership.window.parts;
  const offsets = new RangeSet(named.ranges());

  if (offsets.size === 0) {
    return;
  }

  const places = placesOf(offsets, delivery.offsets);
  const error = outcome.error && storableError(topicAt(places.first ?? 0), outcome.error);
  const isAttempt = isAttemptFor(offsets, outcome);

  delivery.unsettled.deleteAll(offsets);
  ownership.applyOutcome(offsets, { ...outcome, error });

  if (outcome.disposition !== Disposition.ACKED) {
    delivery.onReturned(offsets);
  }

  if (spans.length > 0 && (isAttempt || outcome.disposition === Disposition.ACKED)) {
    tracer.noteDelivery({
      subscription: subscription(),
      spans: spansAt(spans, places),
      attempt,
      outcome: isAttempt ? 'failed' : 'delivered',
      error: isAttempt ? error : undefined,
    });
  }
}

/** Where some of a delivery's offsets are in it, counted from 0. */
function placesOf(some: RangeSet, all: RangeSet): RangeSet {
  return new RangeSet(
    some.ranges().map(({ start, end }) => {
      const place = all.intersection([{ start: 0, end: start }]).size;

      return { start: place, end: place + end - start };
    }),
  );
}

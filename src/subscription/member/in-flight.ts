// The deliveries that are in flight to one member: their deadlines, and which is to blame when it crashes or hangs.

import type { MessageInitShape } from '@bufbuild/protobuf';
import { assert } from '../../base/assert.js';
import { Deferred } from '../../base/deferred.js';
import { TowpathError } from '../../base/error.js';
import { type Range, RangeSet } from '../../base/range-set.js';
import { ReadAccount, type ReadBudget, type ReadClaim } from '../../base/read-budget.js';
import { formatDuration } from '../../base/units.js';
import type { Clock, Timer } from '../../env/clock.js';
import type { RawSubscribeResponseSchema } from '../../gen/towpath/internal/v1/raw_pb.js';
import { type Quarantine, type TakeResponse, Disposition } from '../../gen/towpath/internal/v1/window_pb.js';
import type { AssignedPartition } from '../../gen/towpath/v1/broker_pb.js';
import type { SubscriptionInfo } from '../../metadata/subscriptions/subscription-info.js';
import type { Throttle } from '../../quota/throttle.js';
import { bytesOfBatches, weightOfBatches } from '../../record/select.js';
import { type DeliveryTracer, type Span, spansAt, spansOf } from '../delivery-tracer.js';
import { Room } from '../room.js';
import { type TopicAt, topicsOf } from '../source.js';
import { type OutcomeReport, recalled } from '../window/ownership.js';
import { checkDelay, isAttemptFor, type RecordOutcome } from '../window/outcome.js';
import { MAX_DELIVERY_BYTES } from '../window/window.js';

export type MemberEvent = MessageInitShape<typeof RawSubscribeResponseSchema>['event'];

/** One hold on one partition's window. */
export interface MemberHold {
  readonly source: AssignedPartition;

  /** Resolves with what the outcome counted as, once it is committed. */
  report(report: OutcomeReport): Promise<{ readonly disposition: Disposition }>;
}

export interface MemberConnection {
  /** Resolves when the client's connection has taken the event. */
  readonly send: (event: MemberEvent) => Promise<void>;

  /** While the connection is busy with an upload: resolves once all that the client has sent so far has arrived. */
  readonly backlog: (() => Promise<void> | undefined) | undefined;
  readonly readRate: Throttle;
}

export interface InFlightParts extends MemberConnection {
  readonly clock: Clock;
  readonly maxDeliveries: number;
  readonly subscription: () => SubscriptionInfo;
  readonly tracer: DeliveryTracer;
  readonly readBudget: ReadBudget;
  readonly storableError: (topic: string, error: string) => string;

  /** Resolves once the group knows whether the member is stalled. */
  readonly announce: (isStalled: boolean) => Promise<void>;
}

export interface SentDelivery {
  readonly taken: Omit<TakeResponse, 'batches'>;

  /** Resolves when the client's connection has taken the delivery. */
  readonly sent: Promise<void>;

  /** Resolves when the delivery is also settled or recalled. */
  readonly done: Promise<void>;
}

interface InFlightDelivery {
  readonly id: number;
  readonly hold: MemberHold;
  readonly taken: Omit<TakeResponse, 'batches'>;

  /** The records that are not yet settled, by their place in the delivery. */
  readonly unsettled: RangeSet;

  /** The records, for the tracer. Empty unless a topic's logging is on. */
  readonly spans: readonly Span[];
  readonly topicAt: TopicAt;
  readonly dropped: Deferred;
  deadlineMs: number;
  timer?: Timer;
}

export class InFlight {
  private readonly deliveries = new Map<number, InFlightDelivery>();
  private readonly room: Room;
  private readonly reads: ReadAccount;
  private lastId = 0;

  /** Set from a missed deadline until the member answers for that delivery, or acks one that it got later. */
  private stall: { readonly missedId: number; readonly lastId: number } | undefined;

  constructor(private readonly parts: InFlightParts) {
    this.room = new Room(parts.maxDeliveries);
    this.reads = new ReadAccount(parts.readBudget);
  }

  get isEmpty(): boolean {
    return this.room.isEmpty;
  }

  hasAnyOf(hold: MemberHold): boolean {
    return [...this.deliveries.values()].some((delivery) => delivery.hold === hold);
  }

  /** Waits for room, and sends the member what is then taken. The room is used until that is both sent and settled. */
  async fill(
    hold: MemberHold,
    quarantine: Quarantine,
    signal: AbortSignal,
    take: (maxBytes: number) => Promise<TakeResponse>,
  ): Promise<SentDelivery | undefined> {
    const { readRate } = this.parts;
    const vacate = await this.room.reserve({ bytes: MAX_DELIVERY_BYTES, quarantine }, signal);

    let claim: ReadClaim | undefined;
    let delivered: SentDelivery | undefined;

    try {
      await readRate.whenPaid(signal);
      claim = await this.reads.claim(readRate.fit(MAX_DELIVERY_BYTES), signal);
      delivered = await this.takeWithin(claim, hold, signal, take);

      return delivered;
    } finally {
      vacate();
      void Promise.resolve(delivered?.sent).then(claim?.release);
    }
  }

  /** Settles records at once, and resolves when that is committed. An empty list of ranges stands for all records. */
  async settle(id: number, ranges: readonly Range[], outcome: RecordOutcome): Promise<void> {
    const { stall } = this;
    const delivery = this.deliveries.get(id);

    if (
      stall &&
      (id === stall.missedId || (id > stall.lastId && delivery && outcome.disposition === Disposition.ACKED))
    ) {
      this.setStall(undefined);
    }

    if (delivery === undefined) {
      throw recalled(`The member does not hold delivery ${id}: it was settled, or has been recalled.`);
    }

    const stray = ranges.find(({ start, end }) => start >= end || end > delivery.taken.recordCount);

    if (stray !== undefined) {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        `Delivery ${id} has no records from ${stray.start} up to ${stray.end}. Name some from 0 up to ${delivery.taken.recordCount}.`,
      );
    }

    const { unsettled } = delivery;
    const records = ranges.length === 0 ? unsettled : unsettled.intersection(new RangeSet(ranges).ranges());

    checkDelay(records, outcome);
    this.extend(id, 0);
    await this.report(delivery, records, outcome);
  }

  /** Puts off a delivery's deadline. A duration of 0 stands for the subscription's ack deadline. */
  extend(id: number, durationMs: number): void {
    const { clock, subscription } = this.parts;
    const delivery = this.deliveries.get(id);

    if (delivery !== undefined) {
      delivery.deadlineMs = Math.max(
        delivery.deadlineMs,
        clock.monotonicMs() + (durationMs || subscription().settings.ackDeadlineMs),
      );
    }
  }

  noteReadiness(isStalled: boolean): void {
    this.setStall(isStalled ? (this.stall ?? { missedId: 0, lastId: this.lastId }) : undefined);
  }

  /** Gives everything back, for a member that has gone. It never rejects. */
  async abandon(hasCrashed: boolean): Promise<void> {
    const all = [...this.deliveries.values()];
    const crash = all.length === 1 ? Disposition.CRASHED_ALONE : Disposition.CRASHED_AMONG_OTHERS;

    await Promise.allSettled(
      all.map((delivery) =>
        this.report(delivery, delivery.unsettled, {
          disposition: hasCrashed ? crash : Disposition.RELEASED,
          error: 'The member crashed or lost its connection.',
          isUrgent: true,
        }),
      ),
    );
  }

  /** Recalls the deliveries of a hold that has ended. The window has already taken them back. */
  recallAllOf(hold: MemberHold): void {
    for (const delivery of this.deliveries.values()) {
      if (delivery.hold === hold) {
        this.drop(delivery);
        void this.parts.send({ case: 'recall', value: { deliveryId: BigInt(delivery.id) } });
      }
    }
  }

  /** A record that the node has no room for is given back, and taken again when it has. */
  private async takeWithin(
    claim: ReadClaim,
    hold: MemberHold,
    signal: AbortSignal,
    take: (maxBytes: number) => Promise<TakeResponse>,
  ): Promise<SentDelivery | undefined> {
    const taken = await take(claim.maxBytes);
    const room = claim.admit(bytesOfBatches(taken.batches), signal);

    if (room !== undefined) {
      const records = [{ start: 0, end: taken.recordCount }];
      const givenBack = hold.report({ delivery: taken.delivery, records, disposition: Disposition.RELEASED });

      // The wait is returned and not awaited, since this frame would keep the record in memory meanwhile.
      return Promise.all([room, givenBack]).then(() => this.takeWithin(claim, hold, signal, take));
    }

    claim.resize(weightOfBatches(taken.batches));

    return taken.delivery === 0 ? undefined : this.deliver(hold, taken);
  }

  private deliver(hold: MemberHold, { batches, ...taken }: TakeResponse): SentDelivery {
    const { attempt, order, recordCount, quarantine } = taken;
    const id = ++this.lastId;
    const bytes = bytesOfBatches(batches);
    const vacate = this.room.occupy({ bytes, quarantine });
    const sent = this.parts.send({
      case: 'delivery',
      value: { id: BigInt(id), batches, attempt, order, source: hold.source },
    });
    const delivery: InFlightDelivery = {
      id,
      hold,
      taken,
      unsettled: RangeSet.of(0, recordCount),
      spans: batches.some(({ topic }) => this.parts.tracer.isOn(topic)) ? spansOf(batches) : [],
      topicAt: topicsOf(batches, hold.source.topic),
      dropped: new Deferred(),
      deadlineMs: 0,
    };

    this.parts.readRate.charge(bytes);
    this.deliveries.set(id, delivery);
    assert(
      this.deliveries.size <= this.parts.maxDeliveries,
      'a member never has more deliveries than it asked for',
    );
    this.extend(id, 0);
    this.watchDeadline(delivery);

    return { taken, sent, done: Promise.all([sent, delivery.dropped.promise]).then(vacate) };
  }

  private watchDeadline(delivery: InFlightDelivery, hasCaughtUp = false): void {
    const { clock, subscription, send } = this.parts;
    const leftMs = Math.ceil(delivery.deadlineMs - clock.monotonicMs());

    if (leftMs > 0) {
      delivery.timer = clock.after(leftMs, () => this.watchDeadline(delivery));

      return;
    }

    // An ack or an extension that was sent in time may be waiting behind the client's own writes.
    const backlog = hasCaughtUp ? undefined : this.parts.backlog?.();

    if (backlog !== undefined) {
      void backlog.then(() => this.deliveries.has(delivery.id) && this.watchDeadline(delivery, true));

      return;
    }

    // A delivery that misses its deadline after the first may only have been waiting behind that one.
    const disposition =
      this.stall === undefined || this.deliveries.size === 1
        ? Disposition.CRASHED_ALONE
        : Disposition.CRASHED_AMONG_OTHERS;
    const error = `The member missed the deadline of ${formatDuration(subscription().settings.ackDeadlineMs)}.`;

    this.setStall({ missedId: this.stall?.missedId ?? delivery.id, lastId: this.lastId });
    this.report(delivery, delivery.unsettled, { disposition, error, isUrgent: true }).catch(() => {});
    void send({ case: 'recall', value: { deliveryId: BigInt(delivery.id), deadlineMissed: true } });
  }

  private setStall(stall: InFlight['stall']): void {
    const isNews = (stall === undefined) !== (this.stall === undefined);

    this.stall = stall;

    // A member whose readiness is being announced may be about to lose its partitions, so it is given nothing.
    if (isNews) {
      this.room.pauseFor(this.parts.announce(stall !== undefined));
    }
  }

  private report(delivery: InFlightDelivery, records: RangeSet, outcome: RecordOutcome): Promise<unknown> {
    const error =
      outcome.error && this.parts.storableError(delivery.topicAt(records.first ?? 0), outcome.error);
    const report = { ...outcome, error, delivery: delivery.taken.delivery, records: records.ranges() };

    this.note(delivery, records, report);
    delivery.unsettled.deleteAll(records);

    if (delivery.unsettled.size === 0) {
      this.drop(delivery);
    }

    const answer = delivery.hold.report(report);

    // Only the window knows whether a hand-back is the first.
    return outcome.disposition === Disposition.HANDED_BACK
      ? answer.then(({ disposition }) =>
          this.note(delivery, new RangeSet(report.records), { disposition, error }),
        )
      : answer;
  }

  /** Only what counts is noted: an ack, or a failed attempt. */
  private note({ spans, taken }: InFlightDelivery, records: RangeSet, outcome: RecordOutcome): void {
    const { tracer, subscription } = this.parts;
    const { disposition, error } = outcome;
    const isAttempt = isAttemptFor(records, outcome);

    if (spans.length > 0 && (isAttempt || (disposition === Disposition.ACKED && records.size > 0))) {
      tracer.noteDelivery({
        subscription: subscription(),
        spans: spansAt(spans, records),
        attempt: taken.attempt,
        outcome: isAttempt ? 'failed' : 'delivered',
        error: isAttempt ? error : undefined,
      });
    }
  }

  private drop(delivery: InFlightDelivery): void {
    delivery.timer?.cancel();
    delivery.dropped.resolve();
    this.deliveries.delete(delivery.id);
  }
}

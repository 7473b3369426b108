// The deliveries that one member holds: their deadlines, and which is to blame when it crashes or hangs.

import type { MessageInitShape } from '@bufbuild/protobuf';
import { Deferred } from '../base/deferred.js';
import { TowpathError } from '../base/error.js';
import { type Range, RangeSet } from '../base/range-set.js';
import { ReadAccount, type ReadBudget, type ReadClaim } from '../base/read-budget.js';
import { formatDuration } from '../base/units.js';
import type { Clock, Timer } from '../env/clock.js';
import type { RawSubscribeResponseSchema } from '../gen/towpath/internal/v1/raw_pb.js';
import { type Suspicion, type TakeResponse, Verdict } from '../gen/towpath/internal/v1/window_pb.js';
import type { AssignedPartition } from '../gen/towpath/v1/broker_pb.js';
import type { SubscriptionInfo } from '../metadata/subscriptions/subscription-info.js';
import { bytesOfBatches, weightOfBatches } from '../record/select.js';
import { type DeliveryTracer, type Span, spansAt, spansOf } from './delivery-tracer.js';
import { Room } from './room.js';
import { type TopicAt, topicsOf } from './source.js';
import { type Outcome, recalled } from './tenure.js';
import { MAX_DELIVERY_BYTES, type Ruling } from './window.js';

export type MemberEvent = MessageInitShape<typeof RawSubscribeResponseSchema>['event'];

/** One hold on one partition's window. */
export interface Lease {
  readonly source: AssignedPartition;

  /** Resolves with what the outcome counted as, once it is committed. */
  report(outcome: Outcome): Promise<{ readonly verdict: Verdict }>;
}

export interface MemberConnection {
  /** Resolves when the client's connection has taken the event. */
  readonly send: (event: MemberEvent) => Promise<void>;

  /** While the connection is busy with an upload: resolves once all that the client has sent so far has arrived. */
  readonly backlog: (() => Promise<void> | undefined) | undefined;
}

export interface HoldingsParts extends MemberConnection {
  readonly clock: Clock;
  readonly maxDeliveries: number;
  readonly subscription: () => SubscriptionInfo;
  readonly tracer: DeliveryTracer;
  readonly readBudget: ReadBudget;
  readonly storableError: (topic: string, error: string) => string;

  /** Resolves once the group knows whether the member is stalled. */
  readonly announce: (isStalled: boolean) => Promise<void>;
}

export interface Handed {
  readonly taken: Omit<TakeResponse, 'batches'>;

  /** Resolves when the client's connection has taken it. */
  readonly sent: Promise<void>;

  /** Resolves when it is also settled or recalled. */
  readonly done: Promise<void>;
}

interface Held {
  readonly id: number;
  readonly lease: Lease;
  readonly taken: Omit<TakeResponse, 'batches'>;

  /** By their place in the delivery. */
  readonly unsettled: RangeSet;

  /** Empty unless a topic's logging is on. */
  readonly spans: readonly Span[];
  readonly topicAt: TopicAt;
  readonly dropped: Deferred;
  deadlineMs: number;
  timer?: Timer;
}

export class Holdings {
  private readonly held = new Map<number, Held>();
  private readonly room: Room;
  private readonly reads: ReadAccount;
  private lastId = 0;

  /** Set from a missed deadline until the member answers for that delivery, or acks one that it got later. */
  private stall: { readonly missedId: number; readonly lastId: number } | undefined;

  constructor(private readonly parts: HoldingsParts) {
    this.room = new Room(parts.maxDeliveries);
    this.reads = new ReadAccount(parts.readBudget);
  }

  get isEmpty(): boolean {
    return this.room.isEmpty;
  }

  hasAnyOf(lease: Lease): boolean {
    return [...this.held.values()].some((held) => held.lease === lease);
  }

  /** Waits for room, and sends the member what is then taken. The room is used until that is both sent and settled. */
  async fill(
    lease: Lease,
    suspicion: Suspicion,
    signal: AbortSignal,
    take: (maxBytes: number) => Promise<TakeResponse>,
  ): Promise<Handed | undefined> {
    const vacate = await this.room.reserve({ bytes: MAX_DELIVERY_BYTES, suspicion }, signal);

    let claim: ReadClaim | undefined;
    let handed: Handed | undefined;

    try {
      claim = await this.reads.claim(MAX_DELIVERY_BYTES, signal);
      handed = await this.takeWithin(claim, lease, signal, take);

      return handed;
    } finally {
      vacate();
      void Promise.resolve(handed?.sent).then(claim?.release);
    }
  }

  /** Takes effect before it returns, and resolves once that is committed. No ranges stand for all records. */
  async settle(id: number, ranges: readonly Range[], ruling: Ruling): Promise<void> {
    const { stall } = this;
    const held = this.held.get(id);

    if (
      stall &&
      (id === stall.missedId || (id > stall.lastId && held && ruling.verdict === Verdict.HANDLED))
    ) {
      this.setStall(undefined);
    }

    if (held === undefined) {
      throw recalled(`The member does not hold delivery ${id}: it was settled, or has been recalled.`);
    }

    const stray = ranges.find(({ start, end }) => start >= end || end > held.taken.recordCount);

    if (stray !== undefined) {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        `Delivery ${id} has no records from ${stray.start} up to ${stray.end}. Name some from 0 up to ${held.taken.recordCount}.`,
      );
    }

    this.extend(id, 0);
    await this.report(
      held,
      ranges.length === 0 ? held.unsettled : held.unsettled.intersection(new RangeSet(ranges).ranges()),
      ruling,
    );
  }

  /** 0 stands for the subscription's deadline. */
  extend(id: number, durationMs: number): void {
    const { clock, subscription } = this.parts;
    const held = this.held.get(id);

    if (held !== undefined) {
      held.deadlineMs = Math.max(
        held.deadlineMs,
        clock.monotonicMs() + (durationMs || subscription().settings.ackDeadlineMs),
      );
    }
  }

  noteReadiness(isStalled: boolean): void {
    this.setStall(isStalled ? (this.stall ?? { missedId: 0, lastId: this.lastId }) : undefined);
  }

  /** Gives everything back, for a member that has gone. It never rejects. */
  async abandon(hasCrashed: boolean): Promise<void> {
    const all = [...this.held.values()];
    const blame = all.length === 1 ? Verdict.BLAMED : Verdict.SUSPECTED;

    await Promise.allSettled(
      all.map((held) =>
        this.report(held, held.unsettled, {
          verdict: hasCrashed ? blame : Verdict.UNTRIED,
          error: 'The member crashed or lost its connection.',
          isUrgent: true,
        }),
      ),
    );
  }

  /** The hold has ended, and the window has already taken these back. */
  recallAllOf(lease: Lease): void {
    for (const held of this.held.values()) {
      if (held.lease === lease) {
        this.drop(held);
        void this.parts.send({ case: 'recall', value: { deliveryId: BigInt(held.id) } });
      }
    }
  }

  /** A record that the node has no room for is given back, and taken again when it has. */
  private async takeWithin(
    claim: ReadClaim,
    lease: Lease,
    signal: AbortSignal,
    take: (maxBytes: number) => Promise<TakeResponse>,
  ): Promise<Handed | undefined> {
    const taken = await take(claim.maxBytes);
    const room = claim.admit(bytesOfBatches(taken.batches), signal);

    if (room !== undefined) {
      const records = [{ start: 0, end: taken.recordCount }];
      const givenBack = lease.report({ delivery: taken.delivery, records, verdict: Verdict.UNTRIED });

      // Not awaited, which would keep the record here meanwhile.
      return Promise.all([room, givenBack]).then(() => this.takeWithin(claim, lease, signal, take));
    }

    claim.resize(weightOfBatches(taken.batches));

    return taken.delivery === 0 ? undefined : this.deliver(lease, taken);
  }

  private deliver(lease: Lease, { batches, ...taken }: TakeResponse): Handed {
    const { attempt, order, recordCount, suspicion } = taken;
    const id = ++this.lastId;
    const bytes = bytesOfBatches(batches);
    const vacate = this.room.occupy({ bytes, suspicion });
    const sent = this.parts.send({
      case: 'delivery',
      value: { id: BigInt(id), batches, attempt, order, source: lease.source },
    });
    const held: Held = {
      id,
      lease,
      taken,
      unsettled: RangeSet.of(0, recordCount),
      spans: batches.some(({ topic }) => this.parts.tracer.isOn(topic)) ? spansOf(batches) : [],
      topicAt: topicsOf(batches, lease.source.topic),
      dropped: new Deferred(),
      deadlineMs: 0,
    };

    this.held.set(id, held);
    this.extend(id, 0);
    this.watchDeadline(held);

    return { taken, sent, done: Promise.all([sent, held.dropped.promise]).then(vacate) };
  }

  private watchDeadline(held: Held, hasCaughtUp = false): void {
    const { clock, subscription, send } = this.parts;
    const leftMs = Math.ceil(held.deadlineMs - clock.monotonicMs());

    if (leftMs > 0) {
      held.timer = clock.after(leftMs, () => this.watchDeadline(held));

      return;
    }

    // An ack or an extension that was sent in time may be waiting behind the client's own writes.
    const backlog = hasCaughtUp ? undefined : this.parts.backlog?.();

    if (backlog !== undefined) {
      void backlog.then(() => this.held.has(held.id) && this.watchDeadline(held, true));

      return;
    }

    // Those that run out after the first may only have been waiting behind it.
    const verdict = this.stall === undefined || this.held.size === 1 ? Verdict.BLAMED : Verdict.SUSPECTED;
    const error = `The member missed the deadline of ${formatDuration(subscription().settings.ackDeadlineMs)}.`;

    this.setStall({ missedId: this.stall?.missedId ?? held.id, lastId: this.lastId });
    this.report(held, held.unsettled, { verdict, error, isUrgent: true }).catch(() => {});
    void send({ case: 'recall', value: { deliveryId: BigInt(held.id), deadlineMissed: true } });
  }

  private setStall(stall: Holdings['stall']): void {
    const isNews = (stall === undefined) !== (this.stall === undefined);

    this.stall = stall;

    // While its standing changes, the member may be about to lose its partitions.
    if (isNews) {
      this.room.pauseFor(this.parts.announce(stall !== undefined));
    }
  }

  private report(held: Held, records: RangeSet, ruling: Ruling): Promise<unknown> {
    const error = ruling.error && this.parts.storableError(held.topicAt(records.first ?? 0), ruling.error);
    const outcome = { ...ruling, error, delivery: held.taken.delivery, records: records.ranges() };

    this.note(held, records, outcome);
    held.unsettled.deleteAll(records);

    if (held.unsettled.size === 0) {
      this.drop(held);
    }

    const answer = held.lease.report(outcome);

    // Only the window knows whether a hand-back is the first.
    return ruling.verdict === Verdict.HANDED_BACK
      ? answer.then(({ verdict }) => this.note(held, new RangeSet(outcome.records), { verdict, error }))
      : answer;
  }

  /** Only what counts is noted: an ack, or the failure of one record. */
  private note({ spans, taken }: Held, records: RangeSet, { verdict, error }: Ruling): void {
    const { tracer, subscription } = this.parts;
    const isAttempt = records.size === 1 && (verdict === Verdict.FAILED || verdict === Verdict.BLAMED);

    if (spans.length > 0 && (isAttempt || (verdict === Verdict.HANDLED && records.size > 0))) {
      tracer.noteDelivery({
        subscription: subscription(),
        spans: spansAt(spans, records),
        attempt: taken.attempt,
        outcome: isAttempt ? 'failed' : 'delivered',
        error: isAttempt ? error : undefined,
      });
    }
  }

  private drop(held: Held): void {
    held.timer?.cancel();
    held.dropped.resolve();
    this.held.delete(held.id);
  }
}

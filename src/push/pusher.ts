// A push target as the one member of a window, on the partition's leader. It takes records ahead, and sends those that
// the order keeps apart one after another.

import { Deferred } from '../base/deferred.js';
import { TowpathError } from '../base/error.js';
import { randomId } from '../base/ids.js';
import { RangeSet } from '../base/range-set.js';
import type { ReadClaim } from '../base/read-budget.js';
import { linkSignals } from '../base/wait.js';
import type { PushResult } from '../env/outbound.js';
import { Quarantine, Disposition } from '../gen/towpath/internal/v1/window_pb.js';
import { Order } from '../gen/towpath/v1/broker_pb.js';
import type { SubscriptionInfo } from '../metadata/subscriptions/subscription-info.js';
import type { Account } from '../quota/account.js';
import { isCountChange } from '../record/placed-batch.js';
import { bytesOfBatches, weightOfBatches } from '../record/select.js';
import { type DeliveryTracer, type Span, spansAt, spansOf } from '../subscription/delivery-tracer.js';
import type { RecordOutcome } from '../subscription/window/outcome.js';
import type { Ownership } from '../subscription/window/ownership.js';
import { MAX_DELIVERY_BYTES, type Picked } from '../subscription/window/window.js';
import type { PushMessage } from './envelope.js';
import type { Forwarder, Source } from './forwarder.js';
import { askedWaitMs, type Round } from './overload.js';
import type { PushTargets } from './targets.js';
import type { Lane, Throttle } from './throttle.js';

const RECORDS_TO_FORWARD = 10_000;
const MAX_ERROR_LENGTH = 512;

export interface PusherParts {
  readonly ownership: Ownership;
  readonly throttle: Throttle;
  readonly targets: PushTargets;
  readonly forwarder: Forwarder;
  readonly tracer: DeliveryTracer;

  /** A push is a read by the subscription's creator, and a forward is its write too. */
  readonly accountOf: (subscription: SubscriptionInfo) => Account;
}

interface Taken extends Picked {
  readonly delivery: number;

  /** The records, for the tracer. Empty unless a topic's logging is on. */
  readonly spans: readonly Span[];

  readonly bytes: number;

  /** The positions that have been delivered, of which the window has not heard yet. */
  unreported: RangeSet;
}

export class Pusher {
  private readonly holdId: string;
  private readonly forwards: boolean;
  private readonly finalMarks: Source['finalMarks'] = new Map();
  private readonly life: ReturnType<typeof linkSignals>;

  constructor(private readonly parts: PusherParts) {
    const { random, subscription, closed } = parts.ownership.window.parts;

    this.holdId = randomId(random);
    this.forwards = subscription().settings.toTopic !== '';
    this.life = linkSignals([closed]);
  }

  /** Rejects when the pusher's hold ends, after a seek, a change of rules or the end of the term. */
  async run(): Promise<void> {
    const { ownership } = this.parts;

    try {
      await Promise.race([ownership.hold(this.holdId, 0, this.life.scope.signal), this.pump()]);
    } finally {
      this.life.release();
    }
  }

  private async pump(): Promise<void> {
    const { ownership, throttle } = this.parts;
    const { signal } = this.life.scope;
    const quarantine = Quarantine.UNSPECIFIED;

    for (;;) {
      await ownership.wait(this.holdId, Infinity, signal);
      await throttle.whenReadyForMore(signal);

      const { readRate, publishRate } = this.parts.accountOf(ownership.window.parts.subscription());
      const rates = this.forwards ? [readRate, publishRate] : [readRate];
      const maxBytes = Math.min(...rates.map((rate) => rate.fit(MAX_DELIVERY_BYTES)));

      for (const rate of rates) {
        await rate.whenPaid(signal);
      }

      const unreserve = await throttle.room.reserve({ bytes: MAX_DELIVERY_BYTES, quarantine }, signal);
      let claim: ReadClaim | undefined;
      let pushed: Promise<void> | undefined;

      try {
        claim = await throttle.reads.claim(maxBytes, signal);

        const taken = await this.takeWithin(claim);

        if (taken !== undefined) {
          const vacate = throttle.room.occupy({ bytes: taken.bytes, quarantine });

          rates.forEach((rate) => rate.charge(taken.bytes));
          claim.resize(weightOfBatches(taken.batches));
          pushed = (this.forwards ? this.forward(taken) : this.send(taken))
            .catch((error: unknown) => this.life.scope.abort(error))
            .finally(vacate);
        }
      } finally {
        unreserve();
        void Promise.resolve(pushed).then(claim?.release);
      }
    }
  }

  /** A record that the node has no room for is given back, and taken again when it has. */
  private async takeWithin(claim: ReadClaim): Promise<Taken | undefined> {
    const taken = await this.take(claim.maxBytes);
    const room = taken && claim.admit(taken.bytes, this.life.scope.signal, 'pushes');

    if (taken === undefined || room === undefined) {
      return taken;
    }

    this.report(taken, RangeSet.of(0, taken.offsets.size), { disposition: Disposition.RELEASED });

    // The wait is returned and not awaited, since this frame would keep the record in memory meanwhile.
    return room.then(() => this.takeWithin(claim));
  }

  private async take(maxBytes: number): Promise<Taken | undefined> {
    const { ownership, throttle, tracer } = this.parts;
    const credit = {
      maxBytes,
      maxRecords: this.forwards ? RECORDS_TO_FORWARD : throttle.lookahead,
      maxQuarantine: Quarantine.EXCLUSIVE,
      endOffset: Infinity,
      ownEndOffset: 0,
    };
    const picked = await ownership.take(this.holdId, credit, this.life.scope.signal);

    return (
      picked && {
        ...picked,
        bytes: bytesOfBatches(picked.batches),
        unreported: new RangeSet(),
        spans: picked.batches.some(({ topic }) => tracer.isOn(topic)) ? spansOf(picked.batches) : [],
      }
    );
  }

  private async forward(taken: Taken): Promise<void> {
    const { subscription, group, ledger } = this.parts.ownership.window.parts;
    const source = { group, marks: ledger.progress.marks, finalMarks: this.finalMarks };
    const shares = await this.parts.forwarder
      .forward(subscription(), source, taken, this.life.scope.signal)
      .catch((error: unknown) => [
        { positions: RangeSet.of(0, taken.offsets.size), failure: TowpathError.from(error) },
      ]);

    for (const { positions, failure } of shares) {
      if (
        isCountChange(failure) ||
        (failure !== undefined && this.parts.ownership.window.blockedBecause !== undefined)
      ) {
        this.report(taken, positions, { disposition: Disposition.RELEASED });
        continue;
      }

      // A record that is refused for itself is found by trying each. Any other failure is the target's, and costs only the first.
      const tried =
        failure === undefined || failure.reason === 'RECORD_TOO_LARGE' || failure.refusedRecords.length > 0
          ? positions
          : RangeSet.of(positions.first ?? 0);

      const [oldest] = taken.batches;

      this.conclude(
        taken,
        tried,
        { error: failure?.message },
        { topic: oldest?.topic ?? '', appendTimeMs: Number(oldest?.appendTimeMs) },
      );

      if (tried.size < positions.size) {
        positions.deleteAll(tried);
        this.report(taken, positions, { disposition: Disposition.RELEASED });
      }
    }
  }

  /** Resolves once every message has been tried or given back. */
  private async send(taken: Taken): Promise<void> {
    const { ownership, throttle, targets } = this.parts;
    const { order } = ownership.window.rules;
    const messages = targets.messagesOf(ownership.window.parts.subscription(), taken.batches, taken.attempt);
    const lanes = new Map<string | number, number[]>();
    const ended = new Deferred();

    messages.forEach(({ key }, position) => {
      const name =
        order === Order.PARTITION
          ? ''
          : ((order === Order.KEY ? key?.toString('latin1') : undefined) ?? position);
      const lane = lanes.get(name) ?? [];

      lane.push(position);
      lanes.set(name, lane);
    });

    let lanesLeft = lanes.size;
    const onEnd = (): void => (--lanesLeft === 0 ? ended.resolve() : undefined);

    lanes.forEach((positions) => throttle.add(this.laneOf(taken, messages, positions, onEnd)));
    await ended.promise;
  }

  /** After a failure, a pause, an expiry, a revocation or an overload, the rest of the lane is given back. */
  private laneOf(
    taken: Taken,
    messages: readonly PushMessage[],
    positions: number[],
    onEnd: () => void,
  ): Lane {
    const { ownership, throttle, targets } = this.parts;
    const { window } = ownership;
    const { signal } = this.life.scope;

    const giveBack = (): void => {
      if (positions.length > 0) {
        this.report(taken, new RangeSet(positions.map((start) => ({ start, end: start + 1 }))), {
          disposition: Disposition.RELEASED,
        });
      }

      onEnd();
    };

    const sendNext = async (round: Round): Promise<boolean> => {
      const position = positions[0] as number;
      const message = messages[position] as PushMessage;
      const isBlocked =
        window.parts.holdsLetters &&
        window.parts.whyLetterBlocked(message.topic, message.record) !== undefined;

      if (window.isActive && !isBlocked && !signal.aborted) {
        const subscription = window.parts.subscription();
        const result = await targets.send(subscription, message, signal);

        if (throttle.overload.note(round, subscription.type, result)) {
          positions.shift();
          this.conclude(taken, RangeSet.of(position), result, message);
        }

        if (result.error === undefined && positions.length > 0) {
          return true;
        }
      }

      giveBack();

      return false;
    };

    return { signal, sendNext, giveBack };
  }

  /** The successes of one turn of the event loop are reported together. */
  private conclude(
    taken: Taken,
    positions: RangeSet,
    result: PushResult,
    { topic, appendTimeMs }: Pick<PushMessage, 'topic' | 'appendTimeMs'>,
  ): void {
    const { status } = result;
    const error = result.error?.slice(0, MAX_ERROR_LENGTH);
    const { ownership, tracer } = this.parts;
    const { clock, subscription, meters } = ownership.window.parts;

    // What was cut short by the end of the hold is no attempt, and nor is a failed batch.
    const isFailure = error !== undefined && positions.size === 1 && !this.life.scope.signal.aborted;

    if (error === undefined) {
      const { size: messages } = positions;
      const bytes = Math.round((taken.bytes * messages) / taken.offsets.size);

      meters.notePushed(subscription(), {
        topic,
        messages,
        bytes,
        delayMs: Math.max(clock.wallMs() - appendTimeMs, 0),
      });
    } else if (isFailure) {
      meters.notePushFailure(subscription());
    }

    if (taken.spans.length > 0 && (error === undefined || isFailure)) {
      tracer.noteDelivery({
        subscription: subscription(),
        spans: spansAt(taken.spans, positions),
        attempt: taken.attempt,
        outcome: error === undefined ? 'delivered' : 'failed',
        status,
        error,
      });
    }

    if (error !== undefined) {
      this.report(taken, positions, {
        disposition: Disposition.FAILED,
        error,
        isUrgent: true,
        leastDelayMs: askedWaitMs(result),
      });

      return;
    }

    if (taken.unreported.size === 0) {
      clock.defer(() => {
        this.report(taken, taken.unreported, { disposition: Disposition.ACKED });
        taken.unreported = new RangeSet();
      });
    }

    taken.unreported.addAll(positions);
  }

  private report({ delivery }: Taken, positions: RangeSet, outcome: RecordOutcome): void {
    if (!this.life.scope.signal.aborted) {
      // A report fails only if the hold has ended, which `run` hears of too.
      this.parts.ownership
        .report(this.holdId, { ...outcome, delivery, records: positions.ranges() })
        .catch(() => {});
    }
  }
}

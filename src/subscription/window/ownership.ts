// Which member owns a window, and which deliveries it has. A partition passes from one member to the next like this:
//
//   1. The metadata gives it to B, with a higher epoch. B's node asks for a hold.
//   2. A is given nothing more, but what it has still counts, so that B repeats none of it.
//   3. When A has settled all, or its hold has ended, B's epoch is committed in the partition's log.
//   4. Only then is B given records. From then on no leader accepts A's epoch.
//
// A lease goes past all this. It takes what the order lets out beside the holder's deliveries, and keeps its own account.

import { assert, InvariantError } from '../../base/assert.js';
import { Deferred } from '../../base/deferred.js';
import { TowpathError } from '../../base/error.js';
import { type Range, RangeSet } from '../../base/range-set.js';
import { Limiter } from '../../base/scheduling.js';
import { abortable, linkSignals, onAbort, throwIfAborted } from '../../base/wait.js';
import type { Timer } from '../../env/clock.js';
import { type Quarantine, Disposition } from '../../gen/towpath/internal/v1/window_pb.js';
import type { Ordering } from './ordering.js';
import { type TopicAt, topicsOf } from '../source.js';
import type { RecordOutcome } from './outcome.js';
import type { Credit, Picked, Window } from './window.js';

interface Out {
  readonly offsets: RangeSet;
  readonly unsettled: RangeSet;
  readonly topicAt: TopicAt;
}

interface Hold {
  readonly id: string;
  readonly epoch: number;
  readonly scope: AbortController;

  /** The window's ordering when the hold began. Once the window has a new one, this hold's deliveries are void. */
  readonly ordering: Ordering;

  /** The deliveries that are out, by number. The member's node bounds how many there are. */
  readonly deliveries: Map<number, Out>;
  lastDelivery: number;
  isCommitted: boolean;
}

export interface OutcomeReport extends RecordOutcome {
  readonly delivery: number;

  /** The records, by their place in the delivery. Any that are already settled are ignored. */
  readonly records: Range[];
}

export function recalled(cause: string): TowpathError {
  return new TowpathError('DELIVERY_RECALLED', `${cause} What was not settled is delivered again.`);
}

const REPLACED = recalled('The partition has passed to another member.');
const REPOSITIONED = recalled('The subscription has been moved or changed.');

export class Ownership {
  private holder: Hold | undefined;
  private successor: Hold | undefined;
  private readonly turns = new Limiter(1);

  constructor(readonly window: Window) {}

  /** Whether a member is connected here and would be given something now, or a dead letter is being written. */
  get hasWork(): boolean {
    const { window } = this;
    const mayDeliver = window.outCount > 0 || window.nextOffset(Infinity) !== undefined;

    return window.deadLetters.waiting.size > 0 || (this.isHeld && mayDeliver);
  }

  get isHeld(): boolean {
    return this.holder !== undefined;
  }

  follow(): void {
    this.window.follow();

    for (const hold of [this.holder, this.successor]) {
      if (hold !== undefined && hold.ordering !== this.window.ordering) {
        hold.scope.abort(REPOSITIONED);
      }
    }
  }

  /** Takes the window for a member. The call lasts as long as the hold, and then rejects with why that ended. */
  async hold(id: string, epoch: number, signal: AbortSignal): Promise<void> {
    const { window } = this;
    const { ledger, closed } = window.parts;

    if (epoch < Math.max(ledger.progress.marks.epoch, this.successor?.epoch ?? 0)) {
      throw REPLACED;
    }

    const { scope, release } = linkSignals([signal, closed]);
    const hold: Hold = {
      id,
      epoch,
      scope,
      ordering: window.ordering,
      deliveries: new Map(),
      lastDelivery: 0,
      isCommitted: false,
    };

    this.successor?.scope.abort(REPLACED);
    this.successor = hold;
    onAbort(scope.signal, () => this.end(hold));

    try {
      await window.changed.until(
        () => this.holder?.epoch === epoch || !this.holder?.deliveries.size,
        scope.signal,
      );
      throwIfAborted(scope.signal);
      this.holder?.scope.abort(REPLACED);
      assert(this.holder === undefined, 'a window has one holder at a time');
      this.holder = hold;
      this.successor = undefined;

      ledger.mark({ epoch });
      await ledger.commit();
      hold.isCommitted = true;
      window.changed.notify();

      await abortable(new Deferred().promise, scope.signal);
    } finally {
      release();
    }
  }

  /** Resolves once a delivery may be there, with the quarantine that the delivery would be under. A lease has no hold. */
  async wait(holdId: string | undefined, endOffset: number, signal: AbortSignal): Promise<Quarantine> {
    const { window } = this;
    const { clock } = window.parts;
    let alarm: Timer | undefined;
    let offset: number | undefined;

    try {
      await window.changed.until(() => {
        offset = holdId === undefined || this.mayTake(holdId) ? window.nextOffset(endOffset) : undefined;

        const waitMs = window.ordering.nextDueTimeMs - clock.wallMs();

        alarm?.cancel();

        if (offset === undefined && waitMs > 0 && waitMs < Infinity) {
          alarm = clock.after(waitMs, () => window.changed.notify());
        }

        return offset !== undefined;
      }, signal);
    } finally {
      alarm?.cancel();
    }

    return window.quarantineOf(offset as number);
  }

  /** Takes the next delivery if there is one now, and does not wait for records. */
  take(
    holdId: string,
    credit: Credit,
    signal: AbortSignal,
  ): Promise<(Picked & { delivery: number }) | undefined> {
    return this.turns.run(async () => {
      const slice = this.mayTake(holdId) ? await this.window.read(credit, signal) : undefined;

      return this.guarded(() => {
        const picked = slice && this.mayTake(holdId) ? this.window.pick(slice, credit) : undefined;
        const hold = this.find(holdId);

        return picked && { ...picked, delivery: this.noteDelivery(hold, picked) };
      });
    });
  }

  /** Like `take`, for a lease. The records are out for as long as the window has this ordering. */
  takeForLease(credit: Credit, signal: AbortSignal): Promise<(Picked & { ordering: Ordering }) | undefined> {
    const { window } = this;

    return this.turns.run(async () => {
      const { ordering } = window;
      const slice = await window.read(credit, signal);
      const picked =
        slice && this.isStill(ordering) ? this.guarded(() => window.pick(slice, credit)) : undefined;

      return picked && { ...picked, ordering };
    });
  }

  /** False after a seek or a change of rules, and once the window has closed. */
  isStill(ordering: Ordering): boolean {
    return ordering === this.window.ordering && !this.window.parts.closed.aborted;
  }

  /** For records that are out. The caller commits. */
  applyOutcome(offsets: RangeSet, outcome: RecordOutcome): Disposition {
    return this.guarded(() => this.window.applyOutcome(offsets, outcome));
  }

  /** Applies an outcome at once. When that is committed, resolves with the disposition that the outcome counted as. */
  async report(holdId: string, report: OutcomeReport): Promise<Disposition> {
    const { delivery, records, isUrgent } = report;
    const { deliveries } = this.find(holdId);
    const out = deliveries.get(delivery);
    let disposition = Disposition.UNSPECIFIED;

    if (out !== undefined) {
      const offsets = out.unsettled.intersection(out.offsets.atRanks(new RangeSet(records)).ranges());

      out.unsettled.deleteAll(offsets);

      if (out.unsettled.size === 0) {
        deliveries.delete(delivery);
      }

      // The member's node has masked the error too, unless it runs the older release or has yet to hear of a new field.
      const topic = out.topicAt(records[0]?.start ?? 0);
      const error = report.error && this.window.parts.storableError(topic, report.error);

      disposition = this.applyOutcome(offsets, { ...report, error });
      this.window.changed.notify();

      // The member is leaving, perhaps with the node soon after, and a letter that is lost costs another attempt.
      if (report.disposition === Disposition.HANDED_BACK) {
        const { changed, deadLetters, parts } = this.window;

        await changed.until(() => !deadLetters.waiting.has(offsets.first ?? NaN), parts.closed);
      }
    }

    const { ledger } = this.window.parts;

    await (isUrgent ? ledger.commit() : ledger.commitInTime());

    return disposition;
  }

  /** Returns the delivery's number in its hold. */
  private noteDelivery(hold: Hold, { offsets, batches }: Picked): number {
    const { ledger, replica } = this.window.parts;

    assert(hold === this.holder, 'only the holder is given records');
    assert(hold.epoch === ledger.committed.marks.epoch, "a holder's epoch is committed first");

    hold.lastDelivery += 1;
    hold.deliveries.set(hold.lastDelivery, {
      offsets,
      unsettled: new RangeSet(offsets.ranges()),
      topicAt: topicsOf(batches, replica.topic().name),
    });

    return hold.lastDelivery;
  }

  /** A broken invariant stops the replica, so that another leader builds the window afresh. The caller would only retry. */
  private guarded<T>(action: () => T): T {
    try {
      return action();
    } catch (error) {
      if (error instanceof InvariantError) {
        this.window.parts.replica.group.fail(error);
      }

      throw error;
    }
  }

  private find(holdId: string): Hold {
    const hold = [this.holder, this.successor].find((candidate) => candidate?.id === holdId);

    if (hold === undefined) {
      throw recalled("The member's hold on the partition has ended.");
    }

    return hold;
  }

  private mayTake(holdId: string): boolean {
    return this.find(holdId).isCommitted && this.successor === undefined;
  }

  private end(hold: Hold): void {
    const { window } = this;

    this.holder = this.holder === hold ? undefined : this.holder;
    this.successor = this.successor === hold ? undefined : this.successor;

    if (hold.ordering === window.ordering) {
      hold.deliveries.forEach(({ unsettled }) =>
        window.applyOutcome(unsettled, { disposition: Disposition.RELEASED }),
      );
    }

    window.changed.notify();
  }
}

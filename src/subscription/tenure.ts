// Who holds a window, and which deliveries they have. A partition passes from one member to the next like this:
//
//   1. The metadata gives it to B, with a higher epoch. B's node asks for a hold.
//   2. A is given nothing more, but what it has still counts, so that B repeats none of it.
//   3. When A has settled all, or its hold has ended, B's epoch is committed in the partition's log.
//   4. Only then is B given records. From then on no leader accepts A's epoch.

import { TowpathError } from '../base/error.js';
import { type Range, RangeSet } from '../base/range-set.js';
import { Limiter } from '../base/scheduling.js';
import { linkSignals, onAbort, throwIfAborted } from '../base/wait.js';
import type { Timer } from '../env/clock.js';
import { type Suspicion, Verdict } from '../gen/towpath/internal/v1/window_pb.js';
import type { Line } from './line.js';
import { type TopicAt, topicsOf } from './source.js';
import type { Appetite, Picked, Ruling, Window } from './window.js';

interface Out {
  readonly offsets: RangeSet;
  readonly unsettled: RangeSet;
  readonly topicAt: TopicAt;
}

interface Hold {
  readonly id: string;
  readonly epoch: number;
  readonly scope: AbortController;

  /** Its deliveries are void once the window has another. */
  readonly line: Line;

  /** The member's node bounds them. */
  readonly deliveries: Map<number, Out>;
  lastDelivery: number;
  isCommitted: boolean;
}

export interface Outcome extends Ruling {
  readonly delivery: number;

  /** By their place in the delivery. Those that are already settled are ignored. */
  readonly records: Range[];
}

export function recalled(cause: string): TowpathError {
  return new TowpathError('DELIVERY_RECALLED', `${cause} What was not settled is delivered again.`);
}

const REPLACED = recalled('The partition has passed to another member.');
const MOVED = recalled('The subscription has been moved or changed.');

export class Tenure {
  private holder: Hold | undefined;
  private heir: Hold | undefined;
  private readonly turns = new Limiter(1);

  constructor(readonly window: Window) {}

  /** Whether a member is connected here and would be given something now, or a dead letter is being written. */
  get hasWork(): boolean {
    const { window } = this;
    const mayDeliver = window.outCount > 0 || window.nextOffset(Infinity) !== undefined;

    return window.undertaker.waiting.size > 0 || (this.isHeld && mayDeliver);
  }

  get isHeld(): boolean {
    return this.holder !== undefined;
  }

  follow(): void {
    this.window.follow();

    for (const hold of [this.holder, this.heir]) {
      if (hold !== undefined && hold.line !== this.window.line) {
        hold.scope.abort(MOVED);
      }
    }
  }

  /** Lasts for as long as the hold, and then rejects with why it ended. */
  async hold(id: string, epoch: number, signal: AbortSignal): Promise<void> {
    const { window } = this;
    const { ledger, closed } = window.parts;

    if (epoch < Math.max(ledger.progress.marks.epoch, this.heir?.epoch ?? 0)) {
      throw REPLACED;
    }

    const { scope, release } = linkSignals([signal, closed]);
    const hold: Hold = {
      id,
      epoch,
      scope,
      line: window.line,
      deliveries: new Map(),
      lastDelivery: 0,
      isCommitted: false,
    };

    this.heir?.scope.abort(REPLACED);
    this.heir = hold;
    onAbort(scope.signal, () => this.end(hold));

    try {
      await window.changed.until(
        () => this.holder?.epoch === epoch || !this.holder?.deliveries.size,
        scope.signal,
      );
      throwIfAborted(scope.signal);
      this.holder?.scope.abort(REPLACED);
      this.holder = hold;
      this.heir = undefined;

      ledger.mark({ epoch });
      await ledger.commit();
      hold.isCommitted = true;
      window.changed.notify();

      await window.changed.until(() => false, scope.signal);
    } finally {
      release();
    }
  }

  /** Resolves once a delivery may be there, with how far it would be under suspicion. */
  async wait(holdId: string, endOffset: number, signal: AbortSignal): Promise<Suspicion> {
    const { window } = this;
    const { clock } = window.parts;
    let alarm: Timer | undefined;
    let offset: number | undefined;

    try {
      await window.changed.until(() => {
        offset = this.mayTake(holdId) ? window.nextOffset(endOffset) : undefined;

        const waitMs = window.line.nextDueTimeMs - clock.wallMs();

        alarm?.cancel();

        if (offset === undefined && waitMs > 0 && waitMs < Infinity) {
          alarm = clock.after(waitMs, () => window.changed.notify());
        }

        return offset !== undefined;
      }, signal);
    } finally {
      alarm?.cancel();
    }

    return window.suspicionOf(offset as number);
  }

  /** Does not wait for records. */
  take(
    holdId: string,
    appetite: Appetite,
    signal: AbortSignal,
  ): Promise<(Picked & { delivery: number }) | undefined> {
    return this.turns.run(async () => {
      const stretch = this.mayTake(holdId) ? await this.window.read(appetite, signal) : undefined;
      const picked = stretch && this.mayTake(holdId) ? this.window.pick(stretch, appetite) : undefined;
      const hold = this.find(holdId);

      if (picked === undefined) {
        return undefined;
      }

      hold.lastDelivery += 1;
      hold.deliveries.set(hold.lastDelivery, {
        offsets: picked.offsets,
        unsettled: new RangeSet(picked.offsets.ranges()),
        topicAt: topicsOf(picked.batches, this.window.parts.replica.topic().name),
      });

      return { ...picked, delivery: hold.lastDelivery };
    });
  }

  /** Takes effect before it returns, and resolves with what it counted as, once that is committed. */
  async report(holdId: string, outcome: Outcome): Promise<Verdict> {
    const { delivery, records, isUrgent } = outcome;
    const { deliveries } = this.find(holdId);
    const out = deliveries.get(delivery);
    let verdict = Verdict.UNSPECIFIED;

    if (out !== undefined) {
      const offsets = out.unsettled.intersection(out.offsets.atRanks(new RangeSet(records)).ranges());

      out.unsettled.deleteAll(offsets);

      if (out.unsettled.size === 0) {
        deliveries.delete(delivery);
      }

      // The member's node has masked it too, unless that runs the older release or has yet to hear of a new field.
      const topic = out.topicAt(records[0]?.start ?? 0);
      const error = outcome.error && this.window.parts.storableError(topic, outcome.error);

      verdict = this.window.book(offsets, { ...outcome, error });
      this.window.changed.notify();

      // The member is leaving, perhaps with the node soon after, and a letter that is lost costs another attempt.
      if (outcome.verdict === Verdict.HANDED_BACK) {
        const { changed, undertaker, parts } = this.window;

        await changed.until(() => !undertaker.waiting.has(offsets.first ?? NaN), parts.closed);
      }
    }

    const { ledger } = this.window.parts;

    await (isUrgent ? ledger.commit() : ledger.commitInTime());

    return verdict;
  }

  private find(holdId: string): Hold {
    const hold = [this.holder, this.heir].find((candidate) => candidate?.id === holdId);

    if (hold === undefined) {
      throw recalled("The member's hold on the partition has ended.");
    }

    return hold;
  }

  private mayTake(holdId: string): boolean {
    return this.find(holdId).isCommitted && this.heir === undefined;
  }

  private end(hold: Hold): void {
    const { window } = this;

    this.holder = this.holder === hold ? undefined : this.holder;
    this.heir = this.heir === hold ? undefined : this.heir;

    if (hold.line === window.line) {
      hold.deliveries.forEach(({ unsettled }) => window.book(unsettled, { verdict: Verdict.UNTRIED }));
    }

    window.changed.notify();
  }
}

// The delivery window of one subscription in one partition, on the partition's leader: it picks deliveries, and
// books what becomes of them. Who may ask is decided by `Tenure`.

import { RangeSet } from '../base/range-set.js';
import { KIB, MIB } from '../base/units.js';
import { Condition } from '../base/wait.js';
import type { RawDeliveredBatch } from '../gen/towpath/internal/v1/raw_pb.js';
import { Suspicion, Verdict } from '../gen/towpath/internal/v1/window_pb.js';
import { Order, SubscriptionState } from '../gen/towpath/v1/broker_pb.js';
import { stateOf } from '../metadata/subscriptions/subscription-info.js';
import { isFor } from '../record/select.js';
import { TagSet } from '../record/tag-set.js';
import { heldLetters, unwrapLetters } from './dead-letter.js';
import { noteHandBack } from './hand-back.js';
import { KeyedLine } from './keyed-line.js';
import { goesSingly, type Line, PartitionLine } from './line.js';
import { delayBeforeRetryMs } from './retry-policy.js';
import { Stretch } from './stretch.js';
import { Undertaker } from './undertaker.js';
import type { WindowParts } from './window-parts.js';

/** Unless one record is larger. */
export const MAX_DELIVERY_BYTES = 3 * MIB;
const LEAST_READ_BYTES = 4 * KIB;

/** Keeps a checkpoint small when everything fails. A dead letter always has its error. */
const MAX_STORED_ERRORS = 100;

export interface Picked {
  readonly offsets: RangeSet;
  readonly batches: RawDeliveredBatch[];

  /** As they are in this partition, which differs for redriven letters. */
  readonly stored: RawDeliveredBatch[];
  readonly attempt: number;
  readonly suspicion: Suspicion;

  /** Whether the partition has records after these. */
  readonly hasMore: boolean;
}

export interface Appetite {
  readonly maxRecords: number;

  /** Unless one record is larger. */
  readonly maxBytes: number;
  readonly maxSuspicion: Suspicion;

  /** May be infinite. */
  readonly endOffset: number;

  /** The member's node can read the records before this offset from its own replica. */
  readonly ownEndOffset: number;
}

export interface Ruling {
  readonly verdict: Verdict;
  readonly error?: string | undefined;

  /** A retry waits at least this long, whatever the policy says. */
  readonly leastDelayMs?: number;

  /** Whether to commit it at once, rather than with whatever follows soon. */
  readonly isUrgent?: boolean;
}

/** What the line was built for. */
interface Rules {
  readonly order: Order;
  readonly filterTag: string;
}

export class Window {
  /** Notified when something may have become deliverable, or anything else that a waiter tests has changed. */
  readonly changed = new Condition();
  readonly undertaker: Undertaker;

  /** A new one is made after a move or a change of rules. What was out is then no longer known. */
  line: Line;
  rules: Rules;

  /** Why the grants let nothing out. The records wait, as in a pause. */
  heldBecause: string | undefined;

  /** With a member, or on their way to being dead letters. */
  private out = new RangeSet();
  private bytesPerRecord = KIB;

  constructor(readonly parts: WindowParts) {
    this.undertaker = new Undertaker(parts, (buried, missed) => this.noteBuried(buried, missed));
    this.rules = parts.subscription().settings;
    this.line = this.newLine();
  }

  get isActive(): boolean {
    const { subscription, clock } = this.parts;

    return (
      this.heldBecause === undefined && stateOf(subscription(), clock.wallMs()) === SubscriptionState.ACTIVE
    );
  }

  get outCount(): number {
    return this.out.size;
  }

  /** Carries out what the metadata asks of this partition. */
  follow(): void {
    const { order, filterTag } = this.parts.subscription().settings;

    this.heldBecause = this.parts.whyHeld();

    if (this.move() || order !== this.rules.order || filterTag !== this.rules.filterTag) {
      this.rules = { order, filterTag };
      this.line = this.newLine();
      this.out = new RangeSet();
      this.undertaker.waiting.clear();
    }

    this.changed.notify();
  }

  /** Where the next delivery may begin, if there may be one now. */
  nextOffset(endOffset: number): number | undefined {
    const { clock, replica } = this.parts;

    return this.isActive
      ? this.line.nextOffset(clock.wallMs(), Math.min(endOffset, replica.group.endOffset))
      : undefined;
  }

  suspicionOf(offset: number): Suspicion {
    const { retries, marks } = this.parts.ledger.progress;

    if (retries.get(offset)?.isPrimeSuspect) {
      return Suspicion.PRIME_SUSPECT;
    }

    return offset < marks.suspectBelow ? Suspicion.SUSPECT : Suspicion.UNSPECIFIED;
  }

  /** Reads what the next delivery would be picked from. */
  async read(
    { maxRecords, maxBytes: mostBytes, endOffset, ownEndOffset }: Appetite,
    signal: AbortSignal,
  ): Promise<Stretch | undefined> {
    const { replica, ledger, holdsLetters } = this.parts;
    const offset = this.nextOffset(endOffset);

    if (offset === undefined) {
      return undefined;
    }

    // Where nothing needs to look inside them, the records need not cross the network.
    if (offset < ownEndOffset && this.rules.order === Order.PARTITION && !this.filters && !holdsLetters) {
      const nextSettled = ledger.progress.settled.ranges(offset, offset + maxRecords)[0]?.start ?? Infinity;

      return Stretch.unread(offset, Math.min(ownEndOffset, endOffset, replica.group.endOffset, nextSettled));
    }

    const wanted = goesSingly(ledger.progress, offset) ? 1 : maxRecords;
    const maxBytes = Math.min(Math.ceil(wanted * this.bytesPerRecord) + LEAST_READ_BYTES, mostBytes);
    const stretch = await Stretch.read(replica.reader, { offset, endOffset, maxBytes }, signal);

    if (stretch.start > offset) {
      this.missBelow(stretch.start);
    }

    return stretch;
  }

  /** What it returns is out until `book` is called for it. */
  pick(stretch: Stretch, { maxRecords, maxSuspicion }: Appetite): Picked | undefined {
    const { clock, ledger, holdsLetters } = this.parts;
    const passed = this.filter(stretch);
    const offsets = this.isActive ? this.line.choose(stretch, maxRecords, clock.wallMs()) : new RangeSet();
    const { first } = offsets;

    // Reads grow where the filter passes over most of them.
    this.bytesPerRecord = stretch.weight / Math.max(passed, 1) || this.bytesPerRecord;

    if (first === undefined || this.suspicionOf(first) > maxSuspicion || this.buryHeld(stretch, offsets)) {
      this.line.noteReturned(offsets);

      return undefined;
    }

    const batches = stretch.select(offsets);

    this.out.addAll(offsets);

    return {
      offsets,
      batches: holdsLetters ? unwrapLetters(batches) : batches,
      stored: batches,
      attempt: (ledger.progress.retries.get(first)?.attempts ?? 0) + 1,
      suspicion: this.suspicionOf(first),
      hasMore: offsets.end < this.parts.replica.group.endOffset,
    };
  }

  /** Takes note of what became of records that were out, and returns what that counted as. The caller commits. */
  book(offsets: RangeSet, ruling: Ruling): Verdict {
    const verdict =
      ruling.verdict === Verdict.HANDED_BACK ? noteHandBack(this.parts.ledger, offsets) : ruling.verdict;
    const { clock, ledger } = this.parts;
    const { retries, marks } = ledger.progress;
    const last = offsets.end - 1;
    const isAttempt = offsets.size === 1 && (verdict === Verdict.FAILED || verdict === Verdict.BLAMED);
    const isCrash = verdict === Verdict.BLAMED || verdict === Verdict.SUSPECTED;
    const isPrimeSuspect = isCrash && offsets.size === 1 && last < marks.suspectBelow;

    if (verdict === Verdict.HANDLED) {
      ledger.settle(offsets);
    }

    if (isPrimeSuspect) {
      const uncharged = { attempts: 0, dueTimeMs: clock.wallMs(), delayMs: 0, error: '' };

      ledger.putRetry(last, { ...(retries.get(last) ?? uncharged), isPrimeSuspect });
    }

    if (isCrash || (verdict === Verdict.FAILED && !isAttempt)) {
      ledger.mark({ suspectBelow: Math.max(marks.suspectBelow, offsets.end) });
    }

    if (!isAttempt || this.charge(last, ruling)) {
      this.noteReturned(offsets);
    }

    return verdict;
  }

  /**
   * A record that waits for a retry is not read, so it would hold others back long after retention took it. It would
   * also wait too long if the clock has gone back, or an earlier leader's was ahead. Waiters also learn here of a
   * clock that has jumped forward.
   */
  async reviewRetries(): Promise<void> {
    const { clock, ledger, replica } = this.parts;
    const nowMs = clock.wallMs();
    const late = [...ledger.progress.retries].filter(
      ([, { dueTimeMs, delayMs }]) => dueTimeMs > nowMs + delayMs,
    );

    if (late.length > 0) {
      late.forEach(([offset, retry]) =>
        ledger.putRetry(offset, { ...retry, dueTimeMs: nowMs + retry.delayMs }),
      );
      ledger.commitSoon();
      this.line.rearrange();
    }

    this.changed.notify();
    this.missBelow(await replica.reader.startOffset());
  }

  /** Counts and settles what retention has removed. What is out may still be handled. */
  missBelow(startOffset: number): void {
    const missed = this.parts.ledger.progress.settled.gaps(0, startOffset);

    missed.deleteAll(this.out);

    if (missed.size > 0) {
      this.miss(missed);
      this.line.rearrange();
      this.parts.ledger.commitSoon();
      this.changed.notify();
    }
  }

  private get filters(): boolean {
    const { replica, holdsLetters } = this.parts;

    return !holdsLetters && (this.rules.filterTag !== '' || replica.hasRestrictions);
  }

  private newLine(): Line {
    const { progress } = this.parts.ledger;
    const { order } = this.rules;

    return order === Order.PARTITION
      ? new PartitionLine(progress)
      : new KeyedLine(progress, order === Order.KEY);
  }

  /** Returns whether there was a move to make. */
  private move(): boolean {
    const { group, ledger, subscription } = this.parts;
    const { moveNumber, pendingMove } = subscription().stored;
    const isNew = moveNumber > ledger.progress.marks.moveNumber;
    const step = isNew ? pendingMove?.steps.find((other) => Number(other.group) === group) : undefined;

    if (step === undefined) {
      return false;
    }

    if (step.skipFromOffset === undefined) {
      ledger.reset();
      ledger.mark({ resetNumber: moveNumber, suspectBelow: 0, handedBack: [] });
    }

    // The end is lower than when the move was planned only after a loss, and new records must not count as settled.
    const toOffset = Math.min(Number(step.toOffset), this.parts.replica.group.endOffset);

    ledger.settle(RangeSet.of(Number(step.skipFromOffset ?? 0), toOffset));
    ledger.mark({ moveNumber });
    ledger.commitSoon();

    return true;
  }

  /** Settles the records that lack the tag or are for another type of delivery, and returns how many are left. */
  private filter(stretch: Stretch): number {
    const { ledger, subscription } = this.parts;
    const { filterTag } = this.rules;
    const { type } = subscription();
    const count = stretch.end - stretch.start;

    if (!this.filters) {
      return count;
    }

    const tags = new TagSet([filterTag]);
    const others = stretch.offsetsWhere(
      (record) => (filterTag !== '' && !tags.isAnyIn(record)) || !isFor(record, type),
    );
    const unsettled = others.intersection(ledger.progress.settled.gaps(stretch.start, stretch.end).ranges());

    if (unsettled.size > 0) {
      ledger.settle(unsettled);
      ledger.commitSoon();
    }

    return count - others.size;
  }

  /** Takes the chosen letters that the grants do not let out back among the dead. Returns whether there were any. */
  private buryHeld(stretch: Stretch, chosen: RangeSet): boolean {
    const held = this.parts.holdsLetters ? heldLetters(stretch, chosen, this.parts.whyLetterHeld) : [];

    for (const { offset, reason } of held) {
      chosen.deleteAll(RangeSet.of(offset));
      this.out.add(offset);
      this.undertaker.bury(offset, { attempts: 0, lastError: reason });
    }

    return held.length > 0;
  }

  /** Counts a failed attempt, and returns whether the record gets another. */
  private charge(offset: number, { error = '', leastDelayMs = 0 }: Ruling): boolean {
    const { clock, random, ledger, subscription } = this.parts;
    const { retries } = ledger.progress;
    const attempts = (retries.get(offset)?.attempts ?? 0) + 1;
    const scheduledMs = delayBeforeRetryMs(subscription().settings.retry, attempts, random);
    const delayMs = scheduledMs === undefined ? undefined : Math.max(scheduledMs, leastDelayMs);
    const keepsError = retries.size < MAX_STORED_ERRORS || Boolean(retries.get(offset)?.error);

    if (delayMs === undefined) {
      this.undertaker.bury(offset, { attempts, lastError: error });
    } else {
      ledger.putRetry(offset, {
        attempts,
        dueTimeMs: clock.wallMs() + delayMs,
        delayMs,
        error: keepsError ? error : '',
        isPrimeSuspect: retries.get(offset)?.isPrimeSuspect ?? false,
      });
    }

    return delayMs !== undefined;
  }

  private noteBuried(buried: RangeSet, missed: RangeSet): void {
    const { ledger } = this.parts;

    ledger.settle(buried);
    ledger.mark({ deadLettered: ledger.progress.marks.deadLettered + buried.size });

    if (missed.size > 0) {
      this.miss(missed);
    }

    this.noteReturned(buried);
    this.noteReturned(missed);
    ledger.commitSoon();
  }

  private miss(offsets: RangeSet): void {
    const { ledger, logger } = this.parts;

    ledger.settle(offsets);
    ledger.mark({ missed: ledger.progress.marks.missed + offsets.size });
    logger.warn(
      { fromOffset: offsets.first, count: offsets.size },
      'Retention has removed records that a subscription had not settled',
    );
  }

  private noteReturned(offsets: RangeSet): void {
    this.out.deleteAll(offsets);
    this.line.noteReturned(offsets);
    this.changed.notify();
  }
}

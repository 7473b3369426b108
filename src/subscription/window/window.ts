// The delivery window of one subscription in one partition, on the partition's leader: it picks deliveries, and
// records what becomes of them. Who may ask is decided by `Ownership`.

import { assert } from '../../base/assert.js';
import { RangeSet } from '../../base/range-set.js';
import { KIB, MIB } from '../../base/units.js';
import { Condition } from '../../base/wait.js';
import type { RawDeliveredBatch } from '../../gen/towpath/internal/v1/raw_pb.js';
import { Quarantine, Disposition } from '../../gen/towpath/internal/v1/window_pb.js';
import { Order, SubscriptionState } from '../../gen/towpath/v1/broker_pb.js';
import { stateOf } from '../../metadata/subscriptions/subscription-info.js';
import { isFor } from '../../record/select.js';
import { TagSet } from '../../record/tag-set.js';
import { blockedLetters, unwrapLetters } from '../dead-letters/letter.js';
import { noteHandBack } from './hand-back.js';
import { KeyOrdering } from './key-ordering.js';
import { goesSingly, type Ordering, PartitionOrdering } from './ordering.js';
import { isAttemptFor, type RecordOutcome } from './outcome.js';
import { delayBeforeRetryMs } from './retry-policy.js';
import { RecordSlice } from '../../partition/record-slice.js';
import { DeadLetterWriter, type Ended } from '../dead-letters/writer.js';
import type { WindowParts } from './parts.js';

/** A delivery holds at most this much, unless one record is larger. */
export const MAX_DELIVERY_BYTES = 3 * MIB;
const LEAST_READ_BYTES = 4 * KIB;

/**
 * Aborted records, and those of a key that is held up, are read to be passed over. Reads that are sized for a few would take
 * long to get past many.
 */
const PASSING_READ_BYTES = 512 * KIB;

/**
 * Only this many retries keep their error, so that a checkpoint stays small when everything fails. A dead letter
 * always has its error.
 */
const MAX_STORED_ERRORS = 100;

export interface Picked {
  readonly offsets: RangeSet;
  readonly batches: RawDeliveredBatch[];

  /** The batches as this partition stores them, which differs for redriven letters. */
  readonly stored: RawDeliveredBatch[];
  readonly attempt: number;
  readonly quarantine: Quarantine;

  /** Whether the partition has records after these. */
  readonly hasMore: boolean;
}

export interface Credit {
  readonly maxRecords: number;

  /** The delivery holds at most this much, unless one record is larger. */
  readonly maxBytes: number;
  readonly maxQuarantine: Quarantine;

  /** The offset to stop before, which may be infinite. */
  readonly endOffset: number;

  /** The member's node can read the records before this offset from its own replica. */
  readonly ownEndOffset: number;
}

/** What the ordering was built for. */
interface Rules {
  readonly order: Order;
  readonly filterTag: string;
}

export class Window {
  /** Notified when something may have become deliverable, or anything else that a waiter tests has changed. */
  readonly changed = new Condition();
  readonly deadLetters: DeadLetterWriter;

  /** A new ordering is made after a seek or a change of rules. What was out is then no longer known. */
  ordering: Ordering;
  rules: Rules;

  /** Why the grants let nothing out. The records wait, as in a pause. */
  blockedBecause: string | undefined;

  /** The records that are with a member, or on their way to being dead letters. */
  private out = new RangeSet();
  private bytesPerRecord = KIB;
  private isPassingOver = false;

  constructor(readonly parts: WindowParts) {
    this.deadLetters = new DeadLetterWriter(parts, (ended) => this.noteDeadLettered(ended));
    this.rules = parts.subscription().settings;
    this.ordering = this.newOrdering();
  }

  get isActive(): boolean {
    const { subscription, clock } = this.parts;

    return (
      this.blockedBecause === undefined &&
      stateOf(subscription(), clock.wallMs()) === SubscriptionState.ACTIVE
    );
  }

  get outCount(): number {
    return this.out.size;
  }

  /** Carries out what the metadata asks of this partition. */
  follow(): void {
    const { order, filterTag } = this.parts.subscription().settings;

    this.blockedBecause = this.parts.whyBlocked();

    if (this.seek() || order !== this.rules.order || filterTag !== this.rules.filterTag) {
      this.rules = { order, filterTag };
      this.ordering = this.newOrdering();
      this.out = new RangeSet();
      this.deadLetters.waiting.clear();
    }

    this.changed.notify();
  }

  /** Where the next delivery may begin, if there may be one now. */
  nextOffset(endOffset: number): number | undefined {
    const { clock, replica } = this.parts;

    return this.isActive
      ? this.ordering.nextOffset(clock.wallMs(), Math.min(endOffset, replica.reader.endOffset))
      : undefined;
  }

  quarantineOf(offset: number): Quarantine {
    const { retries, marks } = this.parts.ledger.progress;

    if (retries.get(offset)?.isExclusive) {
      return Quarantine.EXCLUSIVE;
    }

    return offset < marks.quarantineBelow ? Quarantine.SINGLE : Quarantine.UNSPECIFIED;
  }

  /** Reads what the next delivery would be picked from. */
  async read(
    { maxRecords, maxBytes: mostBytes, endOffset, ownEndOffset }: Credit,
    signal: AbortSignal,
  ): Promise<RecordSlice | undefined> {
    const { replica, ledger } = this.parts;
    const offset = this.nextOffset(endOffset);

    if (offset === undefined) {
      return undefined;
    }

    // Records that nothing needs to look inside need not cross the network.
    if (offset < ownEndOffset && !this.looksInsideFrom(offset)) {
      const nextSettled = ledger.progress.settled.ranges(offset, offset + maxRecords)[0]?.start ?? Infinity;

      return RecordSlice.unread(
        offset,
        Math.min(ownEndOffset, endOffset, replica.reader.endOffset, nextSettled),
      );
    }

    const wanted = goesSingly(ledger.progress, offset) ? 1 : maxRecords;
    const spareBytes = this.isPassingOver ? PASSING_READ_BYTES : LEAST_READ_BYTES;
    const maxBytes = Math.min(Math.ceil(wanted * this.bytesPerRecord) + spareBytes, mostBytes);
    const slice = await RecordSlice.read(replica.reader, { offset, endOffset, maxBytes }, signal);

    if (slice.start > offset) {
      this.missBelow(slice.start);
    }

    this.settleGaps(slice);

    return slice;
  }

  /** Picks a delivery from the slice. Its records are out until `applyOutcome` is called for them. */
  pick(slice: RecordSlice, { maxRecords, maxQuarantine }: Credit): Picked | undefined {
    const { clock, ledger, holdsLetters } = this.parts;
    const passed = this.filter(slice);
    const offsets = this.isActive ? this.ordering.choose(slice, maxRecords, clock.wallMs()) : new RangeSet();
    const { first } = offsets;

    // Reads grow where the filter passes over most of them.
    this.bytesPerRecord = slice.weight / Math.max(passed, 1) || this.bytesPerRecord;
    this.isPassingOver ||= first === undefined;

    if (
      first === undefined ||
      this.quarantineOf(first) > maxQuarantine ||
      this.deadLetterBlocked(slice, offsets)
    ) {
      this.ordering.noteReturned(offsets);

      return undefined;
    }

    const batches = slice.select(offsets);

    this.noteOut(offsets);

    return {
      offsets,
      batches: holdsLetters ? unwrapLetters(batches) : batches,
      stored: batches,
      attempt: (ledger.progress.retries.get(first)?.attempts ?? 0) + 1,
      quarantine: this.quarantineOf(first),
      hasMore: ledger.progress.settled.nextOutside(offsets.end) < this.parts.replica.reader.endOffset,
    };
  }

  /** Takes note of what became of records that were out, and returns what that counted as. The caller commits. */
  applyOutcome(offsets: RangeSet, outcome: RecordOutcome): Disposition {
    const disposition =
      outcome.disposition === Disposition.HANDED_BACK
        ? noteHandBack(this.parts.ledger, offsets)
        : outcome.disposition;
    const { clock, ledger } = this.parts;
    const { retries, marks } = ledger.progress;
    const last = offsets.end - 1;
    const isAttempt = isAttemptFor(offsets, { ...outcome, disposition });
    const isCrash =
      disposition === Disposition.CRASHED_ALONE || disposition === Disposition.CRASHED_AMONG_OTHERS;
    const isExclusive = isCrash && offsets.size === 1 && last < marks.quarantineBelow;

    if (disposition === Disposition.ACKED) {
      ledger.settle(offsets);
    }

    if (isExclusive) {
      const uncharged = { attempts: 0, dueTimeMs: clock.wallMs(), delayMs: 0, error: '' };

      ledger.putRetry(last, { ...(retries.get(last) ?? uncharged), isExclusive });
    }

    if (isCrash || (disposition === Disposition.FAILED && !isAttempt)) {
      ledger.mark({ quarantineBelow: Math.max(marks.quarantineBelow, offsets.end) });
    }

    const retried = new RangeSet();

    if (isAttempt) {
      offsets.forEach((offset) => this.countAttempt(offset, outcome) && retried.add(offset));
    }

    this.noteReturned(isAttempt ? retried : offsets);

    return disposition;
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
      this.ordering.rearrange();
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
      this.ordering.rearrange();
      this.parts.ledger.commitSoon();
      this.changed.notify();
    }
  }

  private get filters(): boolean {
    const { replica, holdsLetters } = this.parts;

    return !holdsLetters && (this.rules.filterTag !== '' || replica.hasRestrictions);
  }

  private looksInsideFrom(offset: number): boolean {
    const { replica, holdsLetters } = this.parts;

    return (
      this.rules.order !== Order.PARTITION || this.filters || holdsLetters || replica.mayHaveGapsFrom(offset)
    );
  }

  /** A record that was compacted away after it went out is left to its outcome. One that awaits a retry gets none. */
  private settleGaps(slice: RecordSlice): void {
    const { ledger } = this.parts;
    const { gaps } = slice;

    this.isPassingOver = gaps.size > 0 && gaps.size === slice.end - slice.start;

    if (gaps.size > 0) {
      const gone = gaps.intersection(ledger.progress.settled.gaps(slice.start, slice.end).ranges());

      gone.deleteAll(this.out.intersection([slice]));
      ledger.settle(gone);
      ledger.commitSoon();
      this.ordering.noteGone(gone);
      this.changed.notify();
    }
  }

  private newOrdering(): Ordering {
    const { progress } = this.parts.ledger;
    const { order } = this.rules;

    return order === Order.PARTITION
      ? new PartitionOrdering(progress)
      : new KeyOrdering(progress, order === Order.KEY);
  }

  /** Carries out the subscription's pending seek in this partition, and returns whether there was one to make. */
  private seek(): boolean {
    const { group, ledger, subscription } = this.parts;
    const { seekNumber, pendingSeek } = subscription().stored;
    const isNew = seekNumber > ledger.progress.marks.seekNumber;
    const step = isNew ? pendingSeek?.steps.find((other) => Number(other.group) === group) : undefined;

    if (step === undefined) {
      return false;
    }

    if (step.skipFromOffset === undefined) {
      ledger.reset();
      ledger.mark({ resetNumber: seekNumber, quarantineBelow: 0, handedBack: [] });
    }

    // The end is lower than when the seek was planned only after a loss, and new records must not count as settled.
    const toOffset = Math.min(Number(step.toOffset), this.parts.replica.group.endOffset);

    ledger.settle(RangeSet.of(Number(step.skipFromOffset ?? 0), toOffset));
    ledger.mark({ seekNumber });
    ledger.commitSoon();

    return true;
  }

  /** Settles the records that lack the tag or are for another type of delivery, and returns how many are left. */
  private filter(slice: RecordSlice): number {
    const { ledger, subscription } = this.parts;
    const { filterTag } = this.rules;
    const { type } = subscription();
    const count = slice.end - slice.start - slice.gaps.size;

    if (!this.filters) {
      return count;
    }

    const tags = new TagSet([filterTag]);
    const others = slice.offsetsWhere(
      (record) => (filterTag !== '' && !tags.isAnyIn(record)) || !isFor(record, type),
    );
    const unsettled = others.intersection(ledger.progress.settled.gaps(slice.start, slice.end).ranges());

    if (unsettled.size > 0) {
      ledger.settle(unsettled);
      ledger.commitSoon();
      this.changed.notify();
    }

    return count - others.size;
  }

  /** Makes the chosen letters that the grants block dead letters again. Returns whether there were any. */
  private deadLetterBlocked(slice: RecordSlice, chosen: RangeSet): boolean {
    const blocked = this.parts.holdsLetters ? blockedLetters(slice, chosen, this.parts.whyLetterBlocked) : [];

    for (const { offset, reason } of blocked) {
      chosen.deleteAll(RangeSet.of(offset));
      this.noteOut(RangeSet.of(offset));
      this.deadLetters.write(offset, { attempts: 0, lastError: reason });
    }

    return blocked.length > 0;
  }

  /** Counts a failed attempt, and returns whether the record gets another. */
  private countAttempt(
    offset: number,
    { error = '', leastDelayMs = 0, delayMs: askedMs }: RecordOutcome,
  ): boolean {
    const { clock, random, ledger, subscription } = this.parts;
    const { retries } = ledger.progress;
    const attempts = (retries.get(offset)?.attempts ?? 0) + 1;
    const scheduledMs = delayBeforeRetryMs(subscription().settings.retry, attempts, random);
    const delayMs = scheduledMs === undefined ? undefined : (askedMs ?? Math.max(scheduledMs, leastDelayMs));
    const keepsError = retries.size < MAX_STORED_ERRORS || Boolean(retries.get(offset)?.error);

    if (delayMs === undefined) {
      this.deadLetters.write(offset, { attempts, lastError: error });
    } else {
      ledger.putRetry(offset, {
        attempts,
        dueTimeMs: clock.wallMs() + delayMs,
        delayMs,
        error: keepsError ? error : '',
        isExclusive: retries.get(offset)?.isExclusive ?? false,
      });
    }

    return delayMs !== undefined;
  }

  private noteDeadLettered({ written, missed, compacted }: Ended): void {
    const { ledger } = this.parts;

    ledger.settle(written);
    ledger.settle(compacted);
    ledger.mark({ deadLettered: ledger.progress.marks.deadLettered + written.size });

    if (missed.size > 0) {
      this.miss(missed);
    }

    [written, missed, compacted].forEach((offsets) => this.noteReturned(offsets));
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

  private noteOut(offsets: RangeSet): void {
    const ranges = offsets.ranges();

    assert(this.out.intersection(ranges).size === 0, 'a record is never out twice at once');
    assert(
      this.parts.ledger.progress.settled.intersection(ranges).size === 0,
      'a settled record never goes out',
    );
    this.out.addAll(offsets);
  }

  private noteReturned(offsets: RangeSet): void {
    const stillOut = this.out.size - offsets.size;

    this.out.deleteAll(offsets);
    assert(this.out.size === stillOut, 'only records that are out come back');
    this.ordering.noteReturned(offsets);
    this.changed.notify();
  }
}

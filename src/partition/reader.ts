// Reads one replica's committed records, for every protocol and for subscriptions. It hands out none that is past its
// retention time, whether or not retention has removed it yet.

import { TowpathError } from '../base/error.js';
import { messageIdPrefix, partitionOf } from '../base/ids.js';
import { KIB } from '../base/units.js';
import { throwIfAborted } from '../base/wait.js';
import type { ClusterTime } from '../env/clock.js';
import { sliceBatch } from '../record/scan.js';
import { bytesOfBatches } from '../record/select.js';
import type { Group } from '../replication/group.js';
import type { Entry } from '../storage/entry.js';
import { oldestLiveTimeMs } from './retention.js';
import type { PartitionState } from './state.js';
import { TailWaiters } from './tail-waiters.js';
import type { TopicView } from './topic-view.js';

/** About what a delivered batch takes beside its records and its topic's name. */
const ENVELOPE_BYTES = 64;

/** How much a delivery may keep alive of what was read beside it, if that is also more than its own size. */
const MAX_SPARE_BYTES = 64 * KIB;

/** Where a read begins. */
export type ReadStart =
  | { readonly at: 'start' | 'end' }
  | { readonly at: 'time'; readonly timeMs: number }
  | {
      /** `offset` fails if retention has passed it. */
      readonly at: 'offset' | 'offsetOrStart';
      readonly offset: number;

      /** That of the record before it, which must not have been lost since. 0 or none asks for no such check. */
      readonly previousTerm?: number;
    };

/** Consecutive records of one entry, encoded as they were stored. */
export interface StoredBatch {
  readonly topic: string;
  readonly partition: number;
  readonly baseOffset: number;
  readonly appendTimeMs: number;
  readonly batch: Uint8Array;

  /** With an offset after it, a message's id. */
  readonly idPrefix: string;
  readonly term: number;
}

export interface Page {
  readonly batches: readonly StoredBatch[];
  readonly nextOffset: number;

  /** The replica's end, and whether it lacks a leader. */
  readonly endOffset: number;
  readonly isStale: boolean;
}

export interface SeekResult {
  readonly offset: number;
  readonly endOffset: number;
  readonly isStale: boolean;
}

export interface Pull {
  readonly offset: number;

  /** Whether to move on to the start if retention has passed the offset, rather than fail. */
  readonly skipExpired: boolean;

  /** The offset to stop before. May be infinite. */
  readonly endOffset: number;
  readonly maxBytes: number;

  /** 0 only waits for a record. */
  readonly maxRecords: number;

  /** For a first record. May be infinite. */
  readonly maxWaitMs: number;
}

/** A slow consumer holds a batch for long, and a view of a few records would hold all of a large entry. */
function detached(batches: StoredBatch[], entries: readonly Entry[]): StoredBatch[] {
  const usedBytes = bytesOfBatches(batches);
  const spareBytes = entries.reduce((total, { payload }) => total + payload.length, 0) - usedBytes;

  return spareBytes > Math.max(usedBytes, MAX_SPARE_BYTES)
    ? batches.map((view) => ({ ...view, batch: Buffer.from(view.batch) }))
    : batches;
}

export class PartitionReader {
  private readonly tail: TailWaiters;

  constructor(
    private readonly clock: ClusterTime,
    private readonly group: Group,
    private readonly state: Pick<PartitionState, 'nonces'>,
    private readonly topic: () => TopicView,
  ) {
    this.tail = new TailWaiters(clock, group, () => this.endOffset);
  }

  /** Waits until the replica has every write that was acknowledged before the call, and finds the offset. */
  async seek(from: ReadStart, signal: AbortSignal): Promise<SeekResult> {
    this.refuseIfHealing();

    const isStale = (await this.group.catchUp(signal)) === 'stale';
    const fromTimeMs = from.at === 'time' ? from.timeMs : -Infinity;
    const shownFromMs = oldestLiveTimeMs(this.topic().settings.retentionMs, this.clock.presumedMs());
    const start = await this.firstOffsetSince(Math.max(fromTimeMs, shownFromMs));
    const { endOffset } = this;

    if (!('offset' in from)) {
      return { offset: from.at === 'end' ? endOffset : start, endOffset, isStale };
    }

    const offset = from.at === 'offset' ? from.offset : Math.max(from.offset, start);

    // Another replica may have served that offset. Only a leader can say that it does not exist.
    if (offset > endOffset && isStale) {
      throw this.group.notLeading();
    }

    if (offset > endOffset && from.previousTerm) {
      throw this.reused(offset - 1);
    }

    if (offset < start || offset > endOffset) {
      throw this.outOfRange(offset, start);
    }

    if (from.previousTerm && offset > 0) {
      await this.checkNotReused(offset - 1, from.previousTerm, signal);
    }

    return { offset, endOffset, isStale };
  }

  /** The oldest offset that retention has surely not passed, as far as this replica knows. */
  startOffset(): Promise<number> {
    return this.firstOffsetSince(-Infinity);
  }

  /** A wait also ends when the replica turns stale or fresh, so that the reader hears of it. */
  async pull(pull: Pull, signal: AbortSignal): Promise<Page> {
    const { group } = this;
    let { offset } = pull;

    throwIfAborted(signal);

    if (group.stopped || (group.isStale && group.endOffset <= offset && pull.endOffset !== Infinity)) {
      throw group.notLeading();
    }

    if (this.endOffset <= offset && pull.maxWaitMs > 0) {
      await this.tail.wait(offset, pull.maxWaitMs, signal);
    }

    while (pull.maxRecords > 0 && offset < Math.min(this.endOffset, pull.endOffset)) {
      const entries =
        group.log.reader.readCached({ offset }, group.appliedIndex, pull.maxBytes) ??
        (await this.readEntries(offset, pull.maxBytes, signal));
      const isRecent = (entries[0]?.records?.appendTimeMs ?? -Infinity) >= this.oldestLiveTimeMs;

      // A record that a slow clock has stamped lives for as long as one before it does.
      const firstLive = isRecent ? offset : await this.passExpired(offset, pull.skipExpired);

      if (firstLive === offset && entries.length > 0) {
        return this.pageOf(entries, offset, pull);
      }

      offset = firstLive;
    }

    return { batches: [], nextOffset: offset, endOffset: this.endOffset, isStale: group.isStale };
  }

  /** While a snapshot is being installed, the log's start is ahead of the applied state. */
  private get endOffset(): number {
    return Math.max(this.group.endOffset, this.group.log.startOffset);
  }

  private get oldestLiveTimeMs(): number {
    return oldestLiveTimeMs(this.topic().settings.retentionMs, this.clock.earliestMs());
  }

  /** The first record that has not expired and was appended at or after the time, or else the end. */
  private async firstOffsetSince(timeMs: number): Promise<number> {
    const { log, appliedIndex, endOffset } = this.group;
    const found = await this.fromLog(
      log.reader.offsetAtTime(Math.max(timeMs, this.oldestLiveTimeMs), appliedIndex, this.clock.latestMs()),
    );

    return Math.max(Math.min(found ?? endOffset, endOffset), log.startOffset);
  }

  /** A replica that is being refilled may take long to catch up, and another can serve the read now. */
  private refuseIfHealing(): void {
    const { standing, leader } = this.group;

    if (standing === 'incomplete' || (standing === 'suspect' && leader !== undefined)) {
      throw this.group.notLeading();
    }
  }

  private async checkNotReused(offset: number, term: number, signal: AbortSignal): Promise<void> {
    const [entry] = await this.readEntries(offset, 1, signal);

    if (entry !== undefined && entry.term !== term) {
      throw this.reused(offset);
    }
  }

  private reused(offset: number): TowpathError {
    return new TowpathError(
      'OFFSET_REUSED',
      `${this.group.name} has lost the record that was read at offset ${offset}, and gives its offset to another. ` +
        'Read again from an earlier offset or time.',
    );
  }

  private async readEntries(offset: number, maxBytes: number, signal: AbortSignal): Promise<Entry[]> {
    const { log, appliedIndex } = this.group;
    const entries = await this.fromLog(
      log.reader.readForConsumer({ offset }, appliedIndex, maxBytes, signal),
    );

    throwIfAborted(signal);

    return entries;
  }

  /** Damage stops the replica, to be repaired, with an error that sends the read on to another. */
  private async fromLog<T>(read: Promise<T>): Promise<T> {
    try {
      return await read;
    } catch (error) {
      this.group.fail(error);
      throw this.group.notLeading();
    }
  }

  private async passExpired(offset: number, maySkip: boolean): Promise<number> {
    const start = await this.startOffset();

    if (start > offset && !maySkip) {
      throw this.outOfRange(offset, start);
    }

    return Math.max(offset, start);
  }

  private pageOf(entries: readonly Entry[], offset: number, pull: Pull): Page {
    const topic = this.topic().name;
    const endOffset = Math.min(pull.endOffset, offset + pull.maxRecords);
    const batches: StoredBatch[] = [];
    let nextOffset = offset;
    let bytesLeft = pull.maxBytes;

    for (const { records, payload, term } of entries) {
      if (records === undefined) {
        continue;
      }

      if (nextOffset >= endOffset || (batches.length > 0 && payload.length > bytesLeft)) {
        break;
      }

      const skip = nextOffset - records.baseOffset;
      const maxRecords = endOffset - nextOffset;
      const isWhole = skip === 0 && records.recordCount <= maxRecords && payload.length <= bytesLeft;
      const { bytes, recordCount } = isWhole
        ? { bytes: payload, recordCount: records.recordCount }
        : sliceBatch(payload, { skip, maxRecords, maxBytes: bytesLeft });

      batches.push({
        topic,
        partition: partitionOf(this.group.id),
        baseOffset: nextOffset,
        appendTimeMs: records.appendTimeMs,
        batch: bytes,
        idPrefix: messageIdPrefix(this.group.id, this.state.nonces.at(nextOffset)),
        term,
      });
      nextOffset += recordCount;
      bytesLeft -= bytes.length + topic.length + ENVELOPE_BYTES;

      if (skip + recordCount < records.recordCount) {
        break;
      }
    }

    return {
      batches: detached(batches, entries),
      nextOffset,
      endOffset: this.endOffset,
      isStale: this.group.isStale,
    };
  }

  private outOfRange(offset: number, startOffset: number): TowpathError {
    const { endOffset } = this;
    const cause = offset < startOffset ? 'retention has removed it' : 'it is past the end';

    return new TowpathError(
      'OFFSET_OUT_OF_RANGE',
      `${this.group.name} has no offset ${offset}: ${cause}. Choose an offset from ${startOffset} to ${endOffset}.`,
      { validRange: { partition: partitionOf(this.group.id), startOffset, endOffset } },
    );
  }
}

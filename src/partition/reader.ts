// Reads one replica's committed records, for every protocol and for subscriptions. It hands out none that is past its
// retention time, whether or not retention has removed it yet.

import { retentionOf } from '../base/retention.js';
import { TowpathError } from '../base/error.js';
import { messageIdPrefix, partitionOf } from '../base/ids.js';
import { KIB } from '../base/units.js';
import { throwIfAborted } from '../base/wait.js';
import type { ClusterTime } from '../env/clock.js';
import { Encoding } from '../record/encoding.js';
import { sliceBatch } from '../record/scan.js';
import { bytesOfBatches } from '../record/select.js';
import type { Group } from '../replication/group.js';
import type { Entry } from '../storage/entry.js';
import { oldestLiveTimeMs } from './retention.js';
import type { PartitionState } from './state.js';
import { TailWaiters } from './tail-waiters.js';
import { TimestampIndex } from './timestamp-index.js';
import type { TopicView } from './topic-view.js';
import type { Unpacker } from './unpacker.js';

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

/** Consecutive records of one entry. */
export interface StoredBatch {
  readonly topic: string;
  readonly partition: number;
  readonly baseOffset: number;
  readonly appendTimeMs: number;
  readonly batch: Uint8Array;

  /** Plain, unless it was pulled as stored. */
  readonly encoding?: number;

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

  /** Whether an entry that is wanted whole keeps its encoding. */
  readonly asStored?: boolean;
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
  readonly tail: TailWaiters;
  private index: TimestampIndex | undefined;

  constructor(
    private readonly clock: ClusterTime,
    private readonly group: Group,
    private readonly state: Pick<PartitionState, 'nonces' | 'deletedBefore'>,
    private readonly topic: () => TopicView,
    private readonly unpacker: Unpacker,
    private readonly run: string,
  ) {
    this.tail = new TailWaiters(clock, group, () => this.endOffset);
  }

  /** Waits until the replica has every write that was acknowledged before the call, and finds the offset. */
  async seek(from: ReadStart, signal: AbortSignal): Promise<SeekResult> {
    this.refuseIfHealing();

    const isStale = (await this.group.catchUp(signal)) === 'stale';
    const fromTimeMs = from.at === 'time' ? from.timeMs : -Infinity;
    const shownFromMs = oldestLiveTimeMs(
      retentionOf(this.topic().settings).retentionMs,
      this.clock.presumedMs(),
    );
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

    throwIfAborted(signal);

    if (group.stopped || (group.isStale && group.endOffset <= pull.offset && pull.endOffset !== Infinity)) {
      throw group.notLeading();
    }

    if (this.endOffset <= pull.offset && pull.maxWaitMs > 0) {
      await this.tail.wait(pull.offset, pull.maxWaitMs, signal);
    }

    const found = pull.maxRecords > 0 ? await this.liveEntries(pull, signal) : undefined;
    const { offset = pull.offset, entries = [] } = found ?? {};
    const isPlain = entries.every(({ encoding }) => encoding === Encoding.plain);

    return this.pageOf(
      isPlain ? entries : await this.unpacked(entries, { ...pull, offset }, signal),
      offset,
      pull,
    );
  }

  /** Whole entries with records, as they are stored, from the one that holds the offset. None at the end. */
  async readStored(
    bounds: Pick<Pull, 'offset' | 'maxBytes' | 'skipExpired'>,
    signal: AbortSignal,
  ): Promise<Entry[]> {
    const { entries } = await this.liveEntries({ ...bounds, endOffset: Infinity }, signal);

    return entries.filter(({ records }) => records !== undefined);
  }

  /** For a committed entry. */
  plainOf(entry: Entry): Uint8Array | Promise<Uint8Array> {
    return entry.encoding === Encoding.plain ? entry.payload : this.unpacker.plainOf(this.run, entry);
  }

  /** As `Unpacker.kafkaOf`. */
  kafkaOf(entry: Entry, tags: readonly string[] = []): Promise<Uint8Array> {
    return this.unpacker.kafkaOf(this.run, entry, tags);
  }

  get timestamps(): TimestampIndex {
    return (this.index ??= new TimestampIndex({
      read: (offset, maxBytes, signal) => this.readStored({ offset, maxBytes, skipExpired: true }, signal),
      kafkaOf: (entry) => this.kafkaOf(entry),
    }));
  }

  /** No record below this is left. Some above it may have expired. */
  get leastOffset(): number {
    return Math.max(this.group.log.startOffset, this.state.deletedBefore);
  }

  /** The offset of the first record that is in this entry or a later one, or else the end. */
  async offsetAtIndex(index: number): Promise<number> {
    const { group } = this;

    for (let next = index; next <= group.appliedIndex;) {
      const from = { index: Math.max(next, group.log.firstIndex) };
      const entries = await this.fromLog(group.log.reader.read(from, group.appliedIndex, 64 * KIB));
      const records = entries.find((entry) => entry.records !== undefined)?.records;

      if (records !== undefined) {
        return records.baseOffset;
      }

      next = Math.max((entries.at(-1)?.index ?? 0) + 1, group.log.firstIndex);
    }

    return this.endOffset;
  }

  /** The offset is later than the one asked for, if records before it have expired and may be skipped. */
  private async liveEntries(
    pull: Pick<Pull, 'offset' | 'endOffset' | 'maxBytes' | 'skipExpired'>,
    signal: AbortSignal,
  ): Promise<{ offset: number; entries: Entry[] }> {
    const { group } = this;
    let { offset } = pull;

    while (offset < Math.min(this.endOffset, pull.endOffset)) {
      const entries =
        group.log.reader.readCached({ offset }, group.appliedIndex, pull.maxBytes) ??
        (await this.readEntries(offset, pull.maxBytes, signal));
      const isRecent = (entries[0]?.records?.appendTimeMs ?? -Infinity) >= this.oldestLiveTimeMs;

      // A record that a slow clock has stamped lives for as long as one before it does.
      const firstLive =
        isRecent && offset >= this.state.deletedBefore
          ? offset
          : await this.passExpired(offset, pull.skipExpired);

      if (firstLive === offset && entries.length > 0) {
        return { offset, entries };
      }

      offset = firstLive;
    }

    return { offset, entries: [] };
  }

  /** As many of the entries as the pull can take, each with its plain batch as its payload unless it may stay as it is. */
  private async unpacked(entries: readonly Entry[], pull: Pull, signal: AbortSignal): Promise<Entry[]> {
    const plain: Entry[] = [];
    const endOffset = Math.min(pull.endOffset, pull.offset + pull.maxRecords);
    let bytes = 0;

    for (const entry of entries) {
      const { baseOffset = 0, recordCount = 0 } = entry.records ?? {};

      if (plain.length > 0 && (bytes >= pull.maxBytes || baseOffset >= endOffset)) {
        break;
      }

      const stays = pull.asStored && baseOffset >= pull.offset && baseOffset + recordCount <= endOffset;
      const taken = stays
        ? entry
        : { ...entry, payload: await this.plainOf(entry), encoding: Encoding.plain };

      throwIfAborted(signal);
      plain.push(taken);
      bytes += taken.payload.length;
    }

    return plain;
  }

  /** While a snapshot is being installed, the log's start is ahead of the applied state. */
  get endOffset(): number {
    return Math.max(this.group.endOffset, this.group.log.startOffset);
  }

  private get oldestLiveTimeMs(): number {
    return oldestLiveTimeMs(retentionOf(this.topic().settings).retentionMs, this.clock.earliestMs());
  }

  /** The first record that has not expired and was appended at or after the time, or else the end. */
  private async firstOffsetSince(timeMs: number): Promise<number> {
    const { log, appliedIndex, endOffset } = this.group;
    const found = await this.fromLog(
      log.reader.offsetAtTime(Math.max(timeMs, this.oldestLiveTimeMs), appliedIndex, this.clock.latestMs()),
    );

    return Math.max(Math.min(found ?? endOffset, endOffset), this.leastOffset);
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

    for (const { records, payload, term, encoding } of entries) {
      if (records === undefined) {
        continue;
      }

      if (nextOffset >= endOffset || (batches.length > 0 && payload.length > bytesLeft)) {
        break;
      }

      const skip = nextOffset - records.baseOffset;
      const maxRecords = endOffset - nextOffset;
      const fits = payload.length <= bytesLeft || encoding !== Encoding.plain;
      const isWhole = skip === 0 && records.recordCount <= maxRecords && fits;
      const { bytes, recordCount } = isWhole
        ? { bytes: payload, recordCount: records.recordCount }
        : sliceBatch(payload, { skip, maxRecords, maxBytes: bytesLeft });

      batches.push({
        topic,
        partition: partitionOf(this.group.id),
        baseOffset: nextOffset,
        appendTimeMs: records.appendTimeMs,
        batch: bytes,
        encoding,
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
    const cause = offset < startOffset ? 'retention or a deletion has removed it' : 'it is past the end';

    return new TowpathError(
      'OFFSET_OUT_OF_RANGE',
      `${this.group.name} has no offset ${offset}: ${cause}. Choose an offset from ${startOffset} to ${endOffset}.`,
      { validRange: { partition: partitionOf(this.group.id), startOffset, endOffset } },
    );
  }
}

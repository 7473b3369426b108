// Reads one replica's committed records, for every protocol and for subscriptions. It hands out none that is past its
// retention time, whether or not retention has removed it yet, and none of a transaction that has not committed.

import { create } from '@bufbuild/protobuf';
import { TowpathError } from '../base/error.js';
import { partitionOf } from '../base/ids.js';
import { retentionOf } from '../base/retention.js';
import { KIB } from '../base/units.js';
import { throwIfAborted } from '../base/wait.js';
import type { ClusterTime } from '../env/clock.js';
import { type OpenTransaction, OpenTransactionSchema } from '../gen/towpath/v1/transaction_pb.js';
import { Encoding } from '../record/encoding.js';
import type { Group } from '../replication/group.js';
import { endOffsetOf, type Entry, sizeOf } from '../storage/entry.js';
import { expand, isArchivedGap } from './compaction/archive.js';
import { ArchiveReader } from './compaction/archive-reader.js';
import { cutPage, type Page, type Piece, type Pull } from './page.js';
import { oldestLiveTimeMs } from './retention.js';
import type { PartitionState } from './state.js';
import { TailWaiters } from './tail-waiters.js';
import { TimestampIndex } from './timestamp-index.js';
import type { TopicView } from './topic-view.js';
import type { Unpacker } from './unpacker.js';

const NO_BATCH = new Uint8Array();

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

export interface SeekResult {
  readonly offset: number;

  /** The last stable offset. */
  readonly endOffset: number;
  readonly highWatermark: number;
  readonly isStale: boolean;

  /** The oldest, which keeps the end where it is. */
  readonly openTransaction: OpenTransaction | undefined;
  readonly scheduledCount: number;
}

/** For Kafka's consumers, who may ask to read what is not committed. */
export interface StoredRead extends Pick<Pull, 'offset' | 'maxBytes' | 'skipExpired'> {
  readonly isCommittedOnly: boolean;
}

export class PartitionReader {
  readonly tail: TailWaiters;
  readonly archive: ArchiveReader;
  private index: { readonly archive: unknown; readonly timestamps: TimestampIndex } | undefined;

  constructor(
    private readonly clock: ClusterTime,
    private readonly group: Group,
    private readonly state: Pick<
      PartitionState,
      'nonces' | 'deletedBefore' | 'hasGaps' | 'transactions' | 'table'
    >,
    private readonly topic: () => TopicView,
    private readonly unpacker: Unpacker,
    private readonly run: string,
  ) {
    this.tail = new TailWaiters(clock, group, this);
    this.archive = new ArchiveReader(group, (read) => this.fromLog(read));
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
    const { endOffset, highWatermark, openTransaction } = this;
    const found = {
      endOffset,
      highWatermark,
      isStale,
      openTransaction,
      scheduledCount: this.state.table.scheduledCount,
    };

    if (!('offset' in from)) {
      return { ...found, offset: from.at === 'end' ? endOffset : start };
    }

    const offset = from.at === 'offset' ? from.offset : Math.max(from.offset, start);

    // Another replica may have served that offset. Only a leader can say that it does not exist.
    if (offset > highWatermark && isStale) {
      throw this.group.notLeading();
    }

    if (offset > highWatermark && from.previousTerm) {
      throw this.reused(offset - 1);
    }

    if (offset < start || offset > highWatermark) {
      throw this.outOfRange(offset, start);
    }

    if (from.previousTerm && offset > 0) {
      await this.checkNotReused(offset - 1, from.previousTerm, signal);
    }

    return { ...found, offset };
  }

  /** The oldest offset that retention has surely not passed, as far as this replica knows. */
  startOffset(): Promise<number> {
    return this.firstOffsetSince(-Infinity);
  }

  /** A wait also ends when the replica turns stale or fresh, so that the reader hears of it. */
  async pull(pull: Pull, signal: AbortSignal): Promise<Page> {
    const { group } = this;

    throwIfAborted(signal);

    if (group.stopped || (group.isStale && this.endOffset <= pull.offset && pull.endOffset !== Infinity)) {
      throw group.notLeading();
    }

    if (this.endOffset <= pull.offset && pull.maxWaitMs > 0) {
      await this.tail.wait(pull.offset, pull.maxWaitMs, signal);
    }

    const endOffset = Math.min(pull.endOffset, pull.leftOut ? this.highWatermark : this.endOffset);
    const found = pull.maxRecords > 0 ? await this.liveEntries({ ...pull, endOffset }, signal) : undefined;
    const { offset = pull.offset, entries = [] } = found ?? {};
    const bounds = { ...pull, offset, endOffset };
    const visible = this.state.hasGaps ? entries.map((entry) => this.visible(entry, pull.leftOut)) : entries;
    const isPlain = visible.every(({ encoding, kind }) => encoding === Encoding.plain && kind !== 'archived');
    const content = isPlain
      ? { pieces: visible, heldBytes: sizeOf(entries) }
      : await this.unpacked(visible, bounds, signal);
    const source = { group: group.id, topic: this.topic().name, nonces: this.state.nonces };
    const { batches, nextOffset } = cutPage(source, content, bounds);

    return {
      batches,
      nextOffset,
      endOffset: this.endOffset,
      isStale: group.isStale,
      compactedOffset: this.archive.endOffset,
    };
  }

  /** Whole entries that take offsets, as they are stored, from the one that holds the offset. None at the end. */
  async readStored({ isCommittedOnly, ...bounds }: StoredRead, signal: AbortSignal): Promise<Entry[]> {
    const endOffset = isCommittedOnly ? this.endOffset : this.highWatermark;
    const { entries } = await this.liveEntries({ ...bounds, endOffset }, signal);
    const taken = entries.filter(({ records }) => records?.recordCount && records.baseOffset < endOffset);

    return isCommittedOnly && this.state.hasGaps
      ? taken.map((entry) => this.visible(entry, undefined))
      : taken;
  }

  /** For a committed entry. */
  plainOf(entry: Entry): Uint8Array | Promise<Uint8Array> {
    return entry.encoding === Encoding.plain ? entry.payload : this.unpacker.plainOf(this.run, entry);
  }

  /** As `Unpacker.kafkaOf`. */
  kafkaOf(entry: Entry, tags: readonly string[] = []): Promise<Uint8Array> {
    return this.unpacker.kafkaOf(this.run, entry, tags);
  }

  /** It begins again after a compaction, which may have taken the records that it goes by. */
  get timestamps(): TimestampIndex {
    const { archive } = this.group.log.attachments;

    if (this.index === undefined || this.index.archive !== archive) {
      const timestamps = new TimestampIndex({
        read: (offset, maxBytes, signal) =>
          this.readStored({ offset, maxBytes, skipExpired: true, isCommittedOnly: true }, signal),
        kafkaOf: (entry) => this.kafkaOf(entry),
      });

      this.index = { archive, timestamps };
    }

    return this.index.timestamps;
  }

  /** No record below this is left. Some above it may have expired. */
  get leastOffset(): number {
    const { attachments, startOffset } = this.group.log;

    return Math.max(attachments.archive?.ref.baseOffset ?? startOffset, this.state.deletedBefore);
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

    return this.highWatermark;
  }

  /** The offset is later than the one asked for, if records before it have expired and may be skipped. */
  private async liveEntries(
    pull: Pick<Pull, 'offset' | 'endOffset' | 'maxBytes' | 'skipExpired'>,
    signal: AbortSignal,
  ): Promise<{ offset: number; entries: Entry[] }> {
    const { group } = this;
    let { offset } = pull;

    while (offset < pull.endOffset) {
      const entries =
        group.log.reader.readCached({ offset }, group.appliedIndex, pull.maxBytes) ??
        (await this.readEntries(offset, pull.maxBytes, signal));
      const [first] = entries;

      // An archived entry has the time of its latest record.
      const oldestMs = first?.kind === 'archived' ? 0 : (first?.records?.appendTimeMs ?? -Infinity);
      const isRecent = oldestMs >= this.oldestLiveTimeMs;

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

  /** An entry of a transaction that does not count is a gap. */
  private visible(entry: Entry, leftOut: Pull['leftOut']): Entry {
    const { records } = entry;
    const isHidden =
      records?.transaction === 'data' &&
      (this.state.transactions.isAborted(records) ||
        records.baseOffset >= (leftOut?.[String(records.producerId)] ?? Infinity));

    return isHidden ? { ...entry, payload: NO_BATCH, encoding: Encoding.plain } : entry;
  }

  /** As many of the entries as the pull can take, each with its plain batch as its payload unless it may stay as it is. */
  private async unpacked(
    entries: readonly Entry[],
    pull: Pull,
    signal: AbortSignal,
  ): Promise<{ pieces: Piece[]; heldBytes: number }> {
    const pieces: Piece[] = [];
    let heldBytes = 0;
    let recordsLeft = pull.maxRecords;

    for (const entry of entries) {
      const { baseOffset = 0, recordCount = 0, transaction } = entry.records ?? {};
      const isArchived = entry.kind === 'archived';

      if (heldBytes > 0 && (heldBytes >= pull.maxBytes || baseOffset >= pull.endOffset || recordsLeft <= 0)) {
        break;
      }

      const isWhole =
        baseOffset >= pull.offset && baseOffset + recordCount <= pull.endOffset && recordCount <= recordsLeft;
      const stays = pull.asStored && isWhole && !isArchived && transaction === undefined;
      const payload = stays ? entry.payload : await this.plainOf(entry);

      throwIfAborted(signal);
      heldBytes += payload.length;

      for (const piece of isArchived
        ? expand(entry, payload, pull.offset)
        : [stays ? entry : { ...entry, payload, encoding: Encoding.plain }]) {
        const pieceEnd = endOffsetOf(piece) ?? 0;

        pieces.push(piece);
        recordsLeft -=
          piece.records && piece.payload.length > 0
            ? pieceEnd - Math.max(piece.records.baseOffset, pull.offset)
            : 0;
      }
    }

    return { pieces, heldBytes };
  }

  /** The offset after the last committed record. While a snapshot is being installed, the log's start is ahead of the applied state. */
  get highWatermark(): number {
    return Math.max(this.group.endOffset, this.group.log.startOffset);
  }

  /** The last stable offset, where readers wait: the high watermark, unless a transaction is open. */
  get endOffset(): number {
    const { group, state } = this;

    return Math.max(state.transactions.oldest?.firstOffset ?? group.endOffset, group.log.startOffset);
  }

  private get openTransaction(): OpenTransaction | undefined {
    const { oldest } = this.state.transactions;

    return (
      oldest &&
      create(OpenTransactionSchema, {
        transactionalId: oldest.opening.transactionalId,
        firstOffset: BigInt(oldest.firstOffset),
        startTimeMs: BigInt(oldest.startTimeMs),
      })
    );
  }

  private get oldestLiveTimeMs(): number {
    return oldestLiveTimeMs(retentionOf(this.topic().settings).retentionMs, this.clock.earliestMs());
  }

  /** The first record that has not expired and was appended at or after the time, or else the end. */
  private async firstOffsetSince(timeMs: number): Promise<number> {
    const { log, appliedIndex } = this.group;
    const { endOffset } = this;
    const fromMs = Math.max(timeMs, this.oldestLiveTimeMs);
    const coarse = await this.fromLog(log.reader.offsetAtTime(fromMs, appliedIndex, this.clock.latestMs()));
    const isInArchive = coarse !== undefined && coarse < this.archive.endOffset && fromMs > 0;
    const found = isInArchive ? await this.archive.offsetAtTime(fromMs, coarse) : coarse;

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

    if (entry !== undefined && !isArchivedGap(entry, offset) && entry.term !== term) {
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

  private outOfRange(offset: number, startOffset: number): TowpathError {
    const { highWatermark: endOffset } = this;
    const cause = offset < startOffset ? 'retention or a deletion has removed it' : 'it is past the end';

    return new TowpathError(
      'OFFSET_OUT_OF_RANGE',
      `${this.group.name} has no offset ${offset}: ${cause}. Choose an offset from ${startOffset} to ${endOffset}.`,
      { validRange: { partition: partitionOf(this.group.id), startOffset, endOffset } },
    );
  }
}

// The records that compaction has kept from before a log's start, as an attachment of its oldest checkpoint.
//
// Its entries take every offset from its first to the log's start. Each holds what is left of many batches of one term, as
// one compressed batch, and its annex says where the records lie (`record/runs.ts`). In an entry's header, the append
// time is the latest so far, so that it can be searched by, and the sequence number counts the archive's records.
// The last entry is a command with the summary, as u64 numbers.

import { present } from '../../base/assert.js';
import { asBuffer } from '../../base/bytes.js';
import { KIB } from '../../base/units.js';
import { BATCH_RECORD } from '../../record/format.js';
import { decodeRuns, encodeRuns, type Run } from '../../record/runs.js';
import { nextRecord } from '../../record/scan.js';
import { fieldLength, WireReader, writeFieldStart } from '../../record/wire.js';
import type { AttachmentWriter } from '../../storage/attachment.js';
import { NumberReader, packNumbers } from '../../storage/block.js';
import { type Entry, MAX_GAP_OFFSETS, type RecordsHeader } from '../../storage/entry.js';
import type { Piece, StoredBatch } from '../page.js';
import type { Unpacker } from '../unpacker.js';

const ENTRY_BYTES = 128 * KIB;
const NO_BYTES = new Uint8Array();

export interface ArchiveSummary {
  recordCount: number;

  /** Before they were compressed. */
  recordBytes: number;

  /** Of its first record, or else its end. */
  firstOffset: number;

  /** These two are equal if it has no tombstone. */
  firstTombstoneOffset: number;
  tombstoneEndOffset: number;

  /** The tombstones before this offset have been dropped. */
  purgedOffset: number;
}

export function decodeSummary({ payload }: Entry): ArchiveSummary {
  const numbers = new NumberReader(asBuffer(payload), 'An archive');

  return {
    recordCount: numbers.next(),
    recordBytes: numbers.next(),
    firstOffset: numbers.next(),
    firstTombstoneOffset: numbers.next(),
    tombstoneEndOffset: numbers.next(),
    purgedOffset: numbers.next(),
  };
}

export function runsOf({ annex }: Entry): Run[] {
  return decodeRuns(annex ?? NO_BYTES);
}

/** For an offset that the entry takes. An archive keeps the terms only of its records. */
export function isArchivedGap(entry: Entry, offset: number): boolean {
  const place = offset - (entry.records?.baseOffset ?? 0);

  return (
    entry.kind === 'archived' &&
    !runsOf(entry).some(({ offsetDelta, count }) => place >= offsetDelta && place < offsetDelta + count)
  );
}

/** What an archived entry stands for, from the run or the gap that holds `fromOffset` on. A gap has no batch and no term. */
export function* expand(entry: Entry, plain: Uint8Array, fromOffset: number): Generator<Piece> {
  const header = present(entry.records, 'an archived entry takes offsets');
  const reader = new WireReader(plain);
  const part = (baseOffset: number, endOffset: number, appendTimeMs: number): RecordsHeader => ({
    ...header,
    baseOffset,
    recordCount: endOffset - baseOffset,
    appendTimeMs,
  });
  let offset = header.baseOffset;

  for (const { offsetDelta, count, appendTimeMs } of runsOf(entry)) {
    const start = reader.position;
    const baseOffset = header.baseOffset + offsetDelta;

    for (let passed = 0; passed < count; passed += 1) {
      reader.position = nextRecord(reader) ?? plain.length;
    }

    if (baseOffset > Math.max(offset, fromOffset)) {
      yield { records: part(offset, baseOffset, appendTimeMs), payload: NO_BYTES, term: 0 };
    }

    offset = baseOffset + count;

    if (offset > fromOffset) {
      yield {
        records: part(baseOffset, offset, appendTimeMs),
        payload: plain.subarray(start, reader.position),
        term: entry.term,
      };
    }
  }

  const endOffset = header.baseOffset + header.recordCount;

  if (endOffset > offset) {
    yield { records: part(offset, endOffset, header.appendTimeMs), payload: NO_BYTES, term: 0 };
  }
}

export class ArchiveBuilder {
  private readonly summary: ArchiveSummary = {
    recordCount: 0,
    recordBytes: 0,
    firstOffset: 0,
    firstTombstoneOffset: 0,
    tombstoneEndOffset: 0,
    purgedOffset: 0,
  };
  private latestMs = 0;

  /** The entry that is being filled. It begins where the last one ended. */
  private plain = Buffer.alloc(0);
  private runs: { offsetDelta: number; count: number; appendTimeMs: number }[] = [];
  private filled = 0;
  private term = 0;
  private lastBatch: StoredBatch | undefined;

  /** Those that are full, and wait for `flush`. */
  private readonly sealed: { plain: Uint8Array; annex: Uint8Array; header: RecordsHeader; term: number }[] =
    [];

  constructor(
    private readonly writer: AttachmentWriter,
    private readonly unpacker: Unpacker,
    private baseOffset: number,
  ) {}

  /** Call for every batch before its records, also if none is kept, so that the archive is as recent as what it replaces. */
  noteTime(appendTimeMs: number): void {
    this.latestMs = Math.max(this.latestMs, appendTimeMs);
  }

  add(batch: StoredBatch, record: Uint8Array, offset: number, isTombstone: boolean): void {
    const { summary } = this;

    if (
      this.filled >= ENTRY_BYTES ||
      (batch.term !== this.term && this.filled > 0) ||
      offset - this.baseOffset >= MAX_GAP_OFFSETS
    ) {
      this.sealBefore(offset);
    }

    const offsetDelta = offset - this.baseOffset;
    const last = this.runs.at(-1);

    if (last !== undefined && batch === this.lastBatch && last.offsetDelta + last.count === offsetDelta) {
      last.count += 1;
    } else {
      this.runs.push({ offsetDelta, count: 1, appendTimeMs: batch.appendTimeMs });
    }

    if (isTombstone) {
      summary.firstTombstoneOffset = summary.tombstoneEndOffset === 0 ? offset : summary.firstTombstoneOffset;
      summary.tombstoneEndOffset = offset + 1;
    }

    summary.firstOffset = summary.recordCount === 0 ? offset : summary.firstOffset;
    summary.recordCount += 1;
    summary.recordBytes += record.length;
    this.copy(record);
    this.term = batch.term;
    this.lastBatch = batch;
  }

  async flush(): Promise<void> {
    for (const { plain, annex, header, term } of this.sealed.splice(0)) {
      const { bytes: payload, encoding } = await this.unpacker.pack(plain, 'zstd');

      await this.writer.add([
        { kind: 'archived', flush: true, term, payload, encoding, records: header, annex },
      ]);
    }
  }

  async finish(endOffset: number, purgedOffset: number): Promise<void> {
    const { summary } = this;

    summary.firstOffset = summary.recordCount === 0 ? endOffset : summary.firstOffset;
    this.sealBefore(endOffset);
    await this.flush();

    const { recordCount, recordBytes, firstOffset, firstTombstoneOffset, tombstoneEndOffset } = summary;
    const payload = packNumbers([
      recordCount,
      recordBytes,
      firstOffset,
      firstTombstoneOffset,
      tombstoneEndOffset,
      purgedOffset,
    ]);

    await this.writer.add([{ kind: 'command', flush: true, term: this.term, payload }]);
  }

  private copy(record: Uint8Array): void {
    const end = this.filled + fieldLength(record.length);

    if (end > this.plain.length) {
      this.plain = Buffer.concat([this.plain], Math.max(end, 2 * this.plain.length));
    }

    this.plain.set(record, writeFieldStart(this.plain, this.filled, BATCH_RECORD, record.length));
    this.filled = end;
  }

  private sealBefore(endOffset: number): void {
    while (this.baseOffset < endOffset) {
      const { runs, baseOffset, term } = this;
      const plain = Buffer.from(this.plain.subarray(0, this.filled));
      const header = {
        baseOffset,
        recordCount: Math.min(endOffset - baseOffset, MAX_GAP_OFFSETS),
        appendTimeMs: this.latestMs,
        producerId: 0n,
        producerEpoch: 0,
        firstSequence: this.summary.recordCount - runs.reduce((total, { count }) => total + count, 0),
      };

      this.sealed.push({ plain, annex: encodeRuns(runs), header, term });
      this.baseOffset += header.recordCount;
      this.runs = [];
      this.filled = 0;
    }
  }
}

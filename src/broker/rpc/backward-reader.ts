// Goes through one partition from a place towards its start. A log reads only forwards, so it takes stretches, and
// keeps of each only what a listing needs.

import { create, fromBinary } from '@bufbuild/protobuf';
import { KIB, SECOND_MS } from '../../base/units.js';
import { type ListedMessage, ListedMessageSchema } from '../../gen/towpath/v1/browse_pb.js';
import { RecordSchema } from '../../gen/towpath/v1/record_pb.js';
import { hasRecords, type StoredBatch } from '../../partition/page.js';
import { bytesOfBatches, countRecords, splitBatch, weightOfBatches } from '../../record/select.js';
import type { Target } from '../target.js';
import type { Cursor } from '../read/cursor.js';
import type { ReadPath } from '../read/read-path.js';

/** Keeps a full page under 4 MiB. */
const MAX_RECORD_BYTES = 8 * KIB - 128;
const MAX_KEY_BYTES = KIB;
const MAX_STRETCH_RECORDS = 20_000;

export interface MessageSummary {
  readonly offset: number;
  readonly appendTimeMs: number;

  /** About what it adds to a page. */
  readonly listedBytes: number;

  /** Makes the message, if it is one that was asked for. */
  readonly describe: (() => ListedMessage) | undefined;
}

export interface ReadingPlan {
  readonly matches: (record: Uint8Array) => boolean;
  readonly firstRecords: number;

  /** Of a stretch, unless one record is larger. */
  readonly maxBytes: number;
}

function summaryOf(
  batch: StoredBatch,
  encoded: Uint8Array,
  offset: number,
  isWanted: boolean,
): MessageSummary {
  const { idPrefix, partition, appendTimeMs } = batch;
  const place = {
    id: idPrefix + offset,
    partition,
    offset: BigInt(offset),
    appendTimeMs: BigInt(appendTimeMs),
  };
  const summary = { offset, appendTimeMs };

  if (!isWanted) {
    return { ...summary, listedBytes: 0, describe: undefined };
  }

  const content = encoded.length > MAX_RECORD_BYTES ? shortened(encoded) : Buffer.from(encoded);

  return {
    ...summary,
    listedBytes: Math.min(encoded.length, MAX_RECORD_BYTES),
    describe: describer(place, content),
  };
}

/** Its own function, so that what it returns keeps no batch alive. */
function describer(
  place: Pick<ListedMessage, 'id' | 'partition' | 'offset' | 'appendTimeMs'>,
  content: Buffer | ReturnType<typeof shortened>,
): () => ListedMessage {
  return () => {
    if (!Buffer.isBuffer(content)) {
      return create(ListedMessageSchema, { ...place, ...content });
    }

    const record = fromBinary(RecordSchema, content, { readUnknownFields: false });

    return create(ListedMessageSchema, { ...place, record, valueBytes: record.value?.length });
  };
}

function shortened(encoded: Uint8Array): Pick<ListedMessage, 'record' | 'valueBytes' | 'truncated'> {
  const { key, value, timestampMs, onlyFor } = fromBinary(RecordSchema, encoded, {
    readUnknownFields: false,
  });
  const record = create(RecordSchema, {
    key: key && Buffer.from(key.subarray(0, MAX_KEY_BYTES)),
    value: value && Buffer.from(value.subarray(0, MAX_RECORD_BYTES - MAX_KEY_BYTES)),
    timestampMs,
    onlyFor,
  });

  return { record, valueBytes: value?.length ?? 0, truncated: true };
}

export class BackwardReader {
  bytesRead = 0;

  /** The newest last. */
  private summaries: MessageSummary[] = [];
  private stretchOffsets: number;

  constructor(
    private readonly reads: ReadPath,
    readonly target: Target,
    private readonly plan: ReadingPlan,
    private startOffset: number,

    /** Everything from here on has been taken. */
    public endOffset: number,
  ) {
    this.stretchOffsets = plan.firstRecords;
  }

  get next(): MessageSummary | undefined {
    return this.summaries.at(-1);
  }

  get isDone(): boolean {
    return this.endOffset <= this.startOffset;
  }

  take(): void {
    this.endOffset = this.summaries.pop()?.offset ?? this.endOffset;
  }

  /** Afterwards there is a next one, unless it is done. */
  async fill(signal: AbortSignal): Promise<void> {
    while (this.next === undefined && !this.isDone) {
      const wanted = Math.max(this.endOffset - this.stretchOffsets, this.startOffset);
      const cursor = await this.reads.open(this.target, { at: 'offsetOrStart', offset: wanted }, signal);
      const first = cursor.offset;

      cursor.stopOffset = this.endOffset = Math.min(this.endOffset, cursor.endOffset);

      const batches = await this.readStretch(cursor);

      // Retention may have moved on.
      this.startOffset = first > wanted ? first : this.startOffset;
      this.bytesRead += bytesOfBatches(batches);

      // A stretch that did not fit lacks its newest records, which come first. A shorter one is tried.
      if (cursor.isDone) {
        this.keep(batches, first);
      } else {
        this.stretchOffsets = Math.max(
          Math.min(cursor.offset - first, Math.floor(this.stretchOffsets / 2)),
          1,
        );
      }
    }
  }

  /** Gaps take no room here, though aborted records fill a page. */
  private async readStretch(cursor: Cursor): Promise<StoredBatch[]> {
    const limits = { maxBytes: this.plan.maxBytes, maxRecords: MAX_STRETCH_RECORDS, maxWaitMs: SECOND_MS };
    const kept: StoredBatch[] = [];

    while (!cursor.isDone && limits.maxBytes > 0 && limits.maxRecords > 0) {
      const { batches } = await cursor.pullRecords(limits);
      const full = batches.filter(hasRecords);

      full.forEach((batch) => kept.push(batch));

      if (full.length === batches.length) {
        break;
      }

      limits.maxBytes -= weightOfBatches(full);
      limits.maxRecords -= full.reduce((total, { batch }) => total + countRecords(batch), 0);
    }

    return kept;
  }

  /** The next stretch may span the more offsets, the fewer of this one's had a record. */
  private keep(batches: readonly StoredBatch[], firstOffset: number): void {
    this.summaries = batches.flatMap((batch) => this.summariesOf(batch));

    const offsetsPerRecord = Math.max((this.endOffset - firstOffset) / Math.max(this.summaries.length, 1), 1);
    const growth = 4 * weightOfBatches(batches) < this.plan.maxBytes ? 4 : 1;

    this.stretchOffsets = Math.min(
      growth * this.stretchOffsets,
      Math.floor(MAX_STRETCH_RECORDS * offsetsPerRecord),
    );

    if (this.summaries.length === 0) {
      this.endOffset = Math.min(this.endOffset, firstOffset);
    }
  }

  private summariesOf(batch: StoredBatch): MessageSummary[] {
    return splitBatch(batch.batch).map((record, position) =>
      summaryOf(batch, record, batch.baseOffset + position, this.plan.matches(record)),
    );
  }
}

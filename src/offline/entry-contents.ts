// What an entry holds behind its checksum, in a log or in an attachment.

import { fromBinary } from '@bufbuild/protobuf';
import { type Annex, AnnexSchema } from '../gen/towpath/internal/v1/partition_pb.js';
import { type Row, RowsSchema } from '../gen/towpath/internal/v1/table_pb.js';
import { runsOf } from '../partition/compaction/archive.js';
import { dueMsOf, isScheduleRow, scheduledIdOf } from '../partition/table/rows.js';
import { loadCodec } from '../record/compression.js';
import type { Run } from '../record/runs.js';
import { joinRecords, scanBatch } from '../record/scan.js';
import { compressionOfBatch, scanEncoded, unpack } from '../record/unpack.js';
import type { AttachmentKind } from '../storage/checkpoint.js';
import type { Entry } from '../storage/entry.js';

export type EntrySource = 'log' | AttachmentKind;

export interface Contents {
  /** Plain. Empty for a gap, a marker, and whatever takes no offset. */
  readonly batch: Uint8Array;

  /** Of the records that are present, which may be fewer than the entry's offsets. */
  readonly recordCount: number;

  /** Where those records lie. */
  readonly runs: readonly Run[];

  /** Changes to the partition's table. */
  readonly rows: readonly Row[];

  /** Set on the first entry of a transaction. */
  readonly transactionalId: string | undefined;
}

export interface ScheduleChange {
  readonly id: string;
  readonly dueMs: number;

  /** Encoded. Absent if the message is taken off the schedule, as it is due or cancelled. */
  readonly record: Uint8Array | undefined;
}

const NOTHING: Contents = {
  batch: new Uint8Array(),
  recordCount: 0,
  runs: [],
  rows: [],
  transactionalId: undefined,
};

function annexOf({ kind, annex }: Entry): Annex | undefined {
  return kind === 'records' && annex ? fromBinary(AnnexSchema, annex) : undefined;
}

function readRows(bytes: Uint8Array): Row[] {
  const { rows } = fromBinary(RowsSchema, bytes);

  for (const { key, value } of rows) {
    if (value !== undefined && isScheduleRow(key)) {
      scanBatch(joinRecords([value]));
    }
  }

  return rows;
}

function placeRecords(entry: Entry): Run[] {
  const { recordCount: count = 0, appendTimeMs = 0 } = entry.records ?? {};

  if (entry.kind !== 'archived') {
    return entry.payload.length === 0 ? [] : [{ offsetDelta: 0, count, appendTimeMs }];
  }

  const runs = runsOf(entry);

  if (runs.some((run) => run.offsetDelta + run.count > count)) {
    throw new Error('it places records beyond its offsets');
  }

  return runs;
}

/** Throws at a fault, which only a bug or a hand could have made. */
export async function contentsOf(entry: Entry, source: EntrySource): Promise<Contents> {
  const { records, payload: bytes, encoding } = entry;

  if (records === undefined) {
    return source === 'table' ? { ...NOTHING, rows: readRows(bytes) } : NOTHING;
  }

  const stored = { bytes, encoding };
  const codec = await loadCodec(compressionOfBatch(stored));
  const recordCount = bytes.length === 0 ? 0 : scanEncoded(stored, codec).recordCount;
  const runs = placeRecords(entry);
  const annex = annexOf(entry);

  if (recordCount !== runs.reduce((total, { count }) => total + count, 0)) {
    throw new Error('it holds another number of records than its header says');
  }

  return {
    batch: recordCount === 0 ? NOTHING.batch : unpack(stored, codec),
    recordCount,
    runs,
    rows: annex ? readRows(annex.rows) : [],
    transactionalId: annex?.opening?.transactionalId,
  };
}

export function scheduleChangesIn({ rows }: Contents, partition: number): ScheduleChange[] {
  return rows
    .filter(({ key }) => isScheduleRow(key))
    .map(({ key, value }) => ({ id: scheduledIdOf(partition, key), dueMs: dueMsOf(key), record: value }));
}

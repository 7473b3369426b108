// A page of one partition's scheduled messages, for a listing.

import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { KIB, MIB } from '../../base/units.js';
import type { ScratchRow } from '../../env/scratch.js';
import {
  type PageScheduleResponse,
  PageScheduleResponseSchema,
  type ScheduledRow,
  ScheduledRowSchema,
} from '../../gen/towpath/internal/v1/table_pb.js';
import { RecordSchema } from '../../gen/towpath/v1/record_pb.js';
import type { Replica } from '../replica.js';
import { SCHEDULE_ROWS } from './rows.js';

const MAX_WHOLE_BYTES = 8 * KIB;
const MAX_READ_BYTES = MIB;

/** It has every message that was acknowledged before the call. */
export async function pageSchedule(
  replica: Pick<Replica, 'group' | 'reader' | 'table' | 'tableSummary'>,
  { after, limit }: { readonly after: Uint8Array; readonly limit: number },
  signal: AbortSignal,
): Promise<PageScheduleResponse> {
  if ((await replica.reader.seek({ at: 'end' }, signal)).isStale) {
    throw replica.group.notLeading();
  }

  const { lastIndex, scheduledCount } = replica.tableSummary;
  const read = (from: Uint8Array, maxRows: number): Promise<ScratchRow[]> =>
    replica.table.range({ ...SCHEDULE_ROWS, after: from, maxRows, maxBytes: MAX_READ_BYTES }, lastIndex);
  const rows = await read(after.length === 0 ? SCHEDULE_ROWS.after : after, limit);
  const last = rows.at(-1);

  return create(PageScheduleResponseSchema, {
    rows: rows.map(shorten),
    total: BigInt(scheduledCount),
    hasMore: last !== undefined && (await read(last.key, 1)).length > 0,
  });
}

function shorten({ key, value: bytes }: ScratchRow): ScheduledRow {
  const whole = fromBinary(RecordSchema, bytes);
  const truncated = bytes.length > MAX_WHOLE_BYTES;
  const start = {
    key: whole.key?.subarray(0, KIB),
    value: whole.value?.subarray(0, MAX_WHOLE_BYTES - KIB),
    headers: [],
    tags: [],
  };
  const record = truncated ? toBinary(RecordSchema, { ...whole, ...start }) : bytes;

  return create(ScheduledRowSchema, { key, record, valueBytes: whole.value?.length ?? 0, truncated });
}

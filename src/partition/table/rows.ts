// The keys of a partition's table.
//
//   an idempotency key    = 'k', 16 bytes of its SHA-256
//   a scheduled message   = 's', u48 due time, u48 index, u24 place, 6 bytes of its leader's nonce
//
// Numbers are big-endian, so messages are in the order in which they are due, and then in that in which they came.
// The first holds a `KeyRow`, and the second an encoded record.

import { createHash } from 'node:crypto';
import { create, fromBinary, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { asBuffer } from '../../base/bytes.js';
import type { RowChange } from '../../env/scratch.js';
import { type KeyRow, KeyRowSchema } from '../../gen/towpath/internal/v1/table_pb.js';
import { BackwardWriter, MAX_FIELD_BYTES } from '../../record/backward-writer.js';
import { OrderedReader } from '../../record/ordered-reader.js';

const KEY_TAG = 'k'.charCodeAt(0);
const SCHEDULE_TAG = 's'.charCodeAt(0);
const SCHEDULE_KEY_BYTES = 22;
const SCHEDULED_ID = /^s(\d{1,4})-([\w-]{28})$/;

// The field numbers of table.proto.
const ROWS = { rows: 1, throughIndex: 2, throughTerm: 3 };
const ROW = { key: 1, value: 2 };
const FRAMING_BYTES = 3 * MAX_FIELD_BYTES;

export const KEY_ROWS = { after: Buffer.of(KEY_TAG), before: Buffer.of(KEY_TAG + 1) };
export const SCHEDULE_ROWS = { after: Buffer.of(SCHEDULE_TAG), before: Buffer.of(SCHEDULE_TAG + 1) };
export const ALL_ROWS = { after: KEY_ROWS.after, before: SCHEDULE_ROWS.before };

export function rowOfKey(idempotencyKey: Uint8Array): Buffer {
  return Buffer.concat([KEY_ROWS.after, createHash('sha256').update(idempotencyKey).digest()], 17);
}

export function isScheduleRow(key: Uint8Array): boolean {
  return key[0] === SCHEDULE_TAG;
}

/** Lies before the rows that are due at this time, and after those that are due earlier. */
export function scheduleBoundAt(dueMs: number): Buffer {
  const bound = Buffer.alloc(7, SCHEDULE_TAG);

  bound.writeUIntBE(dueMs, 1, 6);

  return bound;
}

export function rowOfScheduled(dueMs: number, index: number, place: number, nonce: string): Buffer {
  const key = Buffer.concat([scheduleBoundAt(dueMs)], SCHEDULE_KEY_BYTES);

  key.write(nonce, key.writeUIntBE(place, key.writeUIntBE(index, 7, 6), 3), 'hex');

  return key;
}

export function dueMsOf(key: Uint8Array): number {
  return asBuffer(key).readUIntBE(1, 6);
}

/** Of the entry before the one that scheduled the message. For a restored one, that is in another cluster's log. */
export function indexOfScheduled(key: Uint8Array): number {
  return asBuffer(key).readUIntBE(7, 6);
}

export function isWellFormed(key: Uint8Array): boolean {
  return isScheduleRow(key) ? key.length === SCHEDULE_KEY_BYTES : key[0] === KEY_TAG && key.length === 17;
}

export function scheduledIdOf(partition: number, key: Uint8Array): string {
  return `s${partition}-${asBuffer(key).toString('base64url', 1)}`;
}

export function parseScheduledId(id: string): { partition: number; key: Buffer } | undefined {
  const [, partition, rest] = SCHEDULED_ID.exec(id) ?? [];

  return rest === undefined
    ? undefined
    : {
        partition: Number(partition),
        key: Buffer.concat([SCHEDULE_ROWS.after, Buffer.from(rest, 'base64url')]),
      };
}

export function encodeKeyRow(row: MessageInitShape<typeof KeyRowSchema>): Uint8Array {
  return toBinary(KeyRowSchema, create(KeyRowSchema, row));
}

/** Nothing if there is none, or it has expired. */
export function liveKeyRow(value: Uint8Array | undefined, nowMs: number): KeyRow | undefined {
  const row = value && fromBinary(KeyRowSchema, value);

  return row && row.expireTimeMs > nowMs ? row : undefined;
}

/** As `Rows`. It is by hand for the reason in `diverted-codec.ts`. */
export function encodeRows(
  rows: readonly RowChange[],
  through?: { index: number; term: number },
): Uint8Array {
  const writer = new BackwardWriter(
    rows.reduce(
      (total, { key, value }) => total + FRAMING_BYTES + key.length + (value?.length ?? 0),
      FRAMING_BYTES,
    ),
  );

  if (through !== undefined) {
    writer.int64(ROWS.throughTerm, BigInt(through.term));
    writer.int64(ROWS.throughIndex, BigInt(through.index));
  }

  for (const { key, value } of rows.toReversed()) {
    const end = writer.position;

    if (value !== undefined) {
      writer.bytes(ROW.value, value);
    }

    writer.bytes(ROW.key, key);
    writer.enclose(ROWS.rows, end);
  }

  return writer.finish();
}

/** For the rows of an entry's annex. Their keys and values are views of it. */
export function decodeRows(bytes: Uint8Array): RowChange[] {
  const readRow = (reader: OrderedReader): RowChange => ({
    key: present(reader.content(ROW.key), 'a row has a key'),
    value: reader.content(ROW.value),
  });

  return present(
    OrderedReader.whole(asBuffer(bytes), (reader) => reader.messages(ROWS.rows, readRow)),
    "an entry's rows are as `encodeRows` writes them",
  );
}

// A dead letter as it is stored: a record of the subscription's dead-letter topic, whose value holds the whole
// original and its story.

import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { crc32 } from 'node:zlib';
import { present } from '../../base/assert.js';
import type { RangeSet } from '../../base/range-set.js';
import {
  type RawDeadLetter,
  RawDeadLetterSchema,
  type RawDeliveredBatch,
  RawDeliveredBatchSchema,
} from '../../gen/towpath/internal/v1/raw_pb.js';
import { RecordSchema } from '../../gen/towpath/v1/record_pb.js';
import { joinRecords, keyOf } from '../../record/scan.js';
import { splitBatch } from '../../record/select.js';
import type { RecordSlice } from '../../partition/record-slice.js';

/** A letter's own key only keeps the order of a redrive, so a long one is cut and its checksum added. */
const MAX_KEY_BYTES = 256;

export type Origin = Pick<RawDeadLetter, 'id' | 'topic' | 'partition' | 'offset' | 'appendTimeMs' | 'record'>;

/** Where a record came from, given a batch that holds only that record. */
export function originOf(batch: RawDeliveredBatch, record: Uint8Array): Origin {
  const { idPrefix, topic, partition, baseOffset: offset, appendTimeMs } = batch;

  return { id: idPrefix + offset, topic, partition, offset, appendTimeMs, record };
}

export function sealLetter(
  origin: Origin,
  story: Pick<RawDeadLetter, 'attempts' | 'lastError' | 'deadTimeMs'>,
): Uint8Array {
  const value = toBinary(RawDeadLetterSchema, create(RawDeadLetterSchema, { ...origin, ...story }));
  const whole = keyOf(origin.record);
  const key =
    whole === undefined || whole.length <= MAX_KEY_BYTES
      ? whole
      : Buffer.concat([whole.subarray(0, MAX_KEY_BYTES), Buffer.from(String(crc32(whole)))]);

  return toBinary(RecordSchema, create(RecordSchema, { key, value }));
}

export function openLetter(sealed: Uint8Array): RawDeadLetter {
  return fromBinary(
    RawDeadLetterSchema,
    present(fromBinary(RecordSchema, sealed).value, 'a letter has a value'),
  );
}

/** A letter's record, where it first was. */
export function originalBatchOf({
  id,
  topic,
  partition,
  offset,
  appendTimeMs,
  record,
}: Origin): RawDeliveredBatch {
  return create(RawDeliveredBatchSchema, {
    topic,
    partition,
    baseOffset: offset,
    appendTimeMs,
    idPrefix: id.slice(0, -String(offset).length),
    batch: joinRecords([record]),
  });
}

/** Redriven letters as a member sees them. */
export function unwrapLetters(batches: readonly RawDeliveredBatch[]): RawDeliveredBatch[] {
  return batches.flatMap(({ batch }) =>
    splitBatch(batch).map((sealed) => originalBatchOf(openLetter(sealed))),
  );
}

/** The chosen letters that the grants block, each with the reason. */
export function blockedLetters(
  slice: RecordSlice,
  chosen: RangeSet,
  whyBlocked: (topic: string, record: Uint8Array) => string | undefined,
): { offset: number; reason: string }[] {
  const blocked: { offset: number; reason: string }[] = [];

  slice.every((sealed, offset) => {
    const letter = chosen.has(offset) ? openLetter(sealed) : undefined;
    const reason = letter && whyBlocked(letter.topic, letter.record);

    if (reason !== undefined) {
      blocked.push({ offset, reason });
    }

    return true;
  });

  return blocked;
}

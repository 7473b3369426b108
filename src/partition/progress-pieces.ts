// One subscription's progress, as pieces of a partition's snapshot. Each piece is a step, and the last has the marks.
// Retries are coded by hand, since a partition may have millions and the library takes 10 µs for each.

import { create, toBinary } from '@bufbuild/protobuf';
import {
  PartitionSnapshotSchema,
  ProgressChangeSchema,
  StoredRetrySchema,
} from '../gen/towpath/internal/v1/partition_pb.js';
import { BackwardWriter, MAX_FIELD_BYTES } from '../record/backward-writer.js';
import { Progress, type Retry } from './progress.js';

const RETRIES_PER_PIECE = 1000;

const SNAPSHOT = PartitionSnapshotSchema.field;
const CHANGE = ProgressChangeSchema.field;
const RETRY = StoredRetrySchema.field;

const RETRY_FRAMING_BYTES = 7 * MAX_FIELD_BYTES;
const MAX_BYTES_PER_CHARACTER = 3;

export function* encodeProgress(subscriptionId: number, progress: Progress): Iterable<Uint8Array> {
  const retries = [...progress.retries];
  const rest = Object.assign(new Progress(), { settled: progress.settled, marks: progress.marks });
  const subscriptions = [rest.toChange(subscriptionId)];

  for (let start = 0; start < retries.length; start += RETRIES_PER_PIECE) {
    yield encodeRetries(subscriptionId, retries.slice(start, start + RETRIES_PER_PIECE));
  }

  yield toBinary(PartitionSnapshotSchema, create(PartitionSnapshotSchema, { subscriptions }));
}

function encodeRetries(subscriptionId: number, retries: readonly [number, Retry][]): Uint8Array {
  const maxBytes = retries.reduce(
    (total, [, { error }]) => total + RETRY_FRAMING_BYTES + error.length * MAX_BYTES_PER_CHARACTER,
    2 * MAX_FIELD_BYTES,
  );
  const writer = new BackwardWriter(maxBytes);

  for (const [offset, { attempts, dueTimeMs, error, delayMs, isExclusive }] of retries.toReversed()) {
    const end = writer.position;

    if (isExclusive) {
      writer.uint32(RETRY.isExclusive.number, 1);
    }

    if (error !== '') {
      writer.text(RETRY.error.number, error);
    }

    writer.uint32(RETRY.delayMs.number, delayMs);
    writer.int64(RETRY.dueTimeMs.number, BigInt(dueTimeMs));
    writer.uint32(RETRY.attempts.number, attempts);
    writer.int64(RETRY.offset.number, BigInt(offset));
    writer.enclose(CHANGE.retries.number, end);
  }

  writer.uint32(CHANGE.subscriptionId.number, subscriptionId);
  writer.enclose(SNAPSHOT.subscriptions.number, maxBytes);

  // A copy lets go of the room that was not needed.
  return Buffer.from(writer.finish());
}

// One subscription's progress, as pieces of a partition's snapshot. Each piece is a step, and the last has the marks.
// Retries are coded by hand, since a partition may have millions and the library takes 10 µs for each.

import { create, toBinary } from '@bufbuild/protobuf';
import { PartitionSnapshotSchema } from '../gen/towpath/internal/v1/partition_pb.js';
import { BackwardWriter, MAX_FIELD_BYTES } from '../record/backward-writer.js';
import { Progress, type Retry } from './progress.js';

const RETRIES_PER_PIECE = 1000;

const SNAPSHOT = { subscriptions: 4 };
const CHANGE = { subscriptionId: 1, retries: 4 };
const RETRY = { offset: 1, attempts: 2, dueTimeMs: 3, error: 4, delayMs: 5, isPrimeSuspect: 6 };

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

  for (const [offset, { attempts, dueTimeMs, error, delayMs, isPrimeSuspect }] of retries.toReversed()) {
    const end = writer.position;

    if (isPrimeSuspect) {
      writer.uint32(RETRY.isPrimeSuspect, 1);
    }

    if (error !== '') {
      writer.text(RETRY.error, error);
    }

    writer.uint32(RETRY.delayMs, delayMs);
    writer.int64(RETRY.dueTimeMs, BigInt(dueTimeMs));
    writer.uint32(RETRY.attempts, attempts);
    writer.int64(RETRY.offset, BigInt(offset));
    writer.enclose(CHANGE.retries, end);
  }

  writer.uint32(CHANGE.subscriptionId, subscriptionId);
  writer.enclose(SNAPSHOT.subscriptions, maxBytes);

  // A copy lets go of the room that was not needed.
  return Buffer.from(writer.finish());
}

// The responses that carry delivered batches, encoded by hand. The library would copy every batch once for each level
// of nesting, and its reflection costs more than reading a small batch does. It encodes only the fields beside them.

import { type DescMessage, type MessageShape, toBinary } from '@bufbuild/protobuf';
import {
  type RawDeliveredBatch,
  RawDeliverySchema,
  type RawFetchResponse,
  RawFetchResponseSchema,
  type RawReadResponse,
  RawReadResponseSchema,
  type RawSubscribeResponse,
  RawSubscribeResponseSchema,
} from '../gen/towpath/internal/v1/raw_pb.js';
import { BackwardWriter, MAX_FIELD_BYTES } from '../record/backward-writer.js';

// The field numbers of broker.proto.
const BATCH = {
  topic: 1,
  partition: 2,
  baseOffset: 3,
  appendTimeMs: 4,
  batch: 5,
  offsets: 6,
  idPrefix: 7,
  term: 8,
};
const BATCHES_OF = { read: 1, fetch: 1, delivery: 2 };
const DELIVERY_OF_SUBSCRIBE = 2;

/** Enough for a batch's eight fields and the one that holds it. */
const FRAMING_BYTES = 9 * MAX_FIELD_BYTES;
const MAX_BYTES_PER_CHARACTER = 3;
const NO_BYTES = new Uint8Array(0);

export function encodeReadResponse(message: RawReadResponse): Buffer {
  const { opened, stale, passed, deletedTopicIds, deletionCount } = message;
  const hasMore = stale || opened.length + passed.length + deletedTopicIds.length + deletionCount > 0;
  const rest = hasMore ? besideBatches(RawReadResponseSchema, message) : NO_BYTES;

  return write(rest, BATCHES_OF.read, message.batches).finish();
}

export function encodeFetchResponse(message: RawFetchResponse): Buffer {
  return write(besideBatches(RawFetchResponseSchema, message), BATCHES_OF.fetch, message.batches).finish();
}

export function encodeSubscribeResponse(message: RawSubscribeResponse): Uint8Array {
  if (message.event.case !== 'delivery') {
    return toBinary(RawSubscribeResponseSchema, message);
  }

  const delivery = message.event.value;
  const writer = write(besideBatches(RawDeliverySchema, delivery), BATCHES_OF.delivery, delivery.batches);

  writer.enclose(DELIVERY_OF_SUBSCRIBE, writer.position + writer.finish().length);

  return writer.finish();
}

function besideBatches<Schema extends DescMessage>(
  schema: Schema,
  message: MessageShape<Schema>,
): Uint8Array {
  return toBinary(schema, { ...message, batches: [] });
}

/** It leaves room to enclose the whole in one more field. */
function write(rest: Uint8Array, field: number, batches: readonly RawDeliveredBatch[]): BackwardWriter {
  let maxBytes = rest.length + MAX_FIELD_BYTES;

  for (const { topic, idPrefix, batch, offsets } of batches) {
    maxBytes += FRAMING_BYTES + batch.length + offsets.length * MAX_FIELD_BYTES;
    maxBytes += (topic.length + idPrefix.length) * MAX_BYTES_PER_CHARACTER;
  }

  const writer = new BackwardWriter(maxBytes);

  for (const batch of batches.toReversed()) {
    const end = writer.position;

    writeBatch(writer, batch);
    writer.enclose(field, end);
  }

  writer.encoded(rest);

  return writer;
}

/** Numbers and texts are left out at their defaults, as the library does. */
function writeBatch(writer: BackwardWriter, batch: RawDeliveredBatch): void {
  if (batch.term !== 0n) {
    writer.int64(BATCH.term, batch.term);
  }

  if (batch.idPrefix !== '') {
    writer.text(BATCH.idPrefix, batch.idPrefix);
  }

  if (batch.offsets.length > 0) {
    writer.packed(BATCH.offsets, batch.offsets);
  }

  writer.bytes(BATCH.batch, batch.batch);

  if (batch.appendTimeMs !== 0n) {
    writer.int64(BATCH.appendTimeMs, batch.appendTimeMs);
  }

  if (batch.baseOffset !== 0n) {
    writer.int64(BATCH.baseOffset, batch.baseOffset);
  }

  if (batch.partition !== 0) {
    writer.uint32(BATCH.partition, batch.partition);
  }

  if (batch.topic !== '') {
    writer.text(BATCH.topic, batch.topic);
  }
}

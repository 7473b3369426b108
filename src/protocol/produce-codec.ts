// The Produce stream's messages, coded by hand. For a small write the library's reflection would take a seventh of
// all the CPU. Only the usual forms are handled here: a function returns nothing for the rest, such as a failed
// result, an unknown field or bad bytes, and the library then decides what they mean.

import { asBuffer } from '../base/bytes.js';
import type { RawProduceBatch, RawProduceRequest } from '../gen/towpath/internal/v1/raw_pb.js';
import type {
  AppendedBatch,
  ProduceResponse,
  ProduceResult,
  ProducerSequence,
} from '../gen/towpath/v1/broker_pb.js';
import { BackwardWriter, MAX_FIELD_BYTES } from '../record/backward-writer.js';
import { maxDivertedBytes, readDiverted, writeDiverted } from '../record/diverted-codec.js';
import { OrderedReader } from '../record/ordered-reader.js';

// The field numbers of broker.proto.
const REQUEST = { requestId: 1, acks: 2, batches: 3 };
const BATCH = { topic: 1, partition: 2, batch: 3, sequence: 4, partitionCount: 5 };
const SEQUENCE = { producerId: 1, epoch: 2, firstSequence: 3, retryAgeMs: 4 };
const RESPONSE = { requestId: 1, results: 2, throttleMs: 3 };
const RESULT = { appended: 1, leader: 3, partitionCount: 4 };
const APPENDED = { baseOffset: 1, appendTimeMs: 2, durability: 3, idPrefix: 4 };
const DURABILITY = { holders: 1, flushed: 2 };

/** Enough for the fields of any one of these messages, with all that it nests. */
const FRAMING_BYTES = 10 * MAX_FIELD_BYTES;
const MAX_BYTES_PER_CHARACTER = 3;

export function encodeProduceRequest({ requestId, acks, batches }: RawProduceRequest): Buffer | undefined {
  let maxBytes = FRAMING_BYTES;

  for (const { topic, batch, compressed, transaction } of batches) {
    if (compressed !== undefined || transaction !== undefined) {
      return undefined;
    }

    maxBytes += FRAMING_BYTES + topic.length * MAX_BYTES_PER_CHARACTER + batch.length;
  }

  const writer = new BackwardWriter(maxBytes);

  for (const { topic, partition, batch, sequence, partitionCount } of batches.toReversed()) {
    const end = writer.position;

    if (partitionCount !== 0) {
      writer.uint32(BATCH.partitionCount, partitionCount);
    }

    if (sequence !== undefined) {
      writeSequence(writer, sequence);
    }

    writer.bytes(BATCH.batch, batch);
    writer.uint32(BATCH.partition, partition);
    writer.text(BATCH.topic, topic);
    writer.enclose(REQUEST.batches, end);
  }

  if (acks !== undefined) {
    writer.uint32(REQUEST.acks, acks < 0 ? -2 * acks - 1 : 2 * acks);
  }

  writer.int64(REQUEST.requestId, requestId);

  return writer.finish();
}

function writeSequence(writer: BackwardWriter, sequence: ProducerSequence): void {
  const end = writer.position;

  if (sequence.retryAgeMs !== undefined) {
    writer.uint32(SEQUENCE.retryAgeMs, sequence.retryAgeMs);
  }

  writer.int64(SEQUENCE.firstSequence, sequence.firstSequence);
  writer.uint32(SEQUENCE.epoch, sequence.epoch);
  writer.fixed64(SEQUENCE.producerId, sequence.producerId);
  writer.enclose(BATCH.sequence, end);
}

export function encodeProduceResponse({
  requestId,
  results,
  throttleMs,
}: ProduceResponse): Buffer | undefined {
  let maxBytes = FRAMING_BYTES;

  for (const { result } of results) {
    if (result.case !== 'appended') {
      return undefined;
    }

    maxBytes += FRAMING_BYTES + result.value.idPrefix.length * MAX_BYTES_PER_CHARACTER;
    maxBytes += maxDivertedBytes(result.value.diverted);
  }

  const writer = new BackwardWriter(maxBytes);

  if (throttleMs !== 0) {
    writer.uint32(RESPONSE.throttleMs, throttleMs);
  }

  for (const { result, leader, partitionCount } of results.toReversed()) {
    const end = writer.position;

    writer.uint32(RESULT.partitionCount, partitionCount);

    if (leader !== undefined) {
      writer.uint32(RESULT.leader, leader);
    }

    writeAppended(writer, result.value as AppendedBatch);
    writer.enclose(RESPONSE.results, end);
  }

  writer.int64(RESPONSE.requestId, requestId);

  return writer.finish();
}

function writeAppended(writer: BackwardWriter, appended: AppendedBatch): void {
  const end = writer.position;

  writeDiverted(writer, appended.diverted);
  writer.text(APPENDED.idPrefix, appended.idPrefix);

  if (appended.durability !== undefined) {
    const durabilityEnd = writer.position;

    writer.uint32(DURABILITY.flushed, Number(appended.durability.flushed));
    writer.uint32(DURABILITY.holders, appended.durability.holders);
    writer.enclose(APPENDED.durability, durabilityEnd);
  }

  writer.int64(APPENDED.appendTimeMs, appended.appendTimeMs);
  writer.int64(APPENDED.baseOffset, appended.baseOffset);
  writer.enclose(RESULT.appended, end);
}

export function decodeProduceRequest(bytes: Uint8Array): RawProduceRequest | undefined {
  return OrderedReader.whole(asBuffer(bytes), readRequest);
}

function readRequest(reader: OrderedReader): RawProduceRequest {
  const requestId = reader.uint64(REQUEST.requestId) ?? 0n;
  const zigzag = reader.uint32(REQUEST.acks);

  return {
    $typeName: 'towpath.internal.v1.RawProduceRequest',
    requestId,
    acks: zigzag && (zigzag % 2 === 0 ? zigzag / 2 : -(zigzag + 1) / 2),
    batches: reader.messages(REQUEST.batches, readBatch),
  };
}

function readBatch(reader: OrderedReader): RawProduceBatch {
  return {
    $typeName: 'towpath.internal.v1.RawProduceBatch',
    topic: reader.ascii(BATCH.topic) ?? '',
    partition: reader.uint32(BATCH.partition) ?? 0,
    batch: reader.content(BATCH.batch) ?? new Uint8Array(),
    sequence: reader.message(BATCH.sequence, readSequence),
    partitionCount: reader.uint32(BATCH.partitionCount) ?? 0,
  };
}

function readSequence(reader: OrderedReader): ProducerSequence {
  return {
    $typeName: 'towpath.v1.ProducerSequence',
    producerId: reader.fixed64(SEQUENCE.producerId) ?? 0n,
    epoch: reader.uint32(SEQUENCE.epoch) ?? 0,
    firstSequence: reader.uint64(SEQUENCE.firstSequence) ?? 0n,
    retryAgeMs: reader.uint32(SEQUENCE.retryAgeMs),
  };
}

export function decodeProduceResponse(bytes: Uint8Array): ProduceResponse | undefined {
  return OrderedReader.whole(asBuffer(bytes), readResponse);
}

function readResponse(reader: OrderedReader): ProduceResponse {
  return {
    $typeName: 'towpath.v1.ProduceResponse',
    requestId: reader.uint64(RESPONSE.requestId) ?? 0n,
    results: reader.messages(RESPONSE.results, readResult),
    throttleMs: reader.uint32(RESPONSE.throttleMs) ?? 0,
  };
}

function readResult(reader: OrderedReader): ProduceResult {
  const value = reader.message(RESULT.appended, readAppended);

  return {
    $typeName: 'towpath.v1.ProduceResult',
    result: value === undefined ? { case: undefined } : { case: 'appended', value },
    leader: reader.uint32(RESULT.leader),
    partitionCount: reader.uint32(RESULT.partitionCount) ?? 0,
  };
}

function readAppended(reader: OrderedReader): AppendedBatch {
  return {
    $typeName: 'towpath.v1.AppendedBatch',
    baseOffset: reader.uint64(APPENDED.baseOffset) ?? 0n,
    appendTimeMs: reader.uint64(APPENDED.appendTimeMs) ?? 0n,
    durability: reader.message(APPENDED.durability, readDurability),
    idPrefix: reader.ascii(APPENDED.idPrefix) ?? '',
    diverted: readDiverted(reader),
  };
}

function readDurability(reader: OrderedReader): AppendedBatch['durability'] {
  return {
    $typeName: 'towpath.v1.Durability',
    holders: reader.uint31(DURABILITY.holders) ?? 0,
    flushed: Boolean(reader.uint32(DURABILITY.flushed)),
  };
}

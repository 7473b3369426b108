// The leader's side of Kafka's Produce, version 3, for one partition. In place of Kafka's own batch a request carries
// the bare pipeline's frame, as Node has no CRC-32C. Numbers are big-endian.
//
//   request  = size 4  API key 2  version 2  correlation id 4  client id  transactional id  acks 2  timeout 4
//              topics 4  topic  partitions 4  partition 4  length of the records 4  records
//   response = size 4  correlation id 4  topics 4  topic  partitions 4  partition 4  error 2  base offset 8
//              append time 8  throttle time 4
//
// A string is a length of two bytes, which is -1 for none, and its bytes.

import { assert } from '../../src/base/assert.js';
import { CLIENT_ID_POSITION, REQUEST_ID_POSITION, RESPONSE_ID_POSITION, SIZE_BYTES } from '../kafka/frame.js';

export const TOPIC = 'bench';

const PRODUCE = 0;
const TWO_TO_THE_32 = 2 ** 32;

const ONE_PARTITION = [
  integer(1, 4),
  integer(TOPIC.length, 2),
  Buffer.from(TOPIC),
  integer(1, 4),
  integer(0, 4),
];
const RESPONSE = Buffer.concat([Buffer.alloc(SIZE_BYTES + 4), ...ONE_PARTITION, Buffer.alloc(2 + 8 + 8 + 4)]);
const BASE_OFFSET_POSITION = RESPONSE.length - 20;

RESPONSE.writeInt32BE(RESPONSE.length - SIZE_BYTES);

function integer(value: number, length: number): Buffer {
  const bytes = Buffer.alloc(length);

  bytes.writeIntBE(value, 0, length);

  return bytes;
}

export function requestIdOf(request: Buffer): number {
  return request.readInt32BE(REQUEST_ID_POSITION);
}

/** Walks the request's fields, as a broker must, and returns its records without a copy. */
export function recordsOf(request: Buffer): Buffer {
  const acksPosition = afterString(request, afterString(request, CLIENT_ID_POSITION));
  const lengthPosition = afterString(request, acksPosition + 2 + 4 + 4) + 4 + 4;
  const records = request.subarray(lengthPosition + 4);

  assert(request.readInt16BE(SIZE_BYTES) === PRODUCE, 'a request is a Produce');
  assert(request.readInt32BE(lengthPosition) === records.length, 'a request is for one partition');

  return records;
}

function afterString(bytes: Buffer, position: number): number {
  return position + 2 + Math.max(0, bytes.readInt16BE(position));
}

export function encodeResponse(correlationId: number, baseOffset: number): Buffer {
  const response = Buffer.allocUnsafe(RESPONSE.length);

  response.set(RESPONSE);
  response.writeInt32BE(correlationId, RESPONSE_ID_POSITION);
  response.writeUInt32BE(Math.floor(baseOffset / TWO_TO_THE_32), BASE_OFFSET_POSITION);
  response.writeUInt32BE(baseOffset % TWO_TO_THE_32, BASE_OFFSET_POSITION + 4);

  return response;
}

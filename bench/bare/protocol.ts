// What the bare pipeline's processes say to each other. A frame has one form on the gRPC stream, between the
// servers and on disk:
//
//   frame = length of the batch (4 bytes)  CRC-32 of the batch (4 bytes)  batch
//
// The leader answers each frame with the number of records that its stream has brought, and a follower tells the
// leader how many bytes it holds. Both are counts of eight bytes. A consumer is sent runs of whole frames.

import { crc32 } from 'node:zlib';
import type { MethodDefinition } from '@grpc/grpc-js';
import { assert, present } from '../../src/base/assert.js';
import { readUint64, writeUint64 } from '../../src/base/bytes.js';
import type { BenchRecord } from '../../src/cli/bench/records.js';
import { decodeBatch, type RecordFields } from '../../src/record/decode.js';
import { BATCH_RECORD, RECORD_VALUE } from '../../src/record/format.js';
import { fieldLength, writeFieldStart } from '../../src/record/wire.js';

const NONE: readonly never[] = [];

export const CRC_POSITION = 4;
export const FRAME_HEADER_BYTES = 8;
export const COUNT_BYTES = 8;

export function encodeFrame(records: readonly BenchRecord[]): Buffer {
  const batchBytes = records.reduce((total, { value }) => total + fieldLength(fieldLength(value.length)), 0);
  const frame = Buffer.allocUnsafe(FRAME_HEADER_BYTES + batchBytes);
  let position = FRAME_HEADER_BYTES;

  for (const { value } of records) {
    position = writeFieldStart(frame, position, BATCH_RECORD, fieldLength(value.length));
    position = writeFieldStart(frame, position, RECORD_VALUE, value.length);
    frame.set(value, position);
    position += value.length;
  }

  frame.writeUInt32LE(batchBytes);
  frame.writeUInt32LE(crc32(frame.subarray(FRAME_HEADER_BYTES)), CRC_POSITION);

  return frame;
}

/** The length of the whole frame that starts here. */
export function frameLength(bytes: Buffer, start = 0): number {
  return FRAME_HEADER_BYTES + bytes.readUInt32LE(start);
}

/** The whole frames at the start of the bytes. */
export function framesOf(bytes: Buffer): Buffer[] {
  const frames = [];
  let rest = bytes;

  while (rest.length >= FRAME_HEADER_BYTES && rest.length >= frameLength(rest)) {
    frames.push(rest.subarray(0, frameLength(rest)));
    rest = rest.subarray(frameLength(rest));
  }

  return frames;
}

/** It does not check the CRC. */
export function decodeFrame(frame: Buffer): RecordFields[] {
  return decodeRecords(frame.subarray(FRAME_HEADER_BYTES));
}

/** With Towpath's own decoder, and an object for each record. */
export function decodeRecords(batch: Buffer): RecordFields[] {
  return decodeBatch(batch, emptyRecord);
}

function emptyRecord(): RecordFields {
  return { key: undefined, value: undefined, headers: NONE, tags: NONE, timestampMs: undefined };
}

export function checkedBatch(frame: Buffer): Buffer {
  const batch = frame.subarray(FRAME_HEADER_BYTES);

  assert(frameLength(frame) === frame.length, 'a frame is whole');
  assert(crc32(batch) === frame.readUInt32LE(CRC_POSITION), 'a frame matches its CRC');

  return batch;
}

export function encodeCount(count: number): Buffer {
  const bytes = Buffer.allocUnsafe(COUNT_BYTES);

  writeUint64(bytes, count, 0);

  return bytes;
}

/** How many bytes of the log a majority of the replicas hold. */
export function heldByMajority(replicas: readonly { readonly heldBytes: number }[]): number {
  const positions = replicas.map(({ heldBytes }) => heldBytes).sort((left, right) => right - left);

  return present(positions[Math.floor(positions.length / 2)], 'there is a replica');
}

export const APPEND: MethodDefinition<Buffer, number> = {
  path: '/bare.Pipeline/Append',
  requestStream: true,
  responseStream: true,
  requestSerialize: (frame) => frame,
  requestDeserialize: (frame) => frame,
  responseSerialize: encodeCount,
  responseDeserialize: (bytes) => readUint64(bytes, 0),
};

/** The request is empty, as a consumer always begins at the start. */
export const FOLLOW: MethodDefinition<Buffer, Buffer> = {
  path: '/bare.Pipeline/Follow',
  requestStream: false,
  responseStream: true,
  requestSerialize: (bytes) => bytes,
  requestDeserialize: (bytes) => bytes,
  responseSerialize: (frames) => frames,
  responseDeserialize: (frames) => frames,
};

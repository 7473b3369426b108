// An entry of the ceiling's log, which has one form between the servers and on disk. Its header is as long as
// Towpath's, and numbers are little-endian:
//
//   entry = length of the batch 4  CRC-32 of the batch 4  index 8  base offset 8  time 8  record count 4
//           zeros 32  CRC-32 of all that 4  batch
//
// The first two fields are the header of the bare pipeline's frame, so a batch's checksum is not computed again.

import { crc32 } from 'node:zlib';
import { assert } from '../../src/base/assert.js';
import { writeUint64 } from '../../src/base/bytes.js';
import { CRC_POSITION } from '../bare/protocol.js';

export const ENTRY_HEADER_BYTES = 72;

const INDEX_POSITION = 8;
const OFFSET_POSITION = 16;
const TIME_POSITION = 24;
const COUNT_POSITION = 32;
const ZEROS_POSITION = 36;
const HEADER_CRC_POSITION = 68;

/** `frame` is the bare pipeline's, already checked. */
export function encodeHeader(frame: Buffer, index: number, baseOffset: number, recordCount: number): Buffer {
  const header = Buffer.allocUnsafe(ENTRY_HEADER_BYTES);

  header.writeUInt32LE(frame.readUInt32LE());
  header.writeUInt32LE(frame.readUInt32LE(CRC_POSITION), CRC_POSITION);
  writeUint64(header, index, INDEX_POSITION);
  writeUint64(header, baseOffset, OFFSET_POSITION);
  writeUint64(header, Date.now(), TIME_POSITION);
  header.writeUInt32LE(recordCount, COUNT_POSITION);
  header.fill(0, ZEROS_POSITION, HEADER_CRC_POSITION);
  header.writeUInt32LE(crc32(header.subarray(0, HEADER_CRC_POSITION)), HEADER_CRC_POSITION);

  return header;
}

/** The length of the whole entry that starts here. */
export function entryLength(bytes: Buffer, start: number): number {
  return ENTRY_HEADER_BYTES + bytes.readUInt32LE(start);
}

export function checkedBatchOfEntry(entry: Buffer): Buffer {
  const batch = entry.subarray(ENTRY_HEADER_BYTES);
  const headerCrc = crc32(entry.subarray(0, HEADER_CRC_POSITION));

  assert(headerCrc === entry.readUInt32LE(HEADER_CRC_POSITION), 'a header matches its CRC');
  assert(crc32(batch) === entry.readUInt32LE(CRC_POSITION), 'a batch matches its CRC');

  return batch;
}

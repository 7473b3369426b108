// The layout of Kafka's record batch, of magic 2. A node stores one as it came, and gives it its place on the way out.
//
//    0  i64  base offset        21  i16  attributes            43  i64  producer id
//    8  i32  length of the rest 23  i32  last offset delta     51  i16  producer epoch
//   12  i32  leader epoch       27  i64  base timestamp        53  i32  base sequence
//   16  i8   magic              35  i64  greatest timestamp    57  i32  record count
//   17  u32  CRC-32C of all from byte 21                       61       records, compressed as a whole or not
//
//   record = length, i8 attributes, timestamp delta, offset delta, key, value, header count, ( name, value )*
//
// Fixed numbers are big-endian, and those in a record are zigzag varints. Bytes follow their length, which is -1 for null.

import { crc32c } from '@node-rs/crc32';
import { TowpathError } from '../../base/error.js';
import { type Compression, COMPRESSIONS } from '../compression.js';

export const At = {
  baseOffset: 0,
  length: 8,
  leaderEpoch: 12,
  magic: 16,
  checksum: 17,
  attributes: 21,
  lastOffsetDelta: 23,
  baseTimestamp: 27,
  maxTimestamp: 35,
  producerId: 43,
  producerEpoch: 51,
  baseSequence: 53,
  recordCount: 57,
  records: 61,
} as const;

export const MAGIC = 2;
export const NO_TIMESTAMP = -1;

export const Attribute = { compression: 7, appendTime: 8, transactional: 16, control: 32, deleteHorizon: 64 };

/** A record has one header of this name for each of its tags. */
export const TAG_HEADER = 'towpath-tag';

/** These carry a record's directives. The time is in milliseconds since 1970, or in ISO 8601 with its zone. */
export const IDEMPOTENCY_KEY_HEADER = 'towpath-idempotency-key';
export const DELIVER_AT_HEADER = 'towpath-deliver-at';

const TWO_TO_THE_32 = 2 ** 32;

export function malformed(cause: string): TowpathError {
  return new TowpathError('MALFORMED_BATCH', `The Kafka batch is malformed: ${cause}.`);
}

/** Exact for safe integers. */
export function readInt64(bytes: Buffer, position: number): number {
  return bytes.readInt32BE(position) * TWO_TO_THE_32 + bytes.readUInt32BE(position + 4);
}

export function writeInt64(bytes: Buffer, value: number, position: number): void {
  const high = Math.floor(value / TWO_TO_THE_32);

  bytes.writeInt32BE(high, position);
  bytes.writeUInt32BE(value - high * TWO_TO_THE_32, position + 4);
}

export function checksumOf(batch: Buffer): number {
  return crc32c(batch.subarray(At.attributes));
}

export function compressionOf(batch: Buffer): Compression {
  const code = batch.readInt16BE(At.attributes) & Attribute.compression;
  const compression = COMPRESSIONS[code];

  if (compression === undefined) {
    throw malformed(`there is no compression ${code}`);
  }

  return compression;
}

/** The checksum leaves these two out, so that a broker can set them. */
export function placeBatch(bytes: Buffer, position: number, baseOffset: number, leaderEpoch: number): void {
  writeInt64(bytes, baseOffset, position + At.baseOffset);
  bytes.writeInt32BE(leaderEpoch, position + At.leaderEpoch);
}

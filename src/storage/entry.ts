// One entry of a log. The same bytes lie on disk and travel to followers.
//
//    0  u32  checksum of bytes 4 to 71     16  u64  term            48  u32  record count
//    4  u32  payload length                24  u64  index           52  u32  producer epoch
//    8  u32  checksum of the payload       32  u64  base offset     56  u64  producer id
//   12  u8   kind                          40  u64  append time     64  u64  first sequence
//   13  u8   payload encoding                                       72       payload
//   14  u8   flags (1: flush)
//   15  u8   0
//
// Numbers are little-endian and checksums are CRC-32. The header has a checksum of its own so that a damaged length
// is never believed. Byte 13 and bytes 32 to 71 are zero unless the entry holds records.

import { crc32 } from 'node:zlib';
import { assert } from '../base/assert.js';
import { readUint64, writeUint64 } from '../base/bytes.js';
import type { ProducerId } from '../base/ids.js';
import { Slabs } from '../base/slab.js';
import { KIB, MIB } from '../base/units.js';

export const ENTRY_HEADER_BYTES = 72;
export const MAX_PAYLOAD_BYTES = 12 * MIB;

/** About what an entry's objects take on the heap. That is several times the bytes of a small one. */
export const ENTRY_HEAP_BYTES = 512;

/** A kind's code is its position here, plus one. */
const KINDS = ['records', 'command', 'term-start', 'configuration'] as const;
const FLAG_FLUSH = 1;

/** `record/encoding.ts` names them. */
const LAST_ENCODING = 5;

/** A time is written again in an index, and sent to readers as an int64. */
const TIME_LIMIT_MS = 2 ** 63;

export type EntryKind = (typeof KINDS)[number];

export interface RecordsHeader {
  readonly baseOffset: number;
  readonly recordCount: number;
  readonly appendTimeMs: number;
  readonly producerId: ProducerId;
  readonly producerEpoch: number;
  readonly firstSequence: number;
}

/** An entry before it has a place in a log. */
export interface Draft {
  readonly kind: EntryKind;

  /** Whether a replica must fsync it before it counts as held. The leader decides this for all replicas. */
  readonly flush: boolean;
  readonly payload: Uint8Array;

  /** Of records. Default: 0, for a plain batch. */
  readonly encoding?: number | undefined;

  /** Set for the kind `records`. The other kinds take no offset. */
  readonly records?: RecordsHeader;
}

export interface Entry extends Draft {
  readonly encoding: number;
  readonly index: number;
  readonly term: number;
  readonly header: Uint8Array;

  /** Header and payload together. */
  readonly size: number;

  /** What it takes in memory. Windows and reads are bounded by this. */
  readonly weight: number;
}

/** Entries stay in the tail cache long after the requests that brought them, so they have slabs of their own. */
const slabs = new Slabs(16 * KIB);
const MAX_SLAB_PAYLOAD_BYTES = 4 * KIB;

/** A view keeps its whole buffer alive, so one that is a small part of it is copied. */
function detached(payload: Uint8Array): Uint8Array {
  if (payload.length > MAX_SLAB_PAYLOAD_BYTES) {
    return payload.buffer.byteLength > 2 * payload.length ? Buffer.from(payload) : payload;
  }

  const copy = slabs.take(payload.length);

  copy.set(payload);

  return copy;
}

export function createEntry(index: number, term: number, draft: Draft): Entry {
  const { kind, flush, records, encoding = 0 } = draft;
  const header = slabs.take(ENTRY_HEADER_BYTES);
  const payload = detached(draft.payload);
  const size = ENTRY_HEADER_BYTES + payload.length;

  assert(payload.length <= MAX_PAYLOAD_BYTES, 'a payload is within its bound');
  assert((kind === 'records') === (records !== undefined), 'only records take offsets');

  header.writeUInt32LE(payload.length, 4);
  header.writeUInt32LE(crc32(payload), 8);
  header[12] = KINDS.indexOf(kind) + 1;
  header[13] = encoding;
  header[14] = flush ? FLAG_FLUSH : 0;
  writeUint64(header, term, 16);
  writeUint64(header, index, 24);

  if (records !== undefined) {
    writeUint64(header, records.baseOffset, 32);
    writeUint64(header, records.appendTimeMs, 40);
    header.writeUInt32LE(records.recordCount, 48);
    header.writeUInt32LE(records.producerEpoch, 52);
    header.writeBigUInt64LE(records.producerId, 56);
    writeUint64(header, records.firstSequence, 64);
  }

  header.writeUInt32LE(crc32(header.subarray(4)), 0);

  return {
    kind,
    flush,
    payload,
    encoding,
    records,
    index,
    term,
    header,
    size,
    weight: size + ENTRY_HEAP_BYTES,
  };
}

export type Decoded =
  | { readonly status: 'whole'; readonly entry: Entry }
  | { readonly status: 'short'; readonly neededBytes: number }
  | { readonly status: 'damaged'; readonly cause: string };

/** Checks and reads the entry at a position. The entry is a view of the bytes, not a copy. */
export function decodeEntry(bytes: Buffer, position: number): Decoded {
  const header = bytes.subarray(position, position + ENTRY_HEADER_BYTES);

  if (header.length < ENTRY_HEADER_BYTES) {
    return { status: 'short', neededBytes: ENTRY_HEADER_BYTES };
  }

  if (header.readUInt32LE(0) !== crc32(header.subarray(4))) {
    return { status: 'damaged', cause: "an entry's header fails its checksum" };
  }

  const kind = KINDS[header.readUInt8(12) - 1];
  const encoding = header.readUInt8(13);
  const payloadLength = header.readUInt32LE(4);
  const size = ENTRY_HEADER_BYTES + payloadLength;

  if (
    kind === undefined ||
    encoding > (kind === 'records' ? LAST_ENCODING : 0) ||
    payloadLength > MAX_PAYLOAD_BYTES
  ) {
    return { status: 'damaged', cause: 'an entry has an unknown kind, encoding or length' };
  }

  if (position + size > bytes.length) {
    return { status: 'short', neededBytes: size };
  }

  const payload = bytes.subarray(position + ENTRY_HEADER_BYTES, position + size);

  if (header.readUInt32LE(8) !== crc32(payload)) {
    return { status: 'damaged', cause: "an entry's payload fails its checksum" };
  }

  const flush = (header.readUInt8(14) & FLAG_FLUSH) !== 0;
  const records = kind === 'records' ? decodeRecordsHeader(header) : undefined;
  const index = readUint64(header, 24);
  const term = readUint64(header, 16);

  if (!areExact(index, term, records) || (records?.appendTimeMs ?? 0) >= TIME_LIMIT_MS) {
    return { status: 'damaged', cause: 'an entry has a number out of range' };
  }

  const weight = size + ENTRY_HEAP_BYTES;

  return {
    status: 'whole',
    entry: { kind, flush, payload, encoding, records, index, term, header, size, weight },
  };
}

/** Of the numbers that are counted on from. A time is only ever compared. */
function areExact(index: number, term: number, records: RecordsHeader | undefined): boolean {
  const largestOfRecords =
    records && Math.max(records.baseOffset + records.recordCount, records.firstSequence);

  return Math.max(index, term, largestOfRecords ?? 0) <= Number.MAX_SAFE_INTEGER;
}

/** Reads a header alone. It is quick to refuse, so that it can be tried at every byte of a damaged file. */
export function peekEntry(
  bytes: Buffer,
  position: number,
): Pick<Entry, 'index' | 'term' | 'size'> | undefined {
  if (KINDS[(bytes[position + 12] ?? 0) - 1] === undefined || bytes[position + 15] !== 0) {
    return undefined;
  }

  const header = bytes.subarray(position, position + ENTRY_HEADER_BYTES);

  if (header.length < ENTRY_HEADER_BYTES || header.readUInt32LE(0) !== crc32(header.subarray(4))) {
    return undefined;
  }

  return {
    index: readUint64(header, 24),
    term: readUint64(header, 16),
    size: ENTRY_HEADER_BYTES + header.readUInt32LE(4),
  };
}

function decodeRecordsHeader(header: Buffer): RecordsHeader {
  return {
    baseOffset: readUint64(header, 32),
    recordCount: header.readUInt32LE(48),
    appendTimeMs: readUint64(header, 40),
    producerId: header.readBigUInt64LE(56),
    producerEpoch: header.readUInt32LE(52),
    firstSequence: readUint64(header, 64),
  };
}

export function sizeOf(entries: readonly Entry[]): number {
  return entries.reduce((total, entry) => total + entry.size, 0);
}

/** The offset after the entry's last record, if it has records. */
export function endOffsetOf({ records }: Entry): number | undefined {
  return records && records.baseOffset + records.recordCount;
}

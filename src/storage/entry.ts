// One entry of a log. The same bytes lie on disk and travel to followers.
//
//    0  u32  checksum of bytes 4 to 71     16  u64  term            48  u32  record count
//    4  u32  payload length                24  u64  index           52  u32  producer epoch
//    8  u32  checksum of the payload       32  u64  base offset     56  u64  producer id
//   12  u8   kind                          40  u64  append time     64  u64  first sequence
//   13  u8   payload encoding                                       72       payload
//   14  u8   flags
//   15  u8   0
//
//   flags   = 1 flush + 2 annex + 4 × ( 1 part of a transaction, 2 its commit, 3 its abort )
//   payload = [ u32 length, annex ], batch or command
//
// Numbers are little-endian and checksums are CRC-32. The header has a checksum of its own so that a damaged length
// is never believed. Byte 13 and bytes 32 to 71 are zero unless the entry is of records.
//
// The record count is that of the offsets which the entry takes. The records that are present are as many, or none if
// the batch is empty, or in an archive those that the annex lists. The annex also has the count of sequence numbers,
// if that differs.

import { crc32 } from 'node:zlib';
import { assert } from '../base/assert.js';
import { readUint64, writeUint64 } from '../base/bytes.js';
import type { ProducerId } from '../base/ids.js';
import { Slabs } from '../base/slab.js';
import { KIB, MIB } from '../base/units.js';

export const ENTRY_HEADER_BYTES = 72;
export const MAX_PAYLOAD_BYTES = 12 * MIB;

/** A longer gap takes several entries, since a Kafka batch cannot span 2^31 offsets. */
export const MAX_GAP_OFFSETS = 2 ** 30;

/** About what an entry's objects take on the heap. That is several times the bytes of a small one. */
export const ENTRY_HEAP_BYTES = 512;

/** A kind's code is its position here, plus one. */
const KINDS = ['records', 'command', 'term-start', 'configuration', 'archived'] as const;
const FLAG_FLUSH = 1;
const FLAG_ANNEX = 2;
const ROLE_SHIFT = 2;
const ROLES = [undefined, 'data', 'commit', 'abort'] as const;
const ANNEX_LENGTH_BYTES = 4;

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

  /** Its role in a transaction of its producer's. The last two are markers, and have no batch. */
  readonly transaction?: (typeof ROLES)[number];
}

/** An entry before it has a place in a log. */
export interface Draft {
  readonly kind: EntryKind;

  /** Whether a replica must fsync it before it counts as held. The leader decides this for all replicas. */
  readonly flush: boolean;
  readonly payload: Uint8Array;

  /** Of records. Default: 0, for a plain batch. */
  readonly encoding?: number | undefined;

  /** Set for the kinds `records` and `archived`. The others take no offset. */
  readonly records?: RecordsHeader;

  /** What goes with the batch. */
  readonly annex?: Uint8Array | undefined;
}

export interface Entry extends Draft {
  readonly encoding: number;
  readonly index: number;
  readonly term: number;

  /** All that comes before the batch or the command. */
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

function takesOffsets(kind: EntryKind | undefined): boolean {
  return kind === 'records' || kind === 'archived';
}

function headerWith(annex: Uint8Array): Buffer {
  const header = Buffer.alloc(ENTRY_HEADER_BYTES + ANNEX_LENGTH_BYTES + annex.length);

  header.set(annex, header.writeUInt32LE(annex.length, ENTRY_HEADER_BYTES));

  return header;
}

export function createEntry(index: number, term: number, draft: Draft): Entry {
  const { kind, flush, records, encoding = 0 } = draft;
  const header = draft.annex === undefined ? slabs.take(ENTRY_HEADER_BYTES) : headerWith(draft.annex);
  const annex = draft.annex && header.subarray(ENTRY_HEADER_BYTES + ANNEX_LENGTH_BYTES);
  const payload = detached(draft.payload);
  const size = header.length + payload.length;

  assert(size - ENTRY_HEADER_BYTES <= MAX_PAYLOAD_BYTES, 'a payload is within its bound');
  assert(takesOffsets(kind) === (records !== undefined), 'only records take offsets');

  header.writeUInt32LE(size - ENTRY_HEADER_BYTES, 4);
  header.writeUInt32LE(annex === undefined ? crc32(payload) : checksumOfBoth(header, payload), 8);
  header[12] = KINDS.indexOf(kind) + 1;
  header[13] = encoding;
  header[14] =
    (flush ? FLAG_FLUSH : 0) | (annex ? FLAG_ANNEX : 0) | (ROLES.indexOf(records?.transaction) << ROLE_SHIFT);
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

  header.writeUInt32LE(crc32(header.subarray(4, ENTRY_HEADER_BYTES)), 0);

  const weight = size + ENTRY_HEAP_BYTES;

  return { kind, flush, payload, encoding, records, annex, index, term, header, size, weight };
}

/** Given no bytes, zlib forgets the checksum that it was to go on from. */
function checksumOfBoth(header: Buffer, payload: Uint8Array): number {
  const ofAnnex = crc32(header.subarray(ENTRY_HEADER_BYTES));

  return payload.length === 0 ? ofAnnex : crc32(payload, ofAnnex);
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
    encoding > (takesOffsets(kind) ? LAST_ENCODING : 0) ||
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
  const records = takesOffsets(kind) ? decodeRecordsHeader(header) : undefined;
  const index = readUint64(header, 24);
  const term = readUint64(header, 16);

  if (!areExact(index, term, records) || (records?.appendTimeMs ?? 0) >= TIME_LIMIT_MS) {
    return { status: 'damaged', cause: 'an entry has a number out of range' };
  }

  const weight = size + ENTRY_HEAP_BYTES;
  const entry = {
    kind,
    flush,
    payload,
    encoding,
    records,
    annex: undefined,
    index,
    term,
    header,
    size,
    weight,
  };

  return header.readUInt8(14) & FLAG_ANNEX
    ? withAnnex(entry, bytes.subarray(position, position + size))
    : { status: 'whole', entry };
}

function withAnnex(entry: Entry, bytes: Buffer): Decoded {
  const start = ENTRY_HEADER_BYTES + ANNEX_LENGTH_BYTES;
  const end = bytes.length < start ? Infinity : start + bytes.readUInt32LE(ENTRY_HEADER_BYTES);
  const parts = {
    header: bytes.subarray(0, end),
    annex: bytes.subarray(start, end),
    payload: bytes.subarray(end),
  };

  return end > bytes.length
    ? { status: 'damaged', cause: "an entry's annex is longer than its payload" }
    : { status: 'whole', entry: { ...entry, ...parts } };
}

/** For whole entries that lie end to end. Nothing if they do not. */
export function decodeEntries(bytes: Buffer): Entry[] | undefined {
  const entries: Entry[] = [];

  for (let position = 0; position < bytes.length;) {
    const decoded = decodeEntry(bytes, position);

    if (decoded.status !== 'whole') {
      return undefined;
    }

    entries.push(decoded.entry);
    position += decoded.entry.size;
  }

  return entries;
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
    transaction: ROLES[(header.readUInt8(14) >> ROLE_SHIFT) % ROLES.length],
  };
}

export function sizeOf(entries: readonly Entry[]): number {
  return entries.reduce((total, entry) => total + entry.size, 0);
}

/** The offset after the entry's last record, if it has records. */
export function endOffsetOf({ records }: Pick<Entry, 'records'>): number | undefined {
  return records && records.baseOffset + records.recordCount;
}

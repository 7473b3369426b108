// The layout of a journal file. Each extent is a run of entries, with the place in a segment where they belong.
//
//   file   = block(), extent*, zeros
//   extent =  0  u32  checksum of the file's name and bytes 4 to 31     16  u64  the segment's base index
//             4  u32  length of the entries                             24  u64  their position in the segment
//             8  u64  group                                             32       entries
//
// The name is random, so that no user's record can pass for an extent while a damaged file is searched for the next one.

import { crc32 } from 'node:zlib';
import { readUint64, writeUint64 } from '../../base/bytes.js';
import type { GroupId } from '../../base/ids.js';
import { KIB } from '../../base/units.js';
import { BLOCK_HEADER_BYTES, decodeBlock, encodeBlock, type Format, isDamage } from '../block.js';
import { decodeEntry, type Entry } from '../entry.js';

const FORMAT: Format = { name: 'journal', magic: 'TWJN', version: 1 };

export const JOURNAL_FOLDER = 'journal';
export const JOURNAL_HEADER = encodeBlock(FORMAT);
export const EXTENT_HEADER_BYTES = 32;

/** Of entries. More than this is cheaper to write once, to its own segment. */
export const MAX_EXTENT_BYTES = 64 * KIB;

/** A place in a segment. */
export interface Destination {
  readonly group: GroupId;
  readonly baseIndex: number;
  readonly position: number;
}

export interface Extent extends Destination {
  /** With its header. */
  readonly bytes: Buffer;
}

export interface JournalContents {
  readonly extents: Extent[];

  /** The groups that had an extent which is torn or damaged. `unknown` if its header is too. */
  harmed: Set<GroupId> | 'unknown';
}

export function seedOf(path: string): number {
  return crc32(path);
}

export function entriesOf(extent: Buffer): Buffer {
  return extent.subarray(EXTENT_HEADER_BYTES);
}

/** Fills a buffer that has room for exactly the header and the entries. */
export function encodeExtent(
  target: Buffer,
  seed: number,
  place: Destination,
  entries: readonly Entry[],
): void {
  let position = EXTENT_HEADER_BYTES;

  target.writeUInt32LE(target.length - EXTENT_HEADER_BYTES, 4);
  writeUint64(target, place.group, 8);
  writeUint64(target, place.baseIndex, 16);
  writeUint64(target, place.position, 24);
  target.writeUInt32LE(crc32(target.subarray(4, EXTENT_HEADER_BYTES), seed), 0);

  for (const { header, payload, size } of entries) {
    target.set(header, position);
    target.set(payload, position + header.length);
    position += size;
  }
}

/** Finds every sound extent, also after one that is not. */
export function decodeJournal(bytes: Buffer, path: string): JournalContents {
  const contents: JournalContents = { extents: [], harmed: new Set() };
  const seed = seedOf(path);

  checkVersion(bytes, path);

  for (let position = BLOCK_HEADER_BYTES; position < bytes.length;) {
    const found = peekExtent(bytes, position, seed);

    if (found === undefined) {
      if (contents.harmed !== 'unknown' && areZeros(bytes.subarray(position))) {
        break;
      }

      contents.harmed = 'unknown';
      position += 1;
      continue;
    }

    const { length, ...place } = found;
    const extent = bytes.subarray(position, position + length);

    if (extent.length === length && areWhole(entriesOf(extent))) {
      contents.extents.push({ ...place, bytes: extent });
    } else if (contents.harmed !== 'unknown') {
      contents.harmed.add(place.group);
    }

    position += length;
  }

  return contents;
}

/** The extents do not depend on the file's header, so damage to it costs nothing. */
function checkVersion(bytes: Buffer, path: string): void {
  try {
    decodeBlock(FORMAT, bytes, path);
  } catch (error) {
    if (!isDamage(error)) {
      throw error;
    }
  }
}

function peekExtent(
  bytes: Buffer,
  position: number,
  seed: number,
): (Destination & { length: number }) | undefined {
  const end = position + EXTENT_HEADER_BYTES;
  const entryBytes = end <= bytes.length ? bytes.readUInt32LE(position + 4) : 0;
  const isPlausible = entryBytes > 0 && entryBytes <= MAX_EXTENT_BYTES;

  if (!isPlausible || bytes.readUInt32LE(position) !== crc32(bytes.subarray(position + 4, end), seed)) {
    return undefined;
  }

  return {
    length: EXTENT_HEADER_BYTES + entryBytes,
    group: readUint64(bytes, position + 8),
    baseIndex: readUint64(bytes, position + 16),
    position: readUint64(bytes, position + 24),
  };
}

function areZeros(bytes: Buffer): boolean {
  return bytes.equals(Buffer.alloc(bytes.length));
}

function areWhole(entries: Buffer): boolean {
  for (let position = 0; position < entries.length;) {
    const decoded = decodeEntry(entries, position);

    if (decoded.status !== 'whole') {
      return false;
    }

    position += decoded.entry.size;
  }

  return true;
}

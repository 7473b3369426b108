// Ways to spoil bytes, and to repair checksums afterwards so that the code behind them is reached.

import { crc32 } from 'node:zlib';
import { BLOCK_HEADER_BYTES } from '../../src/storage/block.js';
import { ENTRY_HEADER_BYTES } from '../../src/storage/entry.js';

/** Numbers in either byte order, and varints, at the edges of their ranges. */
const EDGES = [
  '00',
  '01',
  '7f',
  '80',
  'ff',
  '00000000',
  'ffffff7f',
  'ffffffff',
  'ffffffff0f',
  '0000000000000000',
  'ffffffffffff1f00',
  'ffffffffffffffff',
  'ffffffffffffffffff01',
  '7fff',
  '7fffffff',
  '80000000',
  '7fffffffffffffff',
].map((hex) => Buffer.from(hex, 'hex'));

function overwritten(bytes, position, patch) {
  const copy = Buffer.from(bytes);

  patch.copy(copy, position);

  return copy;
}

function spliced(bytes, position, removed, added = Buffer.alloc(0)) {
  return Buffer.concat([bytes.subarray(0, position), added, bytes.subarray(position + removed)]);
}

const IN_PLACE = [
  (random, bytes, at) => overwritten(bytes, at, Buffer.of(bytes[at] ^ (1 << random.below(8)))),
  (random, bytes, at) => overwritten(bytes, at, Buffer.of(bytes[at] + random.pick([1, -1]))),
  (random, bytes, at) => overwritten(bytes, at, random.pick(EDGES)),
  (random, bytes, at) => overwritten(bytes, at - (at % 4), random.pick(EDGES)),
  (random, bytes, at) => overwritten(bytes, at, random.bytes(1 + random.below(16))),
  (random, bytes, at) => overwritten(bytes, at, Buffer.alloc(1 + random.below(128))),
];

const RESIZING = [
  (_random, bytes, at) => bytes.subarray(0, at),
  (random, bytes, at) => spliced(bytes, at, 1 + random.below(100)),
  (random, bytes, at) => spliced(bytes, at, 0, random.pick(EDGES)),
  (random, bytes, at) => spliced(bytes, at, 0, bytes.subarray(random.below(at + 1), at)),
  (random, bytes) => Buffer.concat([bytes, random.bytes(1 + random.below(200))]),
];

/** One to three changes, to a copy. */
export function mutate(random, original, { keepLength = false } = {}) {
  const changes = keepLength ? IN_PLACE : [...IN_PLACE, ...RESIZING];
  let bytes = Buffer.from(original);

  for (let count = random.pick([1, 1, 2, 3]); count > 0; count -= 1) {
    bytes = random.pick(changes)(random, bytes, random.below(Math.max(bytes.length, 1)));
  }

  return bytes;
}

/** Repairs both checksums of the entry that the bytes begin with, in place. */
export function resealEntry(bytes) {
  if (bytes.length >= ENTRY_HEADER_BYTES) {
    bytes.writeUInt32LE(crc32(bytes.subarray(ENTRY_HEADER_BYTES).subarray(0, bytes.readUInt32LE(4))), 8);
    bytes.writeUInt32LE(crc32(bytes.subarray(4, ENTRY_HEADER_BYTES)), 0);
  }

  return bytes;
}

/** Gives a block a spoiled body, with the right length and checksum. */
export function forgeBlock(random, block) {
  const body = mutate(random, block.subarray(BLOCK_HEADER_BYTES));
  const forged = Buffer.concat([block.subarray(0, BLOCK_HEADER_BYTES), body]);

  forged.writeUInt32LE(body.length, 8);
  forged.writeUInt32LE(crc32(body, crc32(forged.subarray(0, 12))), 12);

  return forged;
}

export function some(random, most, make) {
  return Array.from({ length: 1 + random.below(most) }, make);
}

/** What the call returns, or nothing if it throws this kind of error. Any other error is a fault. */
export function unlessRefused(errorClass, call) {
  try {
    return call();
  } catch (error) {
    if (error instanceof errorClass) {
      return undefined;
    }

    throw error;
  }
}

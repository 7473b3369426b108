// A file of sorted rows, which never changes. It holds its own index, so that memory does not grow with the rows.
//
//   file  = blocks, and then the index as one more
//   block = rows, u32 their CRC-32
//   index = a row for each block: its last key, and u32 where it ends

import { closeSync, openSync, readSync, rmSync, writeFileSync } from 'node:fs';
import { crc32 } from 'node:zlib';
import { assert } from '../base/assert.js';
import { KIB } from '../base/units.js';
import type { ScratchRow } from '../env/scratch.js';
import { type PackedRow, packRows, rowsIn, unpack } from './packed-rows.js';

const BLOCK_BYTES = 16 * KIB;
const NUMBER_BYTES = 4;

export interface RunFile {
  readonly path: string;
  readonly lastKey: string;
  readonly rowCount: number;
  readonly deletionCount: number;
  readonly indexPosition: number;
  readonly size: number;
}

/** It leaves no file if there are no rows. */
export function writeRunFile(path: string, rows: Iterable<PackedRow>): RunFile | undefined {
  const file = { path, lastKey: '', rowCount: 0, deletionCount: 0, indexPosition: 0, size: 0 };
  const index: ScratchRow[] = [];

  withFile(path, 'wx', (descriptor) => {
    for (const block of inBlocks(rows)) {
      file.lastKey = block.at(-1)?.key ?? '';
      file.rowCount += block.length;
      file.deletionCount += block.filter(({ isDeletion }) => isDeletion).length;
      file.indexPosition += writeBlock(
        descriptor,
        block.map(({ bytes }) => bytes),
      );
      index.push({ key: Buffer.from(file.lastKey, 'latin1'), value: numberOf(file.indexPosition) });
    }

    file.size = file.indexPosition + writeBlock(descriptor, [packRows(index)]);
  });

  if (file.rowCount > 0) {
    return file;
  }

  removeFile(file);

  return undefined;
}

/** From the one that would hold the key on. */
export function* blocksOf(file: RunFile, from: string): Generator<Buffer, void> {
  let start = 0;

  for (const row of rowsIn(readBlock(file, file.indexPosition, file.size))) {
    const end = Buffer.from(unpack(row).value).readUInt32LE();

    if (row.key >= from) {
      yield readBlock(file, start, end);
    }

    start = end;
  }
}

export function removeFile({ path }: RunFile): void {
  rmSync(path);
}

function* inBlocks(rows: Iterable<PackedRow>): Generator<PackedRow[], void> {
  let block: PackedRow[] = [];
  let byteCount = 0;
  let lastKey = '';

  for (const row of rows) {
    assert(row.key > lastKey, "a file's rows are in order of their keys");
    lastKey = row.key;
    block.push(row);
    byteCount += row.bytes.length;

    if (byteCount >= BLOCK_BYTES) {
      yield block;
      block = [];
      byteCount = 0;
    }
  }

  if (block.length > 0) {
    yield block;
  }
}

/** Returns its size. */
function writeBlock(descriptor: number, rows: readonly Buffer[]): number {
  const block = Buffer.concat([...rows, numberOf(0)]);
  const end = block.length - NUMBER_BYTES;

  block.writeUInt32LE(crc32(block.subarray(0, end)), end);
  writeFileSync(descriptor, block);

  return block.length;
}

function readBlock({ path }: RunFile, start: number, end: number): Buffer {
  const block = Buffer.allocUnsafe(end - start);
  const length = withFile(path, 'r', (descriptor) => readSync(descriptor, block, 0, block.length, start));
  const rows = block.subarray(0, -NUMBER_BYTES);

  if (length < block.length || crc32(rows) !== block.readUInt32LE(rows.length)) {
    throw new Error(`${path} fails its checksum at byte ${start}.`);
  }

  return rows;
}

function withFile<T>(path: string, flags: string, work: (descriptor: number) => T): T {
  const descriptor = openSync(path, flags, 0o600);

  try {
    return work(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

function numberOf(value: number): Buffer {
  const bytes = Buffer.allocUnsafe(NUMBER_BYTES);

  bytes.writeUInt32LE(value);

  return bytes;
}

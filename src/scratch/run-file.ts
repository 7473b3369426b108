// A file of sorted rows, which never changes. It holds its own index, so that memory does not grow with the rows.
//
//   file  = blocks, and then the index as one more
//   block = rows, u32 their CRC-32
//   index = a row for each block: its last key, and u32 where it ends

import { closeSync, openSync, readSync, rmSync, writevSync } from 'node:fs';
import { crc32 } from 'node:zlib';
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

export class RunFileWriter {
  private readonly file = { lastKey: '', rowCount: 0, deletionCount: 0, size: 0 };
  private readonly written: Buffer[] = [];
  private readonly index: ScratchRow[] = [];
  private block: Buffer[] = [];
  private blockBytes = 0;

  /** In order of their keys. */
  add({ key, isDeletion, bytes }: PackedRow): void {
    this.file.lastKey = key;
    this.file.rowCount += 1;
    this.file.deletionCount += Number(isDeletion);
    this.block.push(bytes);
    this.blockBytes += bytes.length;

    if (this.blockBytes >= BLOCK_BYTES) {
      this.endBlock();
    }
  }

  /** Nothing if it has no rows. */
  finish(path: string): RunFile | undefined {
    if (this.file.rowCount === 0) {
      return undefined;
    }

    this.endBlock();

    const indexPosition = this.file.size;

    this.append(packRows(this.index));

    // A write that stops short is a full disk.
    if (withFile(path, 'wx', (descriptor) => writevSync(descriptor, this.written)) < this.file.size) {
      throw new Error(`There is no room for ${path}.`);
    }

    return { ...this.file, path, indexPosition };
  }

  private endBlock(): void {
    if (this.block.length > 0) {
      this.append(Buffer.concat(this.block));
      this.index.push({ key: Buffer.from(this.file.lastKey, 'latin1'), value: numberOf(this.file.size) });
      this.block = [];
      this.blockBytes = 0;
    }
  }

  private append(rows: Buffer): void {
    this.written.push(rows, numberOf(crc32(rows)));
    this.file.size += rows.length + NUMBER_BYTES;
  }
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

// How every file of ours begins, and the whole of every small one.
//
//    0  4 bytes  magic number, which names the kind of file
//    4  u32      format version
//    8  u32      body length
//   12  u32      CRC-32 of bytes 0 to 11 and the body
//   16           body
//
// These 16 bytes are the same in every version, so that a newer file is never mistaken for a damaged one.

import { crc32 } from 'node:zlib';
import { assert } from '../base/assert.js';
import { readUint64 } from '../base/bytes.js';
import { TowpathError } from '../base/error.js';

export const BLOCK_HEADER_BYTES = 16;

export interface Format {
  readonly name: string;
  readonly magic: string;
  readonly version: number;
}

export function damaged(path: string, cause: string): TowpathError {
  return new TowpathError('DATA_DAMAGED', `${path} is damaged: ${cause}.`);
}

export function isDamage(error: unknown): error is TowpathError {
  return error instanceof TowpathError && error.reason === 'DATA_DAMAGED';
}

function checksum(block: Buffer, length: number): number {
  return crc32(block.subarray(BLOCK_HEADER_BYTES, BLOCK_HEADER_BYTES + length), crc32(block.subarray(0, 12)));
}

export function encodeBlock(format: Format, ...body: Uint8Array[]): Buffer {
  return sealBlock(format, Buffer.concat([Buffer.alloc(BLOCK_HEADER_BYTES), ...body]));
}

/** Fills in the header of a block whose body is in place. */
export function sealBlock(format: Format, block: Buffer): Buffer {
  const length = block.length - BLOCK_HEADER_BYTES;

  block.write(format.magic, 0, 4, 'latin1');
  block.writeUInt32LE(format.version, 4);
  block.writeUInt32LE(length, 8);
  block.writeUInt32LE(checksum(block, length), 12);

  return block;
}

export function blockVersionOf(block: Buffer): number {
  return block.readUInt32LE(4);
}

/** Returns the body. Bytes after it are ignored. */
export function decodeBlock(format: Format, block: Buffer, path: string): Buffer {
  if (block.length < BLOCK_HEADER_BYTES || block.toString('latin1', 0, 4) !== format.magic) {
    throw damaged(path, `it does not begin like a Towpath ${format.name}`);
  }

  const version = blockVersionOf(block);
  const length = block.readUInt32LE(8);

  if (BLOCK_HEADER_BYTES + length > block.length || block.readUInt32LE(12) !== checksum(block, length)) {
    throw damaged(path, 'it fails its checksum');
  }

  if (version > format.version) {
    throw new TowpathError(
      'CANNOT_START',
      `${path} is a ${format.name} of format version ${version}, and this release reads up to version ` +
        `${format.version}. Run the newer release of Towpath that wrote it.`,
    );
  }

  return block.subarray(BLOCK_HEADER_BYTES, BLOCK_HEADER_BYTES + length);
}

/** A body of little-endian u64 numbers. */
export function packNumbers(numbers: readonly number[]): Buffer {
  const body = Buffer.allocUnsafe(numbers.length * 8);

  new NumberWriter(body).write(numbers);

  return body;
}

/** Packs numbers one after another, into a body that has room for them. */
export class NumberWriter {
  /** Several times faster than a Buffer's methods. */
  private readonly view: DataView;
  private position = 0;

  constructor({ buffer, byteOffset, length }: Buffer) {
    this.view = new DataView(buffer, byteOffset, length);
  }

  get isDone(): boolean {
    return this.position === this.view.byteLength;
  }

  write(numbers: readonly number[]): void {
    for (const value of numbers) {
      assert(value >= 0 && value < 2 ** 64, 'a stored number fits its eight bytes');
      this.view.setUint32(this.position, value, true);
      this.view.setUint32(this.position + 4, value / 2 ** 32, true);
      this.position += 8;
    }
  }
}

/** Reads packed numbers one after another. */
export class NumberReader {
  private position = 0;

  constructor(
    private readonly body: Buffer,
    private readonly path: string,
  ) {}

  get rest(): Buffer {
    return this.body.subarray(this.position);
  }

  get isDone(): boolean {
    return this.position >= this.body.length;
  }

  next(): number {
    const value = this.position + 8 <= this.body.length ? readUint64(this.body, this.position) : NaN;

    if (!Number.isSafeInteger(value)) {
      throw damaged(this.path, 'a number in it is cut short or out of range');
    }

    this.position += 8;

    return value;
  }
}

// A replica's state just before a segment's first entry.
//
//   body = u64 index, u64 term, u64 end offset, data

import { decodeBlock, encodeBlock, type Format, NumberReader, packNumbers } from './block.js';

const FORMAT: Format = { name: 'checkpoint', magic: 'TWCP', version: 1 };

export interface Checkpoint {
  /** The last entry that the state includes, or 0. */
  readonly index: number;
  readonly term: number;

  /** The offset of the next record. */
  readonly endOffset: number;
  readonly data: Uint8Array;
}

export function encodeCheckpoint({ index, term, endOffset, data }: Checkpoint): Buffer {
  return encodeBlock(FORMAT, packNumbers([index, term, endOffset]), data);
}

export function decodeCheckpoint(block: Buffer, path: string): Checkpoint {
  const body = new NumberReader(decodeBlock(FORMAT, block, path), path);

  return { index: body.next(), term: body.next(), endOffset: body.next(), data: body.rest };
}

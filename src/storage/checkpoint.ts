// A replica's state just before a segment's first entry.
//
//   body = u64 index, u64 term, u64 end offset, [ u64 count, attachment* ], data
//   attachment = u64 each: kind, id, base offset, size
//
// Version 2 has the attachments. A checkpoint without any is written in version 1, which the older release reads.

import {
  blockVersionOf,
  damaged,
  decodeBlock,
  encodeBlock,
  type Format,
  NumberReader,
  packNumbers,
} from './block.js';

const FORMAT: Format = { name: 'checkpoint', magic: 'TWCP', version: 2 };
const BARE_FORMAT: Format = { ...FORMAT, version: 1 };

/** A kind's code is its position here. */
const ATTACHMENT_KINDS = ['archive', 'table'] as const;

export type AttachmentKind = (typeof ATTACHMENT_KINDS)[number];

export interface AttachmentRef {
  readonly kind: AttachmentKind;

  /** Random. Two attachments with one id have the same bytes, on whichever replica. */
  readonly id: number;
  readonly baseOffset: number;
  readonly size: number;
}

export interface Checkpoint {
  /** The last entry that the state includes, or 0. */
  readonly index: number;
  readonly term: number;

  /** The offset of the next record. */
  readonly endOffset: number;
  readonly data: Uint8Array;

  /** They count only in a log's oldest checkpoint. Default: none. */
  readonly attachments?: readonly AttachmentRef[];
}

export function encodeCheckpoint({ index, term, endOffset, data, attachments = [] }: Checkpoint): Buffer {
  const head = packNumbers([index, term, endOffset]);
  const refs = attachments.flatMap(({ kind, id, baseOffset, size }) => [
    ATTACHMENT_KINDS.indexOf(kind),
    id,
    baseOffset,
    size,
  ]);

  return attachments.length === 0
    ? encodeBlock(BARE_FORMAT, head, data)
    : encodeBlock(FORMAT, head, packNumbers([attachments.length, ...refs]), data);
}

export function decodeCheckpoint(block: Buffer, path: string): Checkpoint {
  const body = new NumberReader(decodeBlock(FORMAT, block, path), path);
  const head = { index: body.next(), term: body.next(), endOffset: body.next() };
  const attachments: AttachmentRef[] = [];

  if (blockVersionOf(block) !== FORMAT.version) {
    return { ...head, data: body.rest };
  }

  for (let left = body.next(); left > 0; left -= 1) {
    const kind = ATTACHMENT_KINDS[body.next()];

    if (kind === undefined) {
      throw damaged(path, 'it names an unknown kind of file');
    }

    attachments.push({ kind, id: body.next(), baseOffset: body.next(), size: body.next() });
  }

  return { ...head, data: body.rest, attachments };
}

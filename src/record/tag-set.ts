// A list of tags that encoded records are compared with in place. A record may have millions of tags, so none is built.

import { RECORD_TAG } from './format.js';
import { WireReader } from './wire.js';

const BUCKETS = 128;

function bucketOf(bytes: Uint8Array, start: number, end: number): number {
  let hash = 0;

  for (let position = start; position < end; position += 1) {
    hash = (hash * 31 + (bytes[position] as number)) & (BUCKETS - 1);
  }

  return hash;
}

/** Moves the reader to the start of a record's next tag, and returns that tag's end. */
export function nextTag(reader: WireReader, recordEnd: number): number | undefined {
  while (reader.position < recordEnd) {
    const field = reader.uint32(recordEnd);

    if (field === RECORD_TAG) {
      return reader.contentEnd(recordEnd);
    }

    reader.skipUnknown(field, 0, recordEnd);
  }

  return undefined;
}

export class TagSet {
  private readonly buckets = new Array<Buffer[] | undefined>(BUCKETS);

  constructor(tags: readonly string[]) {
    for (const tag of tags.map((text) => Buffer.from(text))) {
      (this.buckets[bucketOf(tag, 0, tag.length)] ??= []).push(tag);
    }
  }

  /** Whether the tag from the reader's position to `end` is one of these. */
  has({ bytes, position }: WireReader, end: number): boolean {
    const bucket = this.buckets[bucketOf(bytes, position, end)];

    if (bucket === undefined) {
      return false;
    }

    for (const tag of bucket) {
      let same = 0;

      while (same < tag.length && tag[same] === bytes[position + same]) {
        same += 1;
      }

      if (same === tag.length && position + same === end) {
        return true;
      }
    }

    return false;
  }

  /** Whether an encoded record carries at least one of these. */
  isAnyIn(record: Uint8Array): boolean {
    return this.findIn(record, true) !== undefined;
  }

  /** The record's first tag that is not one of these, if it has any. That is all that a refusal needs to name. */
  strangerIn(record: Uint8Array): string[] {
    const tag = this.findIn(record, false);

    return tag === undefined ? [] : [Buffer.from(tag).toString()];
  }

  private findIn(record: Uint8Array, isListed: boolean): Uint8Array | undefined {
    const reader = new WireReader(record);

    for (let end = nextTag(reader, record.length); end !== undefined; end = nextTag(reader, record.length)) {
      if (this.has(reader, end) === isListed) {
        return record.subarray(reader.position, end);
      }

      reader.position = end;
    }

    return undefined;
  }
}

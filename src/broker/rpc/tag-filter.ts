// The tags that a Read or a Fetch asks for, and the records of a page that reach its client.

import { TowpathError } from '../../base/error.js';
import { RangeSet } from '../../base/range-set.js';
import { MAX_TAG_BYTES } from '../../base/tag.js';
import type { RawDeliveredBatch } from '../../gen/towpath/internal/v1/raw_pb.js';
import { TagSet } from '../../record/tag-set.js';
import { hasRecords, type Page } from '../../partition/page.js';
import { batchToWire } from '../../partition/read-codec.js';
import { RecordSlice } from '../../partition/record-slice.js';

const MAX_TAGS = 32;

export interface Filtered {
  readonly batches: RawDeliveredBatch[];

  /** The offset after the last one that was looked at, and the term there, which is 0 in an archive's gap. */
  readonly nextOffset: bigint;
  readonly previousTerm: bigint;

  /** Whether that offset has no record or was left out, so that the batches do not show how far the read has come. */
  readonly endsUnseen: boolean;
}

/** Leaves out only the gaps. */
export function unfiltered({ batches, nextOffset }: Page): Filtered {
  const last = batches.at(-1);

  return {
    batches: batches.filter(hasRecords).map(batchToWire),
    nextOffset: BigInt(nextOffset),
    previousTerm: BigInt(last?.term ?? 0),
    endsUnseen: last !== undefined && !hasRecords(last),
  };
}

export class TagFilter {
  private constructor(private readonly tags: TagSet) {}

  /** Without tags there is no filter, and no record is looked at. */
  static of(tags: readonly string[]): TagFilter | undefined {
    if (tags.length > MAX_TAGS) {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        `A read can ask for at most ${MAX_TAGS} tags, not ${tags.length}. Give fewer.`,
      );
    }

    const encoded = tags.map((tag) => Buffer.from(tag));
    const misfit = encoded.find(({ length }) => length === 0 || length > MAX_TAG_BYTES);

    if (misfit !== undefined) {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        `A tag to filter by has ${misfit.length} bytes. Give one of 1 to ${MAX_TAG_BYTES} bytes.`,
      );
    }

    return encoded.length === 0 ? undefined : new TagFilter(new TagSet(tags));
  }

  passes(record: Uint8Array): boolean {
    return this.tags.isAnyIn(record);
  }

  /** Looks no further than the last record that it may take. */
  apply(page: Page, maxRecords = Infinity): Filtered {
    const slice = RecordSlice.of(page);
    const chosen = new RangeSet();

    slice.every((record, offset) => {
      if (this.passes(record)) {
        chosen.add(offset);
      }

      return chosen.size < maxRecords;
    });

    const nextOffset = chosen.size < maxRecords ? slice.end : chosen.end;
    const last = page.batches.findLast(({ baseOffset }) => baseOffset < nextOffset);

    return {
      batches: slice.select(chosen),
      nextOffset: BigInt(nextOffset),
      previousTerm: BigInt(last?.term ?? 0),
      endsUnseen: last !== undefined && chosen.end < nextOffset,
    };
  }
}

// What a read of a partition gives: batches cut to the offsets and the size that were asked for.

import { type GroupId, messageIdPrefix, partitionOf } from '../base/ids.js';
import { KIB } from '../base/units.js';
import { Encoding } from '../record/encoding.js';
import { sliceBatch } from '../record/scan.js';
import { bytesOfBatches } from '../record/select.js';
import type { Entry } from '../storage/entry.js';
import type { NonceTable } from './nonce-table.js';

/** About what a delivered batch takes beside its records and its topic's name. */
const ENVELOPE_BYTES = 64;

/** How much a delivery may keep alive of what was read beside it, if that is also more than its own size. */
const MAX_SPARE_BYTES = 64 * KIB;

/**
 * Consecutive records of one entry. One without records is a gap, which stands for the offsets up to the next: those of
 * records that were compacted away or aborted, and of transactions' markers.
 */
export interface StoredBatch {
  readonly topic: string;
  readonly partition: number;
  readonly baseOffset: number;
  readonly appendTimeMs: number;
  readonly batch: Uint8Array;

  /** Plain, unless it was pulled as stored. */
  readonly encoding?: number;

  /** With an offset after it, a message's id. */
  readonly idPrefix: string;

  /** 0 if it is not known. */
  readonly term: number;
}

export interface Page {
  readonly batches: readonly StoredBatch[];
  readonly nextOffset: number;

  /** The replica's end, and whether it lacks a leader. */
  readonly endOffset: number;
  readonly isStale: boolean;

  /** Of the records before this offset, the replica may have only each key's latest. 0 if it has not been compacted. */
  readonly compactedOffset: number;
}

export interface Pull {
  readonly offset: number;

  /** Whether to move on to the start if retention has passed the offset, rather than fail. */
  readonly skipExpired: boolean;

  /** The offset to stop before. May be infinite. */
  readonly endOffset: number;
  readonly maxBytes: number;

  /** 0 only waits for a record. */
  readonly maxRecords: number;

  /** For a first record. May be infinite. */
  readonly maxWaitMs: number;

  /** Whether an entry that is wanted whole keeps its encoding. */
  readonly asStored?: boolean;

  /** Reads past open transactions, and leaves out these producers' from these offsets on. By producer id, in decimal. */
  readonly leftOut?: Readonly<Record<string, bigint>> | undefined;
}

/** An entry as a reader may see it, or a part of an archived one. */
export type Piece = Pick<Entry, 'records' | 'payload' | 'term'> & { readonly encoding?: number };

export function hasRecords({ batch }: { readonly batch: Uint8Array }): boolean {
  return batch.length > 0;
}

/** A slow consumer holds a batch for long, and a view of a few records would hold all of a large entry. */
function detached(batches: StoredBatch[], heldBytes: number): StoredBatch[] {
  const usedBytes = bytesOfBatches(batches);

  return heldBytes - usedBytes > Math.max(usedBytes, MAX_SPARE_BYTES)
    ? batches.map((view) => ({ ...view, batch: Buffer.from(view.batch) }))
    : batches;
}

/** The first piece holds `pull.offset`. They are views of `heldBytes` in all. */
export function cutPage(
  source: { readonly group: GroupId; readonly topic: string; readonly nonces: NonceTable },
  { pieces, heldBytes }: { readonly pieces: readonly Piece[]; readonly heldBytes: number },
  pull: Pick<Pull, 'offset' | 'endOffset' | 'maxBytes' | 'maxRecords'>,
): Pick<Page, 'batches' | 'nextOffset'> {
  const { group, topic, nonces } = source;
  const batches: StoredBatch[] = [];
  let { offset: nextOffset, maxBytes: bytesLeft, maxRecords: recordsLeft } = pull;

  for (const { records, payload, term, encoding = Encoding.plain } of pieces) {
    if (!records?.recordCount) {
      continue;
    }

    const isGap = payload.length === 0;
    const hasTaken = recordsLeft < pull.maxRecords || bytesLeft < pull.maxBytes;

    if (
      nextOffset >= pull.endOffset ||
      (!isGap && (recordsLeft <= 0 || (hasTaken && payload.length > bytesLeft)))
    ) {
      break;
    }

    const skip = nextOffset - records.baseOffset;
    const maxRecords = Math.min(
      pull.endOffset - nextOffset,
      isGap ? records.recordCount - skip : recordsLeft,
    );
    const fits = payload.length <= bytesLeft || encoding !== Encoding.plain;
    const isWhole = skip === 0 && records.recordCount <= maxRecords && fits;
    const { bytes, recordCount } =
      isWhole || isGap
        ? { bytes: payload, recordCount: isGap ? maxRecords : records.recordCount }
        : sliceBatch(payload, { skip, maxRecords, maxBytes: bytesLeft });

    batches.push({
      topic,
      partition: partitionOf(group),
      baseOffset: nextOffset,
      appendTimeMs: records.appendTimeMs,
      batch: bytes,
      encoding,
      idPrefix: messageIdPrefix(group, nonces.at(nextOffset)),
      term,
    });
    nextOffset += recordCount;

    if (!isGap) {
      recordsLeft -= recordCount;
      bytesLeft -= bytes.length + topic.length + ENVELOPE_BYTES;
    }

    if (skip + recordCount < records.recordCount) {
      break;
    }
  }

  return { batches: detached(batches, heldBytes), nextOffset };
}

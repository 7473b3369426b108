// Subscriptions' progress and consumer groups' offsets, on their way into a backup, and out of one. The rows of a
// partition's table travel in the same pages.

import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { TowpathError } from '../base/error.js';
import { RangeSet } from '../base/range-set.js';
import { formatSize, MIB } from '../base/units.js';
import { type CursorPage, CursorPageSchema } from '../gen/towpath/internal/v1/backup_pb.js';
import {
  type ConsumerGroupChange,
  ConsumerGroupChangeSchema,
  type ProgressChange,
  ProgressChangeSchema,
  StoredGenerationSchema,
} from '../gen/towpath/internal/v1/partition_pb.js';
import { MAX_PAYLOAD_BYTES } from '../storage/entry.js';
import type { GroupTable } from './group-table.js';
import { Progress } from './progress.js';

const VERSION = 1;

/** Only a page with one subscription is larger. */
const PAGE_BYTES = 2 * MIB;

/** An import takes no more, so an export must give no more. */
const MAX_PAGE_BYTES = 4 * MIB;

/** Above what a page adds to one subscription's progress: a version, a tag and a length. */
const ENVELOPE_BYTES = 8;

type Cursors = Pick<CursorPage, 'subscriptions' | 'consumerGroups' | 'rows'>;

export function pageOfProgress(
  all: ReadonlyMap<number, Progress>,
  afterId: number,
): { subscriptions: ProgressChange[]; hasMore: boolean } {
  const rest = [...all].filter(([id]) => id > afterId).sort(([left], [right]) => left - right);
  const subscriptions: ProgressChange[] = [];
  let bytes = 0;

  for (const [id, progress] of rest) {
    const whole = progress.toChange(id);

    bytes += toBinary(ProgressChangeSchema, whole).length + ENVELOPE_BYTES;

    if (bytes > PAGE_BYTES && subscriptions.length > 0) {
      break;
    }

    if (bytes > MAX_PAGE_BYTES) {
      throw new TowpathError(
        'LIMIT_REACHED',
        `The progress of the subscription with the id ${id} takes ${bytes} bytes in one partition, and a backup ` +
          `can hold ${formatSize(MAX_PAGE_BYTES)} of it. Let it work off its retries, or seek it, and try again.`,
      );
    }

    subscriptions.push(whole);
  }

  return { subscriptions, hasMore: subscriptions.length < rest.length };
}

/** A group's members are of today's connections, and stay out. Its offsets are bounded to fit a page. */
export function pageOfGroups(
  table: GroupTable,
  afterName: string,
): { consumerGroups: ConsumerGroupChange[]; hasMore: boolean } {
  const rest = table
    .whole()
    .filter(({ name, offsets }) => name > afterName && offsets.length > 0)
    .sort((left, right) => (left.name < right.name ? -1 : 1));
  const consumerGroups: ConsumerGroupChange[] = [];
  let bytes = 0;

  for (const group of rest) {
    const generation = create(StoredGenerationSchema, { protocolType: group.generation?.protocolType });
    const whole = { ...group, generation };

    bytes += toBinary(ConsumerGroupChangeSchema, whole).length + ENVELOPE_BYTES;

    if (bytes > PAGE_BYTES && consumerGroups.length > 0) {
      break;
    }

    consumerGroups.push(whole);
  }

  return { consumerGroups, hasMore: consumerGroups.length < rest.length };
}

/** A release that knows no groups or rows never meets them, since it refuses the catalog of a cluster that has any. */
export function encodeCursors({ subscriptions, consumerGroups, rows }: Cursors): Uint8Array {
  return subscriptions.length + consumerGroups.length + rows.length === 0
    ? new Uint8Array()
    : toBinary(
        CursorPageSchema,
        create(CursorPageSchema, { version: VERSION, subscriptions, consumerGroups, rows }),
      );
}

export function decodeCursors(bytes: Uint8Array): Cursors {
  const page = parse(bytes);

  if (page !== undefined && page.version > VERSION) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `The cursors are of version ${page.version}, and this release reads up to version ${VERSION}. Upgrade the cluster.`,
    );
  }

  if (page?.version !== VERSION || page.subscriptions.some(({ settled }) => settled.length % 2 !== 0)) {
    throw new TowpathError('INVALID_ARGUMENT', 'The cursors cannot be read. Send a page as it was exported.');
  }

  return page;
}

function parse(bytes: Uint8Array): CursorPage | undefined {
  try {
    const page = bytes.length > MAX_PAYLOAD_BYTES ? undefined : fromBinary(CursorPageSchema, bytes);
    const hasOnlyRows = page?.subscriptions.length === 0 && page.consumerGroups.length === 0;

    return hasOnlyRows || bytes.length <= MAX_PAGE_BYTES ? page : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Progress as it may stand in the restored cluster. No member has a claim there. A seek that the catalog has not
 * heard of must not use up the next one's number. And whatever is published past the backup's end is new.
 */
export function restoredProgress(
  whole: ProgressChange,
  { seekNumber, endOffset }: { readonly seekNumber: number; readonly endOffset: number },
): ProgressChange {
  const progress = new Progress();

  progress.apply({ ...whole, retries: whole.retries.filter(({ offset }) => offset < endOffset) });
  progress.settled = progress.settled.intersection(RangeSet.of(0, endOffset).ranges());
  progress.marks = {
    ...progress.marks,
    epoch: 0,
    seekNumber: Math.min(whole.seekNumber, seekNumber),
    resetNumber: Math.min(progress.marks.resetNumber, seekNumber),
    quarantineBelow: Math.min(progress.marks.quarantineBelow, endOffset),
    handedBack: progress.marks.handedBack.filter((offset) => offset < endOffset),
  };

  return progress.toChange(whole.subscriptionId);
}

/** A group as it may stand in the restored cluster. Whatever is published past the backup's end is new. */
export function restoredGroup(
  whole: ConsumerGroupChange,
  endOf: (partition: bigint) => bigint | undefined,
): ConsumerGroupChange {
  const offsets = whole.offsets.flatMap((committed) => {
    const end = endOf(committed.partition);

    // Terms begin again there, and a client would wait for the epoch that it had seen.
    return end === undefined
      ? []
      : { ...committed, offset: committed.offset < end ? committed.offset : end, leaderEpoch: -1 };
  });

  return { ...whole, offsets, removedPartitions: [], deletes: false };
}

// Copies one partition of a running cluster into a backup's files.

import { create, toBinary } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import {
  type BackupFile,
  type BackupPartition,
  BackupPartitionSchema,
  RecordPageSchema,
} from '../../gen/towpath/internal/v1/backup_pb.js';
import type {
  BackupBatch,
  ExportBoundsResponse,
  ExportCatalogResponse,
  ExportedTopic,
  LogMark,
} from '../../gen/towpath/v1/backup_pb.js';
import { MAX_IMPORT_BATCHES } from '../../protocol/request-bounds.js';
import type { Folder } from './folder.js';
import { FrameWriter } from './frames.js';
import type { Call, Meter } from './job.js';

export interface CopyParts {
  readonly call: Call;
  readonly folder: Folder;
  readonly meter: Meter;
}

export interface Slot {
  /** Its files are named after this. */
  readonly key: string;
  readonly topic: ExportedTopic;
  readonly place: { readonly topicId: number; readonly partition: number };
}

export interface Cursors {
  readonly file: BackupFile | undefined;
  readonly subscriptionIds: readonly number[];
  readonly groupCount: number;
  readonly mark: LogMark | undefined;
  readonly lacksChanges: boolean;
}

export function slotsOf({ topics }: ExportCatalogResponse): Slot[] {
  return topics.flatMap((topic) =>
    Array.from({ length: topic.partitionCount }, (_, partition) => ({
      key: `${topic.id}-${partition}`,
      topic,
      place: { topicId: topic.id, partition },
    })),
  );
}

/** Given the partition's bounds, it copies the keys within them instead. */
export async function copyCursors(
  { call, folder }: CopyParts,
  { key, place }: Slot,
  bounds?: ExportBoundsResponse,
): Promise<Cursors> {
  const keys = bounds !== undefined;
  const subscriptionIds: number[] = [];
  let groupCount = 0;
  let mark = bounds?.mark;
  let lacksChanges = false;

  const file = await FrameWriter.fill(folder, `${key}.${keys ? 'keys' : 'cursors'}`, async (writer) => {
    let pageToken = '';

    do {
      const page = await call('exportCursors', { ...place, pageToken, earlierMark: mark, keys });

      if (page.cursors.length > 0) {
        await writer.add(page.cursors);
      }

      subscriptionIds.push(...page.subscriptionIds);
      groupCount += page.groupCount;
      ({ mark, lacksChanges, nextPageToken: pageToken } = page);
    } while (pageToken !== '');
  });

  return { file, subscriptionIds, groupCount, mark, lacksChanges };
}

export async function copyRecords(
  { call, folder, meter }: CopyParts,
  { key, place }: Slot,
  { startOffset, mark }: ExportBoundsResponse,
  hasFailed: () => boolean,
): Promise<BackupPartition> {
  const { endOffset, scheduledCount } = present(mark, 'bounds have their mark');
  let span = new Span(startOffset);
  let shareDone = 0;

  const records = await FrameWriter.fill(folder, `${key}.records`, async (writer) => {
    for (let offset = startOffset; offset < endOffset && !hasFailed();) {
      const { batches } = await call('exportRecords', { ...place, offset, mark, asStored: true });
      const pageStart = batches[0]?.baseOffset ?? endOffset;

      // Only retention skips offsets. All that lies before them is older than what it took, and gone from the cluster too.
      if (pageStart > offset) {
        await writer.discard();
        span = new Span(pageStart);
      }

      for (let from = 0; from < batches.length; from += MAX_IMPORT_BATCHES) {
        const page = create(RecordPageSchema, { batches: batches.slice(from, from + MAX_IMPORT_BATCHES) });

        await writer.add(toBinary(RecordPageSchema, page));
      }

      batches.forEach((batch) => span.add(batch));
      offset = span.endOffset;

      const share = Number(offset - span.startOffset) / Math.max(Number(endOffset - span.startOffset), 1);

      meter.advance(share - shareDone);
      shareDone = share;
    }
  });

  meter.advance(1 - shareDone);

  return create(BackupPartitionSchema, {
    extent: { ...place, startOffset: span.startOffset, endOffset, firstAppendTimeMs: span.firstAppendTimeMs },
    records,
    lostToRetentionCount: span.startOffset - startOffset,
    absentCount: span.absentCount,
    scheduledCount,
  });
}

/** What a file of records has so far. */
class Span {
  endOffset: bigint;
  absentCount = 0n;

  /** Of its first record. While it has only gaps, of the last. */
  firstAppendTimeMs = 0n;

  constructor(readonly startOffset: bigint) {
    this.endOffset = startOffset;
  }

  add({ batch, recordCount, appendTimeMs }: BackupBatch): void {
    if (this.startOffset + this.absentCount === this.endOffset) {
      this.firstAppendTimeMs = appendTimeMs;
    }

    this.endOffset += BigInt(recordCount);
    this.absentCount += BigInt(batch.length === 0 ? recordCount : 0);
  }
}

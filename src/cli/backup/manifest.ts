// The file that names all others, and so makes a directory a backup. It comes last, and whole or not at all.

import { fromBinary, toBinary } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { TowpathError } from '../../base/error.js';
import {
  type BackupFile,
  type BackupPartition,
  type Manifest,
  ManifestSchema,
} from '../../gen/towpath/internal/v1/backup_pb.js';
import type { PartitionExtent } from '../../gen/towpath/v1/backup_pb.js';
import type { Folder } from './folder.js';
import { damaged, framesIn, FrameWriter } from './frames.js';

const NAME = 'manifest';
const DRAFT_NAME = 'manifest.tmp';
const FILE_NAME = /^(catalog|\d+-\d+\.(cursors|keys|records))$/;

/** What the commands print. */
export interface Summary {
  readonly backupId: string;
  readonly clusterId: string;
  readonly createTime: Date;

  /** These three leave out dead letters. */
  readonly topicCount: number;
  readonly partitionCount: number;
  readonly messageCount: number;
  readonly subscriptionCount: number;

  /** Messages that had yet to enter their topics. */
  readonly scheduledCount: number;

  /** The records in the logs of dead letters and of redrives. */
  readonly deadLetterRecordCount: number;

  /** Records that retention took while the backup was being taken, and that it lacks. */
  readonly lostToRetentionCount: number;

  /** Of the files that the manifest names. */
  readonly bytes: number;
}

export async function writeManifest(folder: Folder, manifest: Manifest): Promise<void> {
  const bytes = toBinary(ManifestSchema, manifest);

  // An earlier release would pass over these without a word. Any other backup it can still use.
  const version = manifest.partitions.some(
    ({ keys, absentCount, scheduledCount }) => keys !== undefined || absentCount + scheduledCount > 0,
  )
    ? 2
    : 1;

  await FrameWriter.fill(folder, DRAFT_NAME, (writer) => writer.add(bytes), version);
  await folder.publish(DRAFT_NAME, NAME);
}

export async function readManifest(folder: Folder): Promise<Manifest> {
  await folder.checkExists();

  const path = folder.pathOf(NAME);
  const source = await folder.open(NAME);
  let manifest: Manifest | undefined;

  if (source === undefined) {
    throw new TowpathError(
      'DATA_DAMAGED',
      `${path} is missing, so this is no backup, or one that was interrupted. Check the path, or take another.`,
    );
  }

  for await (const body of framesIn(source, path)) {
    manifest = manifest === undefined ? parse(body) : undefined;

    if (manifest === undefined) {
      break;
    }
  }

  if (manifest === undefined) {
    throw damaged(path, 'it does not hold a manifest');
  }

  return manifest;
}

function parse(body: Uint8Array): Manifest | undefined {
  try {
    const manifest = fromBinary(ManifestSchema, body);
    const isWhole = manifest.catalog !== undefined && manifest.partitions.every(({ extent }) => extent);

    return isWhole && filesOf(manifest).every(({ name }) => FILE_NAME.test(name)) ? manifest : undefined;
  } catch {
    return undefined;
  }
}

export function extentOf({ extent }: BackupPartition): PartitionExtent {
  return present(extent, 'a partition of a manifest has its extent');
}

export function filesOf({ catalog, partitions }: Manifest): BackupFile[] {
  return [catalog, ...partitions.flatMap(({ cursors, keys, records }) => [cursors, keys, records])].flatMap(
    (file) => file ?? [],
  );
}

export function bytesOf(manifest: Manifest): number {
  return filesOf(manifest).reduce((total, { size }) => total + Number(size), 0);
}

function totalOf(
  partitions: readonly BackupPartition[],
  countOf: (partition: BackupPartition) => bigint,
): number {
  return partitions.reduce((total, partition) => total + Number(countOf(partition)), 0);
}

function recordCountOf(partition: BackupPartition): bigint {
  const { startOffset, endOffset } = extentOf(partition);

  return endOffset - startOffset - partition.absentCount;
}

export function summaryOf(manifest: Manifest): Summary {
  const topicIds = new Set(
    manifest.topics.filter(({ holdsDeadLetters }) => !holdsDeadLetters).map(({ id }) => id),
  );
  const all = manifest.partitions;
  const ordinary = all.filter((partition) => topicIds.has(extentOf(partition).topicId));

  return {
    backupId: manifest.backupId,
    clusterId: manifest.clusterId,
    createTime: new Date(Number(manifest.createTimeMs)),
    topicCount: topicIds.size,
    partitionCount: ordinary.length,
    messageCount: totalOf(ordinary, recordCountOf),
    subscriptionCount: manifest.subscriptionCount,
    scheduledCount: totalOf(all, ({ scheduledCount }) => scheduledCount),
    deadLetterRecordCount: totalOf(all, recordCountOf) - totalOf(ordinary, recordCountOf),
    lostToRetentionCount: totalOf(all, ({ lostToRetentionCount }) => lostToRetentionCount),
    bytes: bytesOf(manifest),
  };
}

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
const FILE_NAME = /^(catalog|\d+-\d+\.(cursors|records))$/;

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

  /** The records in the logs of dead letters and of redrives. */
  readonly deadLetterRecordCount: number;

  /** Records that retention took while the backup was being taken, and that it lacks. */
  readonly lostToRetentionCount: number;

  /** Of the files that the manifest names. */
  readonly bytes: number;
}

export async function writeManifest(folder: Folder, manifest: Manifest): Promise<void> {
  await FrameWriter.fill(folder, DRAFT_NAME, (writer) => writer.add(toBinary(ManifestSchema, manifest)));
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
  return [catalog, ...partitions.flatMap(({ cursors, records }) => [cursors, records])].flatMap(
    (file) => file ?? [],
  );
}

export function bytesOf(manifest: Manifest): number {
  return filesOf(manifest).reduce((total, { size }) => total + Number(size), 0);
}

function recordCountOf(extents: readonly PartitionExtent[]): number {
  return extents.reduce((total, { startOffset, endOffset }) => total + Number(endOffset - startOffset), 0);
}

export function summaryOf(manifest: Manifest): Summary {
  const topicIds = new Set(
    manifest.topics.filter(({ holdsDeadLetters }) => !holdsDeadLetters).map(({ id }) => id),
  );
  const all = manifest.partitions.map(extentOf);
  const extents = all.filter(({ topicId }) => topicIds.has(topicId));

  return {
    backupId: manifest.backupId,
    clusterId: manifest.clusterId,
    createTime: new Date(Number(manifest.createTimeMs)),
    topicCount: topicIds.size,
    partitionCount: extents.length,
    messageCount: recordCountOf(extents),
    subscriptionCount: manifest.subscriptionCount,
    deadLetterRecordCount: recordCountOf(all) - recordCountOf(extents),
    lostToRetentionCount: manifest.partitions.reduce(
      (total, one) => total + Number(one.lostToRetentionCount),
      0,
    ),
    bytes: bytesOf(manifest),
  };
}

// Restores a backup into an empty cluster. The cluster knows how far it has come, so running it again resumes it.

import { fromBinary } from '@bufbuild/protobuf';
import { quote } from '../../base/error.js';
import {
  type BackupPartition,
  type Manifest,
  RecordPageSchema,
} from '../../gen/towpath/internal/v1/backup_pb.js';
import type { ExportedTopic } from '../../gen/towpath/v1/backup_pb.js';
import type { Folder } from './folder.js';
import { framesOf } from './frames.js';
import { type Call, inParallel, type Meter, PARTITIONS_AT_ONCE } from './job.js';
import { bytesOf, extentOf } from './manifest.js';
import { verifyBackup } from './verify.js';

export interface RestoreParts {
  readonly call: Call;
  readonly folder: Folder;
  readonly meter: Meter;
  readonly warn: (text: string) => void;
}

export interface RestoreOptions {
  /** For the topics that have a shorter one. May be infinite. */
  readonly minRetentionMs?: number | undefined;
  readonly allowExpired?: boolean | undefined;
}

export async function restoreBackup(
  parts: RestoreParts,
  { minRetentionMs, allowExpired }: RestoreOptions = {},
): Promise<Manifest> {
  const { call, folder, meter } = parts;
  const manifest = await verifyBackup(folder, meter);
  const { backupId, partitions } = manifest;
  const catalog: Buffer[] = [];

  for await (const body of framesOf(folder, manifest.catalog)) {
    catalog.push(body);
  }

  meter.begin('Restoring', bytesOf(manifest));

  const { topics } = await call('beginRestore', {
    backupId,
    catalog: Buffer.concat(catalog),
    extents: partitions.map(extentOf),
    minRetentionMs:
      minRetentionMs === undefined ? undefined : BigInt(minRetentionMs === Infinity ? -1 : minRetentionMs),
    allowExpired,
  });

  await inParallel(partitions, PARTITIONS_AT_ONCE, (partition, hasFailed) =>
    restorePartition(parts, backupId, partition, hasFailed),
  );
  await call('finishRestore', { backupId, allowExpired });
  warnOfFewerReplicas(parts, manifest.topics, topics);

  return manifest;
}

function warnOfFewerReplicas(
  { warn }: RestoreParts,
  saved: readonly ExportedTopic[],
  restored: readonly ExportedTopic[],
): void {
  const counts = new Map(restored.map(({ id, replicaCount }) => [id, replicaCount]));
  const shrunk = saved.flatMap(({ id, name, replicaCount }) => {
    const count = counts.get(id) ?? replicaCount;

    return count < replicaCount ? [`${quote(name)} from ${replicaCount} to ${count}`] : [];
  });

  if (shrunk.length > 0) {
    warn(
      `Replica counts shrank to fit the cluster: ${shrunk.join(', ')}. ` +
        'Once it has more nodes, raise them with "towpath topic alter -r".',
    );
  }
}

async function restorePartition(
  { call, folder, meter }: RestoreParts,
  backupId: string,
  saved: BackupPartition,
  hasFailed: () => boolean,
): Promise<void> {
  const { topicId, partition } = extentOf(saved);
  const place = { backupId, topicId, partition };
  let { endOffset } = await call('importRecords', place);

  for await (const body of framesOf(folder, saved.records)) {
    const batches = fromBinary(RecordPageSchema, body).batches.filter(
      ({ baseOffset }) => baseOffset >= endOffset,
    );

    if (hasFailed()) {
      return;
    }

    if (batches.length > 0) {
      ({ endOffset } = await call('importRecords', { ...place, batches }));
    }

    meter.advance(body.length);
  }

  for (const file of [saved.cursors, saved.keys]) {
    for await (const cursors of framesOf(folder, file)) {
      if (hasFailed()) {
        return;
      }

      await call('importCursors', { ...place, cursors });
      meter.advance(cursors.length);
    }
  }
}

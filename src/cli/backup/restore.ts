// Restores a backup into an empty cluster. The cluster knows how far it has come, so running it again resumes it.

import { fromBinary } from '@bufbuild/protobuf';
import {
  type BackupPartition,
  type Manifest,
  RecordPageSchema,
} from '../../gen/towpath/internal/v1/backup_pb.js';
import type { Folder } from './folder.js';
import { framesOf } from './frames.js';
import { type Call, inParallel, type Meter, PARTITIONS_AT_ONCE } from './job.js';
import { bytesOf, extentOf } from './manifest.js';
import { verifyBackup } from './verify.js';

export interface RestoreParts {
  readonly call: Call;
  readonly folder: Folder;
  readonly meter: Meter;
}

export interface RestoreOptions {
  /** For the topics that have a shorter one. May be infinite. */
  readonly retentionMs?: number | undefined;
  readonly allowExpired?: boolean | undefined;
}

export async function restoreBackup(
  parts: RestoreParts,
  { retentionMs, allowExpired }: RestoreOptions = {},
): Promise<Manifest> {
  const { call, folder, meter } = parts;
  const manifest = await verifyBackup(folder, meter);
  const { backupId, partitions } = manifest;
  const catalog: Buffer[] = [];

  for await (const body of framesOf(folder, manifest.catalog)) {
    catalog.push(body);
  }

  meter.begin('Restoring', bytesOf(manifest));
  await call('beginImport', {
    backupId,
    catalog: Buffer.concat(catalog),
    extents: partitions.map(extentOf),
    retentionMs: retentionMs === undefined ? undefined : BigInt(retentionMs === Infinity ? -1 : retentionMs),
    allowExpired,
  });
  await inParallel(partitions, PARTITIONS_AT_ONCE, (partition, hasFailed) =>
    restorePartition(parts, backupId, partition, hasFailed),
  );
  await call('finishImport', { backupId });

  return manifest;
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

  for await (const cursors of framesOf(folder, saved.cursors)) {
    await call('importCursors', { ...place, cursors });
    meter.advance(cursors.length);
  }
}

// Checks every byte of a backup against its manifest. It needs no cluster.

import type { Manifest } from '../../gen/towpath/internal/v1/backup_pb.js';
import type { Folder } from './folder.js';
import { framesOf } from './frames.js';
import type { Meter } from './job.js';
import { bytesOf, filesOf, readManifest } from './manifest.js';

/** Rejects at the first damage, naming its file. */
export async function verifyBackup(folder: Folder, meter: Meter): Promise<Manifest> {
  const manifest = await readManifest(folder);

  meter.begin('Verifying', bytesOf(manifest));

  for (const file of filesOf(manifest)) {
    for await (const body of framesOf(folder, file)) {
      meter.advance(body.length);
    }
  }

  return manifest;
}

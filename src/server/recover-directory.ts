// Runs a cluster's recovery on a real data directory, with no port open.

import { access } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { TowpathError } from '../base/error.js';
import { systemClock, systemRandom } from '../base/system.js';
import { recoverCluster, type Recovery } from '../broker/cluster/recover-cluster.js';
import { readBootId } from '../host/boot-id.js';
import { FileDisk } from '../host/file-disk.js';
import { RealOutbound } from '../host/real-outbound.js';
import { ScryptPasswords } from '../host/scrypt-passwords.js';
import { TcpNetwork } from '../host/tcp-network.js';
import { lockDirectory } from './directory/directory-lock.js';
import { createLogger } from './logger.js';
import { DiskScratch } from '../scratch/disk-scratch.js';
import { batchThreads } from './batch-thread.js';
import { keepNewFilesPrivate } from './directory/private-directory.js';

export type { Recovery };

export async function recoverDirectory(dataDir: string, signal: AbortSignal): Promise<Recovery> {
  const logger = createLogger('warn');

  // Taking the lock would make the directory.
  await access(join(dataDir, 'identity')).catch(() => {
    throw new TowpathError('CANNOT_START', `${dataDir} is not a node's data directory. Check --data-dir.`);
  });

  keepNewFilesPrivate();

  const lock = await lockDirectory(dataDir, logger);
  const env = {
    clock: systemClock,
    random: systemRandom,
    disk: new FileDisk(resolve(dataDir)),
    network: new TcpNetwork(),
    outbound: new RealOutbound({}),
    passwords: new ScryptPasswords(),
    batchWorker: batchThreads(),
    scratch: new DiskScratch(resolve(dataDir, 'scratch')),
    logger,
    bootId: await readBootId(),
  };

  env.disk.dependOn(lock);

  try {
    return await recoverCluster(env, signal);
  } finally {
    env.outbound.close();
    await env.scratch.close();
    await lock.release();
  }
}

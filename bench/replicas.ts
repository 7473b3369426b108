// Starts the servers of the bare pipeline or of the ceiling, and reads their logs straight from the files, so that the
// followers' copies are checked too.

import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { MIB } from '../src/base/units.js';
import type { Verifier } from '../src/cli/bench/verifier.js';
import { decodeRecords } from './bare/protocol.js';
import { splitter } from './ceiling/splitter.js';
import { startProgram } from './program.js';
import type { Sandbox } from './sandbox.js';
import type { Setup } from './system.js';

interface Pipeline {
  /** Below `bench/`. It holds the programs `leader` and `follower`. */
  readonly folder: string;

  /** The length of the whole entry of a log that starts here. */
  readonly lengthAt: (bytes: Buffer, start: number) => number;

  /** Throws if the entry is damaged. */
  readonly batchOf: (entry: Buffer) => Buffer;
}

interface Replicas {
  /** The leader's. */
  readonly port: string;

  /** Once every log is this long, verifies the leader's records, and that each follower's log is a copy. */
  readBack(logBytes: number, verifier: Verifier): Promise<void>;
}

export async function startReplicas(
  { folder, lengthAt, batchOf }: Pipeline,
  { replicas, fsync }: Setup,
  sandbox: Sandbox,
): Promise<Replicas> {
  const flush = fsync ? 'fsync' : 'no-fsync';
  const leaderLog = join(sandbox.folder, 'leader');
  const followerLogs = Array.from({ length: replicas - 1 }, (_, order) =>
    join(sandbox.folder, `follower-${order}`),
  );
  const followerPorts = await Promise.all(
    followerLogs.map((log) => startProgram(sandbox, `${folder}/follower`, [log, flush])),
  );

  return {
    port: await startProgram(sandbox, `${folder}/leader`, [leaderLog, flush, ...followerPorts]),

    async readBack(logBytes, verifier) {
      // One replica may still be behind the majority.
      for (const log of [leaderLog, ...followerLogs]) {
        await sandbox.eventually(() => expectLength(log, logBytes));
      }

      const checksum = await checksumOf(
        leaderLog,
        splitter(lengthAt, (entry) => {
          decodeRecords(batchOf(entry)).forEach(({ value }) => verifier.accept(0, value));
        }),
      );

      for (const log of followerLogs) {
        if ((await checksumOf(log)) !== checksum) {
          throw new Error("A follower's log differs from the leader's.");
        }
      }
    },
  };
}

async function expectLength(log: string, logBytes: number): Promise<void> {
  if ((await stat(log)).size < logBytes) {
    throw new Error('A replica lacks some of what was sent.');
  }
}

async function checksumOf(path: string, onBytes?: (bytes: Buffer) => void): Promise<number> {
  let checksum = 0;

  for await (const chunk of createReadStream(path, { highWaterMark: MIB })) {
    onBytes?.(chunk as Buffer);
    checksum = crc32(chunk as Buffer, checksum);
  }

  return checksum;
}

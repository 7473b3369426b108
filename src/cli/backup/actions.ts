// What the three backup commands do, on the real disk and a real cluster.

import type { Command } from 'commander';
import { messageOf, quote, TowpathError } from '../../base/error.js';
import { systemClock, systemRandom } from '../../base/system.js';
import type { Manifest } from '../../gen/towpath/internal/v1/backup_pb.js';
import { countOf, printWarning, withProgress } from '../terminal/output.js';
import { report } from '../terminal/report.js';
import { wantsJson, withSession } from '../connection/session.js';
import { DiskFolder } from './folder.js';
import { callsOf, Meter } from './job.js';
import { summaryOf } from './manifest.js';
import { restoreBackup } from './restore.js';
import { takeBackup } from './take.js';
import { verifyBackup } from './verify.js';

async function run(
  command: Command,
  directory: string,
  sentenceOf: (contents: string) => string,
  work: (meter: Meter) => Promise<Manifest>,
): Promise<void> {
  const meter = new Meter();
  const manifest = await withProgress(
    () => meter.describe(),
    () => work(meter),
  ).catch((error: unknown) => {
    throw error instanceof Error && 'syscall' in error
      ? new TowpathError(
          'UNAVAILABLE',
          `Cannot use ${quote(directory)} (${messageOf(error)}). Check the path and its disk.`,
        )
      : error;
  });
  const summary = summaryOf(manifest);
  const { lostToRetentionCount, scheduledCount } = summary;
  const contents =
    `${countOf(summary.topicCount, 'topic')}, ${countOf(summary.messageCount, 'message')}, ` +
    (scheduledCount > 0 ? `${countOf(scheduledCount, 'scheduled message')}, ` : '') +
    `${countOf(summary.subscriptionCount, 'subscription')} and ${countOf(summary.deadLetterRecordCount, 'dead-letter record')} ` +
    `as of ${summary.createTime.toISOString()}` +
    (lostToRetentionCount > 0
      ? ` (retention took ${countOf(lostToRetentionCount, 'record')} during the backup)`
      : '');

  await report(wantsJson(command), { directory, ...summary }, sentenceOf(contents));
}

export function create(directory: string, command: Command): Promise<void> {
  return run(
    command,
    directory,
    (contents) =>
      `Backed up ${contents}. ${quote(directory)} holds signing secrets and password hashes: keep it private.`,
    (meter) =>
      withSession(command, async ({ client }) =>
        takeBackup({
          clock: systemClock,
          random: systemRandom,
          call: callsOf(client),
          folder: await DiskFolder.claim(directory),
          meter,
          warn: printWarning,
        }),
      ),
  );
}

export function verify(directory: string, command: Command): Promise<void> {
  return run(
    command,
    directory,
    (contents) => `The backup is whole. It has ${contents}.`,
    (meter) => verifyBackup(new DiskFolder(directory), meter),
  );
}

export function restore(
  directory: string,
  { retention, allowExpired }: { retention?: number; allowExpired?: boolean },
  command: Command,
): Promise<void> {
  return run(
    command,
    directory,
    (contents) => `Restored ${contents}${allowExpired ? ', less the messages that have expired since' : ''}.`,
    (meter) =>
      withSession(command, ({ client }) =>
        restoreBackup(
          { call: callsOf(client), folder: new DiskFolder(directory), meter, warn: printWarning },
          { minRetentionMs: retention, allowExpired },
        ),
      ),
  );
}

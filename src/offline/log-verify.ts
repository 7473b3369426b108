// Checks a whole data directory, or one log, and sums up what it holds.

import { endOffsetOf } from '../storage/entry.js';
import type { LogDirectory, StoredLog } from './log-directory.js';
import { type Finding, isSerious } from './finding.js';
import { walkLog } from './log-walk.js';

export interface LogReport extends Pick<StoredLog, 'path' | 'topic' | 'partition'> {
  sound: boolean;

  /** These count what could be read. */
  entryCount: number;
  recordCount: number;
  bytes: number;

  /** Null if nothing could be read. */
  startOffset: number | null;
  endOffset: number | null;
}

export interface Verdict {
  readonly directory: string;
  readonly sound: boolean;
  readonly logs: readonly LogReport[];
  readonly findings: readonly Finding[];
}

/** `onProgress` is given each report as it is begun, and the report then fills. */
export async function verifyDirectory(
  directory: LogDirectory,
  onProgress: (report: LogReport) => void,
): Promise<Verdict> {
  const findings = [...directory.findings];
  const logs: LogReport[] = [];

  for (const log of directory.logs) {
    const { path, topic, partition } = log;
    const counts = { entryCount: 0, recordCount: 0, bytes: 0, startOffset: null, endOffset: null };
    const report: LogReport = { path, topic, partition, sound: true, ...counts };

    logs.push(report);
    onProgress(report);

    for await (const item of walkLog(directory.disk, log)) {
      if (item.type === 'finding') {
        findings.push(item.finding);
        report.sound &&= !isSerious(item.finding);
      } else if (item.type === 'checkpoint') {
        report.startOffset ??= item.checkpoint.endOffset;
        report.endOffset = item.checkpoint.endOffset;
      } else {
        const { entry } = item;

        report.entryCount += 1;
        report.recordCount += entry.records?.recordCount ?? 0;
        report.bytes += entry.size;
        report.startOffset ??= entry.records?.baseOffset ?? null;
        report.endOffset = endOffsetOf(entry) ?? report.endOffset;
      }
    }
  }

  return { directory: directory.root, sound: !findings.some(isSerious), logs, findings };
}

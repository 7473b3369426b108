// Checks a whole data directory, or one log, and sums up what it holds.

import { endOffsetOf } from '../storage/entry.js';
import type { LogDirectory, StoredLog } from './log-directory.js';
import { type Finding, isSerious } from './finding.js';
import { walkLog } from './log-walk.js';
import type { EntryItem } from './segment-walk.js';

export interface LogReport extends Pick<StoredLog, 'path' | 'topic' | 'partition'> {
  sound: boolean;

  /** These count what could be read. The entries are the log's own, and the rest includes its attachments. */
  entryCount: number;
  recordCount: number;
  archivedRecordCount: number;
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

function count(report: LogReport, { source, entry, contents }: EntryItem): void {
  report.recordCount += contents.recordCount;
  report.bytes += entry.size;

  if (entry.records !== undefined) {
    report.startOffset = Math.min(report.startOffset ?? Infinity, entry.records.baseOffset);
  }

  if (source === 'log') {
    report.entryCount += 1;
    report.endOffset = endOffsetOf(entry) ?? report.endOffset;
  } else {
    report.archivedRecordCount += contents.recordCount;
  }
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
    const counts = {
      entryCount: 0,
      recordCount: 0,
      archivedRecordCount: 0,
      bytes: 0,
      startOffset: null,
      endOffset: null,
    };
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
        count(report, item);
      }
    }
  }

  return { directory: directory.root, sound: !findings.some(isSerious), logs, findings };
}

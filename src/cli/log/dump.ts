// `towpath log dump`: prints entries as they are read, so a log of any size takes little memory.

import type { Disk } from '../../env/disk.js';
import type { LogDirectory, StoredLog } from '../../offline/log-directory.js';
import { describeFinding, isSerious } from '../../offline/finding.js';
import { walkLog } from '../../offline/log-walk.js';
import type { EntryItem } from '../../offline/segment-walk.js';
import { TransactionOutcomes } from '../../offline/transaction-outcomes.js';
import { printWarning, writeOutput } from '../terminal/output.js';
import { type EntryView, kindOf, recordsOf, scheduleChangesOf, timeOf } from './entry-view.js';

const FLUSH_CHARACTERS = 64 * 1024;

/** Rows are printed before the widest is known, so the widths are fixed. The last column has none. */
const COLUMNS = { INDEX: 9, TERM: 5, KIND: 13, OFFSETS: 19, TIME: 24, PRODUCER: 20, SIZE: 0 };
const WIDTHS = Object.values(COLUMNS);

export interface DumpOptions {
  readonly json: boolean;
  readonly records: boolean;
}

interface Layout {
  readonly opening: string;
  readonly closing: string;
  heading(log: StoredLog): string;
  entry(log: StoredLog, view: EntryView): string;
}

/** One array, with an entry on each line. */
function jsonLayout(withRecords: boolean): Layout {
  let separator = '';

  return {
    opening: '[',
    closing: '\n]\n',
    heading: () => '',
    entry({ topic, partition }, view) {
      const { source, entry, contents, file, byte, outcome } = view;
      const { index, term, size, records } = entry;
      const schedule = withRecords ? scheduleChangesOf(view, partition ?? 0) : [];
      const line = JSON.stringify({
        topic,
        partition,
        file,
        byte,

        // An attachment numbers its entries by itself.
        index: source === 'log' ? index : null,
        term,
        kind: kindOf(view),
        baseOffset: records?.baseOffset ?? null,
        offsetCount: records?.recordCount ?? 0,
        recordCount: contents.recordCount,
        appendTime: timeOf(records?.appendTimeMs),

        // All 64 bits are in use, which is more than a JSON number keeps.
        producerId: records?.producerId ? String(records.producerId) : null,
        firstSequence: records?.producerId ? records.firstSequence : null,
        transaction: outcome,
        transactionalId: contents.transactionalId,
        size,
        records: withRecords ? recordsOf(view) : undefined,
        schedule: schedule.length > 0 ? schedule : undefined,
      });
      const text = `${separator}\n${line}`;

      separator = ',';

      return text;
    },
  };
}

function formatRow(cells: readonly (string | number)[]): string {
  return `${cells.map((cell, column) => String(cell).padEnd(WIDTHS[column] ?? 0)).join('  ')}\n`;
}

function textLayout(withRecords: boolean): Layout {
  return {
    opening: '',
    closing: '',
    heading: ({ path, topic, partition }) =>
      `# ${path}${topic === null ? '' : `: topic ${topic}, partition ${partition}`}\n` +
      formatRow(Object.keys(COLUMNS)),
    entry({ partition }, view) {
      const { index, term, size, records } = view.entry;
      const { baseOffset = 0, recordCount = 0 } = records ?? {};
      const producer = records?.producerId ? String(records.producerId) : '-';
      const row = formatRow([
        view.source === 'log' ? index : '-',
        term,
        kindOf(view),
        recordCount === 0 ? '-' : `${baseOffset}-${baseOffset + recordCount - 1}`,
        timeOf(records?.appendTimeMs) ?? '-',
        producer,
        size,
      ]);
      const details = withRecords ? [...recordsOf(view), ...scheduleChangesOf(view, partition ?? 0)] : [];

      return row + details.map((detail) => `  ${JSON.stringify(detail)}\n`).join('');
    },
  };
}

/** A log is read for its markers only once it turns out to have a transaction. */
function viewerOf(disk: Disk, { path }: StoredLog): (item: EntryItem) => Promise<EntryView> {
  let outcomes: TransactionOutcomes | undefined;

  return async (item) => {
    const { index, records } = item.entry;

    if (records?.transaction !== 'data') {
      return { ...item, outcome: undefined };
    }

    outcomes ??= await TransactionOutcomes.read(disk, path);

    return { ...item, outcome: outcomes.of(records.producerId, index) };
  };
}

/** Returns how many serious faults it met. It stops early if the reader goes away. */
export async function dumpLogs({ disk, logs }: LogDirectory, options: DumpOptions): Promise<number> {
  const layout = options.json ? jsonLayout(options.records) : textLayout(options.records);
  let pending = layout.opening;
  let faults = 0;

  for (const log of logs) {
    const viewOf = viewerOf(disk, log);

    pending += layout.heading(log);

    for await (const item of walkLog(disk, log)) {
      pending += item.type === 'entry' ? layout.entry(log, await viewOf(item)) : '';

      // On a terminal, a warning then stands where its fault is.
      if (item.type === 'finding' || pending.length >= FLUSH_CHARACTERS) {
        if (!(await writeOutput(pending))) {
          return faults;
        }

        pending = '';
      }

      if (item.type === 'finding') {
        printWarning(describeFinding(item.finding));
        faults += Number(isSerious(item.finding));
      }
    }
  }

  await writeOutput(pending + layout.closing);

  return faults;
}

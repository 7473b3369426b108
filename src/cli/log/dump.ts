// `towpath log dump`: prints entries as they are read, so a log of any size takes little memory.

import { mapBatch } from '../../record/decode.js';
import type { LogDirectory, StoredLog } from '../../offline/log-directory.js';
import { describeFinding, isSerious } from '../../offline/finding.js';
import { type LogItem, walkLog } from '../../offline/log-walk.js';
import { dataToJson, headersToJson } from '../consume/message-json.js';
import { printWarning, writeOutput } from '../terminal/output.js';

const FLUSH_CHARACTERS = 64 * 1024;

/** Rows are printed before the widest is known, so the widths are fixed. The last column has none. */
const COLUMNS = { INDEX: 9, TERM: 5, KIND: 13, OFFSETS: 19, TIME: 24, PRODUCER: 20, SIZE: 0 };
const WIDTHS = Object.values(COLUMNS);

type EntryItem = Extract<LogItem, { type: 'entry' }>;

export interface DumpOptions {
  readonly json: boolean;
  readonly records: boolean;
}

interface Layout {
  readonly opening: string;
  readonly closing: string;
  heading(log: StoredLog): string;
  entry(log: StoredLog, sighted: EntryItem): string;
}

/** Null for none, and for a number that no date can hold. */
function timeOf(timeMs: number | undefined): string | null {
  return new Date(timeMs ?? NaN).toJSON();
}

/** With the field names of `consume --json`. */
function recordsOf({ records, payload }: EntryItem['entry']): object[] {
  if (records === undefined) {
    return [];
  }

  return mapBatch(payload, ({ key, value, headers, tags, timestampMs }, position) => ({
    offset: records.baseOffset + position,
    timestamp: timeOf(timestampMs),
    ...dataToJson('key', key),
    ...dataToJson('value', value),
    headers: headersToJson(headers),
    tags,
  }));
}

/** One array, with an entry on each line. */
function jsonLayout(withRecords: boolean): Layout {
  let separator = '';

  return {
    opening: '[',
    closing: '\n]\n',
    heading: () => '',
    entry({ topic, partition }, { entry, file, byte }) {
      const { index, term, kind, size, records } = entry;
      const line = JSON.stringify({
        topic,
        partition,
        file,
        byte,
        index,
        term,
        kind,
        baseOffset: records?.baseOffset ?? null,
        recordCount: records?.recordCount ?? 0,
        appendTime: timeOf(records?.appendTimeMs),

        // All 64 bits are in use, which is more than a JSON number keeps.
        producerId: records?.producerId ? String(records.producerId) : null,
        firstSequence: records?.producerId ? records.firstSequence : null,
        size,
        records: withRecords ? recordsOf(entry) : undefined,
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
    entry(_log, { entry }) {
      const { index, term, kind, size, records } = entry;
      const offsets = records && `${records.baseOffset}-${records.baseOffset + records.recordCount - 1}`;
      const producer = records?.producerId ? String(records.producerId) : '-';
      const row = formatRow([
        index,
        term,
        kind,
        offsets ?? '-',
        timeOf(records?.appendTimeMs) ?? '-',
        producer,
        size,
      ]);

      return (
        row + (withRecords ? recordsOf(entry) : []).map((record) => `  ${JSON.stringify(record)}\n`).join('')
      );
    },
  };
}

/** Returns how many serious faults it met. It stops early if the reader goes away. */
export async function dumpLogs({ disk, logs }: LogDirectory, options: DumpOptions): Promise<number> {
  const layout = options.json ? jsonLayout(options.records) : textLayout(options.records);
  let pending = layout.opening;
  let faults = 0;

  for (const log of logs) {
    pending += layout.heading(log);

    for await (const item of walkLog(disk, log)) {
      pending += item.type === 'entry' ? layout.entry(log, item) : '';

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

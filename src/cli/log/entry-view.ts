// An entry as a dump shows it. Only what a reader would get is called `records` or `archived`.

import { scheduleChangesIn } from '../../offline/entry-contents.js';
import type { EntryItem } from '../../offline/segment-walk.js';
import type { TransactionOutcome } from '../../offline/transaction-outcomes.js';
import { mapBatch, type RecordFields } from '../../record/decode.js';
import { joinRecords } from '../../record/scan.js';
import { dataToJson, headersToJson } from '../../protocol/message-json.js';

export interface EntryView extends EntryItem {
  /** Set for the records of a transaction. */
  readonly outcome: TransactionOutcome | undefined;
}

const KINDS_OF_WRITES = {
  committed: 'records',
  aborted: 'aborted-write',
  open: 'open-write',
  unknown: 'unsure-write',
};

export function kindOf({ source, entry: { kind, records }, contents, outcome }: EntryView): string {
  if (records === undefined) {
    return { log: kind, archive: 'archive-end', table: 'table' }[source];
  }

  if (records.transaction !== undefined) {
    return outcome === undefined ? `${records.transaction}-marker` : KINDS_OF_WRITES[outcome];
  }

  return contents.recordCount === 0 && records.recordCount > 0 ? 'gap' : kind;
}

/** Null for none, and for a number that no date can hold. */
export function timeOf(timeMs: number | undefined): string | null {
  return new Date(timeMs ?? NaN).toJSON();
}

/** With the field names of `consume --json`. */
function fieldsOf({ key, value, headers, tags, timestampMs }: RecordFields): object {
  return {
    timestamp: timeOf(timestampMs),
    ...dataToJson('key', key),
    ...dataToJson('value', value),
    headers: headersToJson(headers),
    tags,
  };
}

/** Each names its transaction's outcome, since it may be looked at without its entry. */
export function recordsOf({ source, entry, contents: { batch, runs }, outcome }: EntryView): object[] {
  const baseOffset = entry.records?.baseOffset ?? 0;
  const places = runs.flatMap(({ offsetDelta, count, appendTimeMs }) =>
    Array.from({ length: count }, (_, place) => ({
      offset: baseOffset + offsetDelta + place,
      transaction: outcome,
      appendTime: source === 'archive' ? timeOf(appendTimeMs) : undefined,
    })),
  );

  return mapBatch(batch, (record, position) => ({ ...places[position], ...fieldsOf(record) }));
}

export function scheduleChangesOf({ contents }: EntryView, partition: number): object[] {
  return scheduleChangesIn(contents, partition).map(({ id, dueMs, record }) => ({
    [record === undefined ? 'unscheduled' : 'scheduled']: id,
    deliverAt: timeOf(dueMs),
    ...(record && mapBatch(joinRecords([record]), fieldsOf)[0]),
  }));
}

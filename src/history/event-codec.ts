// How a page of events is stored: as JSON, with a row for each event and no field names.
//
//   publish  = [group, edges, appendTimeMs, principal, clientAddress, nonce if any]
//   delivery = [group, edges, appendTimeMs, timeMs, subscriptionId, subscriptionTopic, subscription, type, attempt,
//               outcome, status or null, error, nonce if any]
//   edges    = [start, end, start, end, ...]

import type { Range } from '../base/range-set.js';
import type { LoggedDelivery, LoggedEvent } from '../broker/trace/event-store.js';

type Nonce = [] | [string];
type PublishRow = [number, number[], number, string, string, ...Nonce];
type DeliveryRow = [
  number,
  number[],
  number,
  number,
  number,
  string,
  string,
  LoggedDelivery['type'],
  number,
  LoggedDelivery['outcome'],
  number | null,
  string,
  ...Nonce,
];

export type Row = PublishRow | DeliveryRow;

export function rowOf(event: LoggedEvent, ranges: readonly Range[]): Row {
  const { group, appendTimeMs } = event;
  const nonce: Nonce = event.nonce === '' ? [] : [event.nonce];
  const edges: number[] = [];

  for (const { start, end } of ranges) {
    edges.push(start, end);
  }

  if (event.kind === 'publish') {
    return [group, edges, appendTimeMs, event.principal, event.clientAddress, ...nonce];
  }

  const { timeMs, subscriptionId, subscriptionTopic, subscription, type, attempt, outcome, status, error } =
    event;

  return [
    group,
    edges,
    appendTimeMs,
    timeMs,
    subscriptionId,
    subscriptionTopic,
    subscription,
    type,
    attempt,
    outcome,
    status ?? null,
    error,
    ...nonce,
  ];
}

function eventOf(row: Row): LoggedEvent {
  const [group, edges, appendTimeMs] = row;
  const ranges: Range[] = [];

  for (let position = 0; position < edges.length; position += 2) {
    ranges.push({ start: edges[position] as number, end: edges[position + 1] as number });
  }

  if (row.length === 5 || row.length === 6) {
    return {
      kind: 'publish',
      group,
      nonce: row[5] ?? '',
      ranges,
      appendTimeMs,
      timeMs: appendTimeMs,
      principal: row[3],
      clientAddress: row[4],
    };
  }

  const [
    ,
    ,
    ,
    timeMs,
    subscriptionId,
    subscriptionTopic,
    subscription,
    type,
    attempt,
    outcome,
    status,
    error,
    nonce = '',
  ] = row;

  return {
    kind: 'delivery',
    group,
    nonce,
    ranges,
    appendTimeMs,
    timeMs,
    subscriptionId,
    subscriptionTopic,
    subscription,
    type,
    attempt,
    outcome,
    status: status ?? undefined,
    error,
  };
}

export function decodePage(page: string): LoggedEvent[] {
  return (JSON.parse(page) as Row[]).map(eventOf);
}

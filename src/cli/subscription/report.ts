// What `sub list`, `sub describe` and `sub seek` print.

import type {
  CursorMove,
  StuckMessage,
  Subscription,
  SubscriptionDescription,
  SubscriptionPartition,
} from '../../client/index.js';
import { dataToJson } from '../../protocol/message-json.js';
import { countOf } from '../terminal/output.js';
import { formatExpiry, settingRows, targetOf } from './settings.js';
import { formatKey, formatTable, type Row } from '../terminal/table.js';
import { formatSpan } from '../terminal/time.js';

/** No topic can have this name. */
const REDRIVEN = '(redriven)';

export function formatSubscriptions(subscriptions: readonly Subscription[]): string {
  return formatTable([
    ['TOPIC', 'NAME', 'STATE', 'TYPE', 'MEMBERS', 'SCOPE', 'ORDER', 'EXPIRES', 'FILTER-TAG', 'TARGET'],
    ...subscriptions.map((subscription) => [
      subscription.topic,
      subscription.name,
      subscription.state,
      subscription.type,
      subscription.type === 'pull' ? subscription.memberCount : '-',
      subscription.scope,
      subscription.order,
      formatExpiry(subscription),
      subscription.filterTag ?? '-',
      targetOf(subscription) ?? '-',
    ]),
  ]);
}

export function formatMoves(moves: readonly CursorMove[]): string {
  return formatTable([
    ['TOPIC', 'PARTITION', 'FROM-OFFSET', 'TO-OFFSET'],
    ...moves.map(({ topic, partition, fromOffset, toOffset }) => [topic, partition, fromOffset, toOffset]),
  ]);
}

function placeOf({ topic, partition }: SubscriptionPartition): Row {
  return [topic ?? REDRIVEN, partition];
}

function factRows(subscription: SubscriptionDescription): Row[] {
  const { retentionLeftSeconds, partitions } = subscription;
  const lagSeconds = Math.max(0, ...partitions.map((partition) => partition.lagSeconds ?? 0));
  const lag = partitions.reduce((total, partition) => total + (partition.lag ?? 0), 0);
  const total = (field: 'missed' | 'deadLettered'): string =>
    countOf(
      partitions.reduce((sum, partition) => sum + (partition[field] ?? 0), 0),
      'message',
    );
  const unanswered = partitions.filter(({ cursor }) => cursor === null).length;
  const age = lag > 0 ? `, the oldest from ${formatSpan(lagSeconds)} ago` : '';
  const caveat = unanswered > 0 ? `, without ${countOf(unanswered, 'partition')} that did not answer` : '';

  return [
    ['Topic', subscription.topic],
    ['Name', subscription.name],
    ['State', subscription.state],
    ['Created', subscription.createTime.toISOString()],
    ['Creator', subscription.creator || '-'],
    ...settingRows(subscription),
    ...(subscription.type === 'pull' ? [['Members', subscription.members.length]] : []),
    ['Lag', `${countOf(lag, 'message')}${age}${caveat}`],
    [
      'Retention left',
      retentionLeftSeconds === null
        ? '-'
        : `${formatSpan(retentionLeftSeconds)} until unread messages age out`,
    ],
    ['Missed', total('missed')],
    ['Dead-lettered', total('deadLettered')],
  ];
}

function memberRows({ members, partitions }: SubscriptionDescription): Row[] {
  return [
    ['MEMBER', 'NODE', 'JOINED', 'STATE', 'PARTITIONS', 'NAME'],
    ...members.map(({ id, node, joinTime, stalled, name }) => [
      id,
      node,
      joinTime.toISOString(),
      stalled ? 'stalled' : 'active',
      partitions.filter(({ member }) => member === id).length,
      name || '-',
    ]),
  ];
}

const PARTITION_COLUMNS: Record<string, (partition: SubscriptionPartition) => string | number | null> = {
  CURSOR: ({ cursor }) => cursor,
  'END-OFFSET': ({ endOffset }) => endOffset,
  LAG: ({ lag }) => lag,
  'LAG-SECONDS': ({ lagSeconds }) => (lagSeconds === null ? null : Math.round(lagSeconds)),
  'RETENTION-LEFT': ({ retentionLeftSeconds: left }) => (left === null ? null : formatSpan(left)),
  'IN-FLIGHT': ({ inFlight }) => inFlight,
  RETRYING: ({ retrying }) => retrying,
  DEAD: ({ deadLettered }) => deadLettered,
  MISSED: ({ missed }) => missed,
  MEMBER: ({ member }) => member,
};

function partitionRows({ type, partitions }: SubscriptionDescription): Row[] {
  const columns = Object.entries(PARTITION_COLUMNS).filter(
    ([heading]) => type === 'pull' || heading !== 'MEMBER',
  );

  return [
    ['TOPIC', 'PARTITION', ...columns.map(([heading]) => heading)],
    ...partitions.map((partition) => [
      ...placeOf(partition),
      ...columns.map(([, cellOf]) => cellOf(partition) ?? '-'),
    ]),
  ];
}

function obstacleRows({ partitions }: SubscriptionDescription): Row[] {
  return [
    ['TOPIC', 'PARTITION', 'WHY-MESSAGES-WAIT'],
    ...partitions.flatMap((partition) =>
      partition.obstacle === null ? [] : [[...placeOf(partition), partition.obstacle]],
    ),
  ];
}

function stuckRows({ partitions }: SubscriptionDescription): Row[] {
  return [
    ['TOPIC', 'PARTITION', 'STUCK-OFFSET', 'KEY', 'ATTEMPTS', 'NEXT-ATTEMPT', 'LAST-ERROR'],
    ...partitions.flatMap((partition) =>
      partition.stuck.map(({ offset, key, attempts, retryTime, lastError }) => [
        ...placeOf(partition),
        offset,
        formatKey(key),
        attempts,
        retryTime.toISOString(),
        lastError || '-',
      ]),
    ),
  ];
}

/** A table that would have only its heading is left out. */
export function formatDescription(subscription: SubscriptionDescription): string {
  return [factRows, memberRows, partitionRows, obstacleRows, stuckRows]
    .map((rowsOf) => rowsOf(subscription))
    .filter((rows) => rows.length > 1)
    .map(formatTable)
    .join('\n\n');
}

function stuckToJson({ offset, key, ...rest }: StuckMessage): object {
  return { offset, ...dataToJson('key', key), ...rest };
}

/** The SDK's description, with keys spelled as `consume --json` does. */
export function descriptionToJson(subscription: SubscriptionDescription): object {
  return {
    ...subscription,
    partitions: subscription.partitions.map((partition) => ({
      ...partition,
      stuck: partition.stuck.map(stuckToJson),
    })),
  };
}

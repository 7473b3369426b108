// A topic's settings and partitions.

import type { ComponentChildren, VNode } from 'preact';
import { retentionOf } from '../../base/retention.js';
import type { Partition, Topic } from '../../gen/towpath/v1/admin_pb.js';
import { capitalize } from '../../settings/table.js';
import { TOPIC_ROWS, TOPIC_SETTINGS } from '../../settings/topic.js';
import { formatCount } from '../data/format.js';
import { links } from '../shell/links.js';
import { Tags } from '../ui/message-viewer.js';
import { Badge, Card, Facts, None, Notice, type Stat, Stats, Time } from '../ui/page.js';
import { Pager, usePageOf } from '../ui/pager.js';
import { factsOf } from '../ui/setting-fields.js';
import { type Column, Table } from '../ui/table.js';
import { VisibleText } from '../ui/visible-text.js';
import { isCompactedTopic } from './compaction.js';
import { ImportSource } from './import-mark.js';
import { RightBadges } from './rights.js';
import { CLEANUP_NAMES, valuesOf } from './topic-values.js';

const PAGE_SIZE = 25;
const MAX_NOTICES = 3;

/** Of offsets. In a compacted topic, fewer have a message. */
function countOf({ startOffset, endOffset }: Partition): bigint | undefined {
  return startOffset === undefined || endOffset === undefined ? undefined : endOffset - startOffset;
}

function figure(value: bigint | undefined): ComponentChildren {
  return value === undefined ? <None /> : formatCount(value);
}

const COLUMNS: readonly Column<Partition>[] = [
  {
    title: 'Partition',
    cell: ({ id, openTransaction }) => (
      <>
        <strong>{id}</strong> {openTransaction && <Badge tone="warn">Held</Badge>}
      </>
    ),
  },
  {
    title: 'Leader',
    cell: ({ leader }) => (leader === undefined ? <Badge tone="bad">No leader</Badge> : `Node ${leader}`),
  },
  {
    title: 'Replicas',
    cell: ({ replicas, movingTo }) =>
      replicas.join(', ') + (movingTo.length > 0 ? `, moving to ${movingTo.join(', ')}` : ''),
  },
  { title: 'Start', kind: 'number', cell: ({ startOffset }) => figure(startOffset) },
  {
    title: 'End',
    kind: 'number',
    cell: ({ endOffset, stale }) => (
      <span
        class={stale ? 'text-warn' : undefined}
        title={stale ? 'No leader has confirmed this' : undefined}
      >
        {stale && endOffset !== undefined && '≥ '}
        {figure(endOffset)}
      </span>
    ),
  },
];

function columnsOf(topic: Topic): Column<Partition>[] {
  const title = isCompactedTopic(topic) ? 'Offsets' : 'Messages';

  return [...COLUMNS, { title, kind: 'number', cell: (partition) => figure(countOf(partition)) }];
}

function keptOf(topic: Topic, partitions: readonly Partition[]): Stat {
  const label = 'Messages kept';
  const counts = partitions.map(countOf);
  const total = formatCount(counts.reduce((sum: bigint, count = 0n) => sum + count, 0n));
  const isPartial = counts.includes(undefined);

  return isCompactedTopic(topic)
    ? { label, value: isPartial ? 'Unknown' : `≤ ${total}`, note: 'Compaction leaves gaps' }
    : { label, value: `${isPartial ? '≥ ' : ''}${total}` };
}

/** Nothing while none is scheduled, as in most topics. */
function scheduledOf(partitions: readonly Partition[]): Stat[] {
  const total = partitions.reduce((sum, { scheduledCount }) => sum + scheduledCount, 0n);
  const isPartial = partitions.some(({ endOffset }) => endOffset === undefined);

  return total === 0n ? [] : [{ label: 'Scheduled', value: `${isPartial ? '≥ ' : ''}${formatCount(total)}` }];
}

/** The oldest come first, since they keep readers waiting longest. */
function OpenTransactions({ partitions }: { partitions: readonly Partition[] }): VNode | null {
  const held = partitions
    .flatMap(({ id, openTransaction }) => (openTransaction ? { ...openTransaction, id } : []))
    .toSorted((left, right) => Number(left.startTimeMs - right.startTimeMs));

  return held.length === 0 ? null : (
    <Notice tone="warn">
      {held.slice(0, MAX_NOTICES).map(({ id, transactionalId, firstOffset, startTimeMs }) => (
        <p key={id} class="held">
          Readers of partition {id} wait at offset {String(firstOffset)} for the transaction{' '}
          <code>
            <VisibleText text={transactionalId} />
          </code>
          , open since <Time ms={startTimeMs} />.
        </p>
      ))}
      {held.length > MAX_NOTICES && <p>In all, {held.length} partitions are held.</p>}
    </Notice>
  );
}

export function retentionTimeOf({ settings }: Topic): string {
  return capitalize(
    TOPIC_ROWS.retentionMs.format(retentionOf(TOPIC_SETTINGS.withDefaults(settings)).retentionMs),
  );
}

function Settings({ topic }: { topic: Topic }): VNode {
  const values = valuesOf(topic);
  const { retentionBytes, cleanup, logTopic } = values;
  const inherited = topic.inheritedSensitiveFields.map(
    ({ topic: above, names }) => [`Inherited from ${above}`, <Tags tags={names} />] as const,
  );

  return (
    <Card title="Settings">
      <Facts
        facts={{
          Application: topic.application,
          Permission: <RightBadges rights={topic.ownerRights} />,
          ...factsOf(TOPIC_SETTINGS.settings, values, {
            // These are shown above the card.
            description: false,
            partitions: false,
            replicas: false,
            retentionMs: retentionTimeOf(topic),
            retentionBytes:
              cleanup !== 'compact' && (retentionBytes ? `${retentionBytes} a partition` : undefined),
            cleanup: CLEANUP_NAMES[cleanup],
            ...(!isCompactedTopic(topic) && {
              tombstoneRetentionMs: false,
              minCompactionLagMs: false,
              maxCompactionLagMs: false,
            }),
            logTopic: logTopic ? <a href={links.topic(logTopic)}>{logTopic}</a> : undefined,
          }),
          ...Object.fromEntries(inherited),
          Created: <Time ms={topic.createTimeMs} />,
          'Imported from': topic.import && <ImportSource mark={topic.import} />,
        }}
      />
    </Card>
  );
}

export function TopicSummary({
  topic,
  partitions,
}: {
  topic: Topic;
  partitions: readonly Partition[];
}): VNode {
  const { rows, next } = usePageOf(partitions, PAGE_SIZE);
  const ledCount = partitions.filter(({ leader }) => leader !== undefined).length;

  return (
    <>
      <OpenTransactions partitions={partitions} />
      <Stats
        stats={[
          keptOf(topic, partitions),
          ...scheduledOf(partitions),
          {
            label: 'Partitions with a leader',
            value: `${ledCount} of ${partitions.length}`,
            tone: ledCount < partitions.length ? 'bad' : undefined,
          },
          { label: 'Replicas', value: topic.settings?.replicas },
          { label: 'Retention time', value: retentionTimeOf(topic) },
        ]}
      />
      <div class="columns">
        <Settings topic={topic} />
        <Card flush title="Partitions">
          <Table label="Partitions" columns={columnsOf(topic)} rows={rows} keyOf={({ id }) => id} />
          <Pager rows={rows} next={next} />
        </Card>
      </div>
    </>
  );
}

// A topic's settings and partitions.

import type { ComponentChildren, VNode } from 'preact';
import { retentionOf } from '../../base/retention.js';
import type { Partition, Topic } from '../../gen/towpath/v1/admin_pb.js';
import { capitalize } from '../../settings/table.js';
import { TOPIC_ROWS, TOPIC_SETTINGS } from '../../settings/topic.js';
import { formatCount } from '../data/format.js';
import { links } from '../shell/links.js';
import { Tags } from '../ui/message-viewer.js';
import { Badge, Card, Facts, None, Stats, Time } from '../ui/page.js';
import { Pager, usePageOf } from '../ui/pager.js';
import { factsOf } from '../ui/setting-fields.js';
import { type Column, Table } from '../ui/table.js';
import { RightBadges } from './rights.js';
import { valuesOf } from './topic-values.js';

const PAGE_SIZE = 25;

function countOf({ startOffset, endOffset }: Partition): bigint | undefined {
  return startOffset === undefined || endOffset === undefined ? undefined : endOffset - startOffset;
}

function figure(value: bigint | undefined): ComponentChildren {
  return value === undefined ? <None /> : formatCount(value);
}

const COLUMNS: readonly Column<Partition>[] = [
  { title: 'Partition', cell: ({ id }) => <strong>{id}</strong> },
  {
    title: 'Leader',
    cell: ({ leader }) => (leader === undefined ? <Badge tone="bad">No leader</Badge> : `Node ${leader}`),
  },
  {
    title: 'Replicas',
    cell: ({ replicas, movingTo }) =>
      replicas.join(', ') + (movingTo.length > 0 ? `, moving to ${movingTo.join(', ')}` : ''),
  },
  { title: 'Start', kind: 'number', minor: true, cell: ({ startOffset }) => figure(startOffset) },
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
  { title: 'Messages', kind: 'number', minor: true, cell: (partition) => figure(countOf(partition)) },
];

export function retentionTimeOf({ settings }: Topic): string {
  return capitalize(
    TOPIC_ROWS.retentionMs.format(retentionOf(TOPIC_SETTINGS.withDefaults(settings)).retentionMs),
  );
}

function Settings({ topic }: { topic: Topic }): VNode {
  const values = valuesOf(topic);
  const { retentionBytes, logTopic } = values;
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
            retentionBytes: retentionBytes ? `${retentionBytes} a partition` : undefined,
            logTopic: logTopic ? <a href={links.topic(logTopic)}>{logTopic}</a> : undefined,
          }),
          ...Object.fromEntries(inherited),
          Created: <Time ms={topic.createTimeMs} />,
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
  const counts = partitions.map(countOf);
  const total = counts.reduce((sum: bigint, count = 0n) => sum + count, 0n);
  const ledCount = partitions.filter(({ leader }) => leader !== undefined).length;

  return (
    <>
      <Stats
        stats={[
          { label: 'Messages kept', value: `${counts.includes(undefined) ? '≥ ' : ''}${formatCount(total)}` },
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
          <Table label="Partitions" columns={COLUMNS} rows={rows} keyOf={({ id }) => id} />
          <Pager next={next} />
        </Card>
      </div>
    </>
  );
}

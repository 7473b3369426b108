// A subscription's partitions, its members, and the messages that are stuck.

import type { ComponentChildren, VNode } from 'preact';
import { SubscriptionState } from '../../gen/towpath/v1/broker_pb.js';
import type {
  Member,
  PartitionProgress,
  StuckMessage,
  Subscription,
  SubscriptionPartition,
} from '../../gen/towpath/v1/subscription_pb.js';
import { formatCount, formatSpan } from '../data/format.js';
import { Empty } from '../ui/loaded.js';
import { Badge, Card, None, Time } from '../ui/page.js';
import { Pager, usePageOf } from '../ui/pager.js';
import { type Column, Table } from '../ui/table.js';
import { KeyCell, VisibleText } from '../ui/visible-text.js';
import { Place } from './labels.js';

const PAGE_SIZE = 25;
const MAX_STUCK = 20;

type Partitions = readonly SubscriptionPartition[];
type Stuck = StuckMessage & Pick<SubscriptionPartition, 'topic' | 'partition' | 'redrive'>;

export function partitionName({ topic, partition, redrive }: SubscriptionPartition): string {
  return redrive ? 'the redrive queue' : `${topic} ${partition}`;
}

function ofProgress(
  cell: (progress: PartitionProgress) => ComponentChildren,
): Column<SubscriptionPartition>['cell'] {
  return ({ progress }) => (progress ? cell(progress) : <None />);
}

const PARTITION_COLUMNS: readonly Column<SubscriptionPartition>[] = [
  {
    title: 'Partition',
    cell: ({ topic, partition, redrive, progress }) => (
      <>
        {redrive ? (
          <None>Redrive queue</None>
        ) : (
          <>
            {topic} <strong>{partition}</strong>
          </>
        )}{' '}
        {progress === undefined && <Badge tone="bad">No answer</Badge>}
      </>
    ),
  },
  { title: 'Cursor', kind: 'number', cell: ofProgress(({ cursor }) => formatCount(cursor)) },
  { title: 'End', kind: 'number', cell: ofProgress(({ endOffset }) => formatCount(endOffset)) },
  { title: 'Lag', kind: 'number', cell: ofProgress(({ lag }) => formatCount(lag)) },
  {
    title: 'Oldest',
    kind: 'number',
    cell: ofProgress(({ lag, lagMs }) => (lag > 0 ? formatSpan(lagMs) : <None />)),
  },
  {
    title: 'In flight',
    kind: 'number',
    cell: ofProgress(({ inFlight }) => formatCount(inFlight)),
  },
  {
    title: 'Retrying',
    kind: 'number',
    cell: ofProgress(({ retrying }) => formatCount(retrying)),
  },
  {
    title: 'Given up',
    kind: 'number',
    cell: ofProgress(({ deadLettered }) => formatCount(deadLettered)),
  },
];

/** `members` is absent for a subscription that pushes. */
export function Partitions({
  partitions,
  members,
}: {
  partitions: Partitions;
  members: readonly Member[] | undefined;
}): VNode {
  const { rows, next } = usePageOf(partitions, PAGE_SIZE);
  const memberColumn: Column<SubscriptionPartition> = {
    title: 'Member',
    cell: ({ member }) =>
      member ? <VisibleText text={members?.find(({ id }) => id === member)?.name || member} /> : <None />,
  };

  return (
    <Card title="Partitions" flush>
      <Table
        label="Partitions"
        columns={members ? [...PARTITION_COLUMNS, memberColumn] : PARTITION_COLUMNS}
        rows={rows}
        keyOf={partitionName}
        empty={
          <Empty icon="tree" title="No partitions">
            It takes in topics as they are added to its scope.
          </Empty>
        }
      />
      <Pager rows={rows} next={next} />
    </Card>
  );
}

interface MembersProps {
  readonly subscription: Subscription;
  readonly members: readonly Member[];
  readonly partitions: Partitions;
}

export function Members({ subscription: { topic, name, state }, members, partitions }: MembersProps): VNode {
  const shareOf = ({ id }: Member): number =>
    partitions.filter(({ member, redrive }) => member === id && !redrive).length;

  const stateOf = (member: Member): VNode => {
    if (member.stalled) {
      return <Badge tone="warn">Stalled</Badge>;
    }

    return shareOf(member) === 0 ? <Badge>Standing by</Badge> : <Badge tone="good">Working</Badge>;
  };

  const columns: Column<Member>[] = [
    {
      title: 'Name',
      cell: (member) => (member.name ? <VisibleText text={member.name} /> : <None>Unnamed</None>),
    },
    { title: 'State', cell: stateOf },
    { title: 'Id', cell: ({ id }) => <code>{id}</code> },
    { title: 'Connected to', cell: ({ node }) => `Node ${node}` },
    { title: 'Joined', cell: ({ joinTimeMs }) => <Time ms={joinTimeMs} as="relative" /> },
    { title: 'Partitions', kind: 'number', cell: shareOf },
  ];
  const empty = (
    <Empty icon="user" title="No members">
      {state === SubscriptionState.EXPIRED ? (
        'One that joins gets nothing until the subscription is renewed.'
      ) : (
        <>
          Messages wait until one joins. To try it:
          <code class="command">
            towpath consume {topic} -g {name}
          </code>
        </>
      )}
    </Empty>
  );

  return (
    <Card title="Members" flush>
      <Table label="Members" columns={columns} rows={members} keyOf={({ id }) => id} empty={empty} />
    </Card>
  );
}

const STUCK_COLUMNS: readonly Column<Stuck>[] = [
  { title: 'Key', cell: ({ key }) => <KeyCell bytes={key} /> },
  {
    title: 'Message',
    cell: (stuck) =>
      stuck.redrive ? (
        <None>Redriven</None>
      ) : (
        <Place topic={stuck.topic} partition={stuck.partition} offset={stuck.offset} />
      ),
  },
  { title: 'Attempts', kind: 'number', cell: ({ attempts }) => attempts },
  {
    title: 'Next',
    cell: ({ retryTimeMs }) => (retryTimeMs > Date.now() ? <Time ms={retryTimeMs} as="relative" /> : 'Due'),
  },
  {
    title: 'Last error',
    kind: 'wrap',
    cell: ({ lastError }) => (lastError ? <VisibleText text={lastError} /> : <None />),
  },
];

export function StuckMessages({ partitions }: { partitions: Partitions }): VNode | null {
  const rows = partitions
    .flatMap(({ topic, partition, redrive, progress }) =>
      (progress?.stuck ?? []).map((stuck) => ({ ...stuck, topic, partition, redrive })),
    )
    .toSorted((one, other) => other.attempts - one.attempts);

  return rows.length === 0 ? null : (
    <Card
      title="Stuck keys"
      description="These messages have failed, and hold back what the order says. Each partition names its first 10."
      flush
    >
      <Table
        label="Stuck keys"
        columns={STUCK_COLUMNS}
        rows={rows.slice(0, MAX_STUCK)}
        keyOf={({ topic, partition, offset }) => `${topic} ${partition} ${offset}`}
      />
      {rows.length > MAX_STUCK && (
        <div class="pager muted">
          And {formatCount(rows.length - MAX_STUCK)} more, with no more attempts than these.
        </div>
      )}
    </Card>
  );
}

// One consumer group: how far it has come in each partition, and its members.

import type { VNode } from 'preact';
import type { Group, GroupMember, GroupPartition } from '../../gen/towpath/v1/group_pb.js';
import { api } from '../data/api.js';
import { formatCount } from '../data/format.js';
import { useData } from '../data/use-data.js';
import { links } from '../shell/links.js';
import { Empty, Loaded } from '../ui/loaded.js';
import { Badge, Card, None, Page, Stats } from '../ui/page.js';
import { Pager, usePageOf } from '../ui/pager.js';
import { type Column, Table } from '../ui/table.js';
import { VisibleText } from '../ui/visible-text.js';
import { GroupActions } from './group-actions.js';
import { GroupName, GROUPS_TITLE, GroupState, Owner } from './labels.js';

const PAGE_SIZE = 25;

function countCell(count: bigint | undefined): VNode {
  return count === undefined ? <None /> : <>{formatCount(count)}</>;
}

function textCell(text: string | undefined): VNode {
  return text ? <VisibleText text={text} /> : <None />;
}

const PARTITION_COLUMNS: readonly Column<GroupPartition>[] = [
  {
    title: 'Partition',
    cell: ({ topic, partition, endOffset }) => (
      <>
        <a href={links.topic(topic)}>{topic}</a> <strong>{partition}</strong>{' '}
        {endOffset === undefined && <Badge tone="bad">No answer</Badge>}
      </>
    ),
  },
  { title: 'Committed', kind: 'number', cell: ({ committedOffset }) => countCell(committedOffset) },
  { title: 'End', kind: 'number', cell: ({ endOffset }) => countCell(endOffset) },
  { title: 'Lag', kind: 'number', cell: ({ lag }) => countCell(lag) },
];

const MEMBER_COLUMNS: readonly Column<GroupMember>[] = [
  { title: 'Client id', kind: 'wrap', cell: ({ clientId }) => textCell(clientId) },
  { title: 'Host', cell: ({ host }) => textCell(host) },
  { title: 'Instance id', kind: 'wrap', cell: ({ instanceId }) => textCell(instanceId) },
  { title: 'Member id', kind: 'wrap', cell: ({ id }) => <code>{textCell(id)}</code> },
];

function Figures({ group: { lag, members, owner, partitions } }: { group: Group }): VNode {
  const isWhole = partitions.every((partition) => partition.lag !== undefined);

  return (
    <Stats
      stats={[
        {
          label: 'Lag',
          value: `${isWhole ? '' : '≥ '}${formatCount(lag)}`,
          note: 'messages past the committed offsets',
          tone: isWhole ? undefined : 'warn',
        },
        {
          label: 'Members',
          value: formatCount(members.length),
          note: members.length > 0 && 'stop them to seek or delete',
        },
        { label: 'Owner', value: <Owner owner={owner} />, note: owner === '' && 'any client may use it' },
      ]}
    />
  );
}

function Partitions({ partitions }: { partitions: readonly GroupPartition[] }): VNode {
  const { rows, next } = usePageOf(partitions, PAGE_SIZE);

  return (
    <Card flush title="Partitions" description="The committed offset is the next that the group is to read.">
      <Table
        label="Partitions"
        columns={PARTITION_COLUMNS}
        rows={rows}
        keyOf={({ topic, partition }) => `${topic} ${partition}`}
        empty={<Empty title="No committed offsets" />}
      />
      <Pager rows={rows} next={next} />
    </Card>
  );
}

function Members({ members }: { members: readonly GroupMember[] }): VNode {
  return (
    <Card flush title="Members">
      <Table
        label="Members"
        columns={MEMBER_COLUMNS}
        rows={members}
        keyOf={({ id }) => id}
        empty={<p class="card-body muted">None. The group keeps its offsets for the next to join.</p>}
      />
    </Card>
  );
}

export function GroupPage({ name }: { name: string }): VNode {
  const data = useData(async (signal) => (await api.admin.getGroup({ name }, { signal })).group, [name]);
  const shown = data.value;

  return (
    <Page
      title={name}
      heading={<GroupName name={name} />}
      crumbs={[{ label: GROUPS_TITLE, href: '/groups' }]}
      description="A consumer group of Kafka's clients, not a subscription."
      badges={shown && <GroupState state={shown.state} />}
      actions={shown && <GroupActions group={shown} onChanged={data.reload} />}
    >
      <Loaded<Group | undefined> data={data}>
        {(group) =>
          group && (
            <>
              <Figures group={group} />
              <Partitions partitions={group.partitions} />
              <Members members={group.members} />
            </>
          )
        }
      </Loaded>
    </Page>
  );
}

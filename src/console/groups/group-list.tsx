// The consumer groups that the caller may use, with their lag.

import type { VNode } from 'preact';
import type { Group } from '../../gen/towpath/v1/group_pb.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { formatCount } from '../data/format.js';
import { links } from '../shell/links.js';
import { Empty } from '../ui/loaded.js';
import { Page } from '../ui/page.js';
import { PrefixList, usePrefixList } from '../ui/prefix-list.js';
import type { Column } from '../ui/table.js';
import { GroupName, GROUPS_TITLE, GroupState, Owner } from './labels.js';

function nameCell({ name }: Group): VNode {
  return (
    <a class="clip listed-group" href={links.group(name)} title={name}>
      <GroupName name={name} />
    </a>
  );
}

const COLUMNS: readonly Column<Group>[] = [
  { title: 'Name', cell: nameCell },
  { title: 'State', cell: ({ state }) => <GroupState state={state} /> },
  { title: 'Members', kind: 'number', cell: ({ members }) => formatCount(members.length) },
  { title: 'Lag', kind: 'number', cell: ({ lag }) => formatCount(lag) },
  { title: 'Owner', cell: ({ owner }) => <Owner owner={owner} /> },
];

export function GroupList(): VNode {
  const { admin } = useCaller();
  const data = usePrefixList((request, options) => api.admin.listGroups(request, options));
  const description = (
    <>
      The consumer groups of Kafka's clients. They are not <a href="/subscriptions">subscriptions</a>: a group
      only keeps offsets, and has no retries or dead letters.
    </>
  );
  const empty = (
    <Empty icon="users" title={admin ? 'No groups yet' : 'No groups for you yet'}>
      A group appears when a Kafka consumer joins it or commits an offset.
      {!admin && ' Only an admin sees those that belong to an application or to another user.'}
    </Empty>
  );

  return (
    <Page title={GROUPS_TITLE} description={description}>
      <PrefixList label="Groups" data={data} rowsOf={(page) => page.groups} columns={COLUMNS} empty={empty} />
    </Page>
  );
}

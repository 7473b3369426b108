// The topics as a tree, with prefix search and paging.

import type { ComponentChildren, VNode } from 'preact';
import { useState } from 'preact/hooks';
import { normalizeTopicName } from '../../base/topic-name.js';
import type { Branch, Topic } from '../../gen/towpath/v1/admin_pb.js';
import { useCaller } from '../data/caller.js';
import { formatCount, plural } from '../data/format.js';
import { useData } from '../data/use-data.js';
import { links } from '../shell/links.js';
import { hrefOf, setQuery, useQuery } from '../shell/router.js';
import { Button, IconButton } from '../ui/button.js';
import { Empty, Loaded } from '../ui/loaded.js';
import { Badge, Card, Page, StaleNotice } from '../ui/page.js';
import { Pager } from '../ui/pager.js';
import { SearchBox } from '../ui/search-box.js';
import { type Column, Table } from '../ui/table.js';
import { VisibleText } from '../ui/visible-text.js';
import { DeleteTopicDialog } from './delete-dialog.js';
import { mayCreateAnywhere, mayCreateBelow } from './rights.js';
import { retentionTimeOf } from './topic-summary.js';
import { loadTree, type TreeQuery, type TreeRow } from './tree-rows.js';

function toggle({ branch: { name }, isOpen }: TreeRow, { open, shut, pageToken }: TreeQuery): void {
  const changed = (names: readonly string[], isIn: boolean): string =>
    [...names.filter((other) => other !== name), ...(isIn ? [name] : [])].join(' ');

  setQuery({ open: changed(open, !isOpen), shut: changed(shut, isOpen), page: pageToken }, { replace: true });
}

function NameCell({ row, query }: { row: TreeRow; query: TreeQuery }): VNode {
  const { branch, depth, isOpen, overflow } = row;
  const { name, topic, descendantCount } = branch;
  const ownLevel = name.lastIndexOf('.') + 1;
  const below = hrefOf(['topics'], { prefix: `${name}.` });
  const hasToggle = descendantCount > 0 && overflow === undefined;

  return (
    <div class={`branch ${hasToggle ? '' : 'leaf'}`} style={{ '--depth': depth }}>
      {hasToggle && (
        <IconButton
          icon={isOpen ? 'down' : 'right'}
          label={`Subtopics of ${name}`}
          expanded={isOpen}
          onClick={() => toggle(row, query)}
        />
      )}
      {overflow === undefined ? (
        <a
          class={topic ? 'clip' : 'clip folder'}
          href={topic ? links.topic(name) : below}
          title={name}
          aria-label={name}
        >
          <span class="muted">{name.slice(0, ownLevel)}</span>
          {name.slice(ownLevel)}
        </a>
      ) : (
        <a href={below}>
          See all {formatCount(overflow)} below {name}
        </a>
      )}
      {hasToggle && (
        <span class="count" title={plural(descendantCount, 'subtopic')}>
          <Badge>{formatCount(descendantCount)}</Badge>
        </span>
      )}
    </div>
  );
}

function RowActions({ branch: { name, topic }, onDelete }: { branch: Branch; onDelete: () => void }): VNode {
  const caller = useCaller();
  const { subscribe, manage } = caller.rightsOn(name);
  const gap = <span class="no-action" />;

  return (
    <span class="row-actions">
      {topic && subscribe ? (
        <IconButton icon="inbox" label={`Subscribe to ${name}`} href={links.newSubscription(name)} />
      ) : (
        gap
      )}
      {topic && manage ? (
        <IconButton icon="edit" label={`Edit ${name}`} href={links.topic(name, 'edit')} />
      ) : (
        gap
      )}
      {mayCreateBelow(caller, name) ? (
        <IconButton icon="plus" label={`Add a subtopic to ${name}`} href={links.newTopic(name)} />
      ) : (
        gap
      )}
      {caller.managesTree(name) ? (
        <IconButton icon="trash" label={`Delete ${name}`} onClick={onDelete} />
      ) : (
        gap
      )}
    </span>
  );
}

function columnsOf(query: TreeQuery, onDelete: (name: string) => void): Column<TreeRow>[] {
  const ofTopic =
    (cell: (topic: Topic) => ComponentChildren) =>
    ({ branch: { topic }, overflow }: TreeRow): ComponentChildren =>
      topic && overflow === undefined && cell(topic);

  return [
    { title: 'Name', cell: (row) => <NameCell row={row} query={query} /> },
    {
      title: 'Description',
      kind: 'fill',
      cell: ofTopic(
        ({ settings }) =>
          settings?.description && (
            <span class="muted">
              <VisibleText text={settings.description} />
            </span>
          ),
      ),
    },
    { title: 'Application', cell: ofTopic(({ application }) => application) },
    {
      title: 'Partitions',
      kind: 'number',
      cell: ofTopic(({ settings }) => settings?.partitions),
    },
    { title: 'Replicas', kind: 'number', cell: ofTopic(({ settings }) => settings?.replicas) },
    { title: 'Retention time', kind: 'number', cell: ofTopic(retentionTimeOf) },
    {
      title: 'Actions',
      kind: 'actions',
      cell: ({ branch, overflow }) =>
        overflow === undefined && <RowActions branch={branch} onDelete={() => onDelete(branch.name)} />,
    },
  ];
}

function NoTopics({ prefix }: { prefix: string }): VNode {
  const caller = useCaller();

  if (prefix !== '') {
    return (
      <Empty icon="search" title="No topic has this prefix">
        Search by the start of the whole name, such as orders.pa. Letter case counts.
      </Empty>
    );
  }

  return mayCreateAnywhere(caller) ? (
    <Empty
      icon="tree"
      title="No topics yet"
      action={<Button href={links.newTopic()}>Create the first</Button>}
    >
      A topic is a log of messages. Dots in its name, as in orders.paid, give it a place in the tree.
    </Empty>
  ) : (
    <Empty icon="tree" title="No topics for you yet">
      Ask an admin for a role with a grant on one.
    </Empty>
  );
}

export function TopicList(): VNode {
  const caller = useCaller();
  const [doomed, setDoomed] = useState<string>();
  const [prefix, pageToken, open, shut] = [
    normalizeTopicName(useQuery('prefix')),
    useQuery('page'),
    useQuery('open'),
    useQuery('shut'),
  ];
  const query = {
    prefix,
    pageToken,
    open: open.split(' ').filter(Boolean),
    shut: shut.split(' ').filter(Boolean),
  };
  const data = useData((signal) => loadTree(query, signal), [prefix, pageToken, open, shut], {
    keep: true,
    pollMs: 10_000,
  });
  const create = mayCreateAnywhere(caller) && (
    <Button kind="primary" icon="plus" href={links.newTopic()}>
      Create topic
    </Button>
  );

  return (
    <Page title="Topics" actions={create}>
      {data.value?.top.stale && <StaleNotice />}
      <Card flush>
        <div class="toolbar">
          <SearchBox label="Search by prefix" />
        </div>
        <Loaded data={data}>
          {({ top, rows }) => (
            <>
              <Table
                label="Topics"
                columns={columnsOf(query, setDoomed)}
                rows={rows}
                keyOf={({ branch, depth }) => `${depth} ${branch.name}`}
                empty={<NoTopics prefix={prefix} />}
              />
              <Pager rows={rows} next={top.nextPageToken}>
                {top.total > 0 && `${plural(top.total, 'name')} at this level`}
              </Pager>
            </>
          )}
        </Loaded>
      </Card>
      {doomed !== undefined && (
        <DeleteTopicDialog name={doomed} onClose={() => setDoomed(undefined)} onDeleted={data.reload} />
      )}
    </Page>
  );
}

// A topic's messages, newest first: a page of them, or the live tail.

import './messages.css';
import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { Topic } from '../../gen/towpath/v1/admin_pb.js';
import type { ListedMessage, ListMessagesResponse } from '../../gen/towpath/v1/browse_pb.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { formatBytes } from '../../base/rough-size.js';
import { formatCount, formatTime, numbered, plural } from '../data/format.js';
import { type Data, useData } from '../data/use-data.js';
import { links } from '../shell/links.js';
import { setQuery, useQuery } from '../shell/router.js';
import { isCompactedTopic } from '../topics/compaction.js';
import { mayTrace } from '../topics/rights.js';
import { Button } from '../ui/button.js';
import { Empty, Loaded } from '../ui/loaded.js';
import { Tags } from '../ui/message-viewer.js';
import { Badge, Card, None, Notice } from '../ui/page.js';
import { handFocusToPager, Pager } from '../ui/pager.js';
import { type Column, Opener, Table } from '../ui/table.js';
import { KeyCell } from '../ui/visible-text.js';
import { gapsOf } from './gaps.js';
import { MessageDetail } from './message-detail.js';
import { type Filter, FilterForm, requestOf, useFilter } from './message-filter.js';
import { useTail } from './use-tail.js';
import { ValuePreview } from './value-preview.js';

const PAGE_SIZE = 50;
const SHOWN_TAGS = 3;
const GAP_NOTE = 'Compaction and transactions leave gaps: offsets that have no message.';

interface Rows {
  readonly topic: string;
  readonly isTraceable: boolean;
  readonly inCompacted: boolean;
  readonly gaps: ReadonlyMap<string, bigint>;
  readonly openId: string | undefined;
  readonly toggle: (id: string) => void;
}

function OffsetCell({ offset, gap }: { offset: bigint; gap: bigint | undefined }): VNode {
  return (
    <>
      {gap !== undefined && (
        <span class="gap muted" title={`No message is at the ${plural(gap, 'offset')} before this one`}>
          after a gap of {formatCount(gap)}{' '}
        </span>
      )}
      {String(offset)}
    </>
  );
}

function columnsOf({ topic, isTraceable, inCompacted, gaps, openId, toggle }: Rows): Column<ListedMessage>[] {
  const timeCell = ({ id, appendTimeMs }: ListedMessage): VNode => {
    const [date, clock] = formatTime(appendTimeMs, true).split(' ');

    return (
      <Opener label={`Message ${id}`} isOpen={id === openId} onToggle={() => toggle(id)}>
        <time>
          <span class="muted">{date} </span>
          {clock}
        </time>
      </Opener>
    );
  };

  return [
    { title: 'Time', cell: timeCell },
    { title: 'Partition', kind: 'number', cell: ({ partition }) => partition },
    {
      title: 'Offset',
      kind: 'number',
      cell: ({ id, offset }) => <OffsetCell offset={offset} gap={gaps.get(id)} />,
    },
    { title: 'Key', cell: ({ record }) => <KeyCell bytes={record?.key} /> },
    {
      title: 'Value',
      kind: 'fill',
      cell: ({ record }) => <ValuePreview record={record} inCompacted={inCompacted} />,
    },
    {
      title: 'Tags',
      cell: ({ record: { tags = [] } = {}, truncated }) => (
        <div class="clip">
          {truncated ? <None>…</None> : <Tags tags={tags.slice(0, SHOWN_TAGS)} />}
          {tags.length > SHOWN_TAGS && ' …'}
        </div>
      ),
    },
    { title: 'Size', kind: 'number', cell: ({ valueBytes }) => formatBytes(valueBytes) },
    {
      title: 'Trace',
      kind: 'actions',
      cell: ({ id }) =>
        isTraceable && (
          <a href={links.trace(topic, id)} aria-label={`Trace ${id}`}>
            Trace
          </a>
        ),
    },
  ];
}

function adviceOn({ key, tag, time, offset, partition }: Filter): string {
  const advice = [
    (key || tag) && 'A key or a tag must match exactly.',
    time && 'The list goes back from that time, so try a later one.',
    offset && 'The list goes back from that offset, so try a higher one.',
    partition && `Only partition ${partition} was looked at.`,
  ];

  return advice.filter(Boolean).join(' ') || 'There are no older messages.';
}

function NoMessages({
  page,
  filter,
  isSearch,
}: {
  page: ListMessagesResponse;
  filter: Filter;
  isSearch: boolean;
}): VNode {
  const isFiltered = useQuery('page') !== '' || Object.values(filter).some(Boolean);

  const lookFurther = (): void => {
    setQuery({ page: page.nextPageToken, live: '' });
    handFocusToPager();
  };

  if (page.nextPageToken !== '') {
    return (
      <Empty
        icon="search"
        title={isSearch ? 'No match so far' : 'No message so far'}
        action={<Button onClick={lookFurther}>Look further back</Button>}
      >
        {isSearch
          ? `Keys and tags have no index, and this looked at ${plural(page.scanned, 'message')}.`
          : GAP_NOTE}
      </Empty>
    );
  }

  return isFiltered ? (
    <Empty icon="search" title="No message matches">
      {adviceOn(filter)}
    </Empty>
  ) : (
    <Empty title="No messages">None has been published yet, or all have aged out or been deleted.</Empty>
  );
}

function Shortfalls({ page: { stale, missingPartitions } }: { page: ListMessagesResponse }): VNode {
  return (
    <>
      {stale && <Notice tone="warn">A partition has no leader, so there may be newer messages.</Notice>}
      {missingPartitions.length > 0 && (
        <Notice tone="warn">
          Messages may be missing, because {numbered('partition', missingPartitions)} could not be read.
        </Notice>
      )}
    </>
  );
}

function summaryOf(
  { messages: { length: count }, scanned }: ListMessagesResponse,
  { isLive, isSearch }: { isLive: boolean; isSearch: boolean },
): string {
  if (isLive) {
    return `The newest ${PAGE_SIZE} at most. On a fast topic, others pass unseen.`;
  }

  return isSearch && scanned > count
    ? `${formatCount(count)} of the ${formatCount(scanned)} looked at`
    : plural(count, 'message');
}

function TailSwitch({
  isLive,
  halt,
  reload,
}: {
  isLive: boolean;

  /** Why a live tail does not move. */
  halt: string | undefined;
  reload: () => unknown;
}): VNode {
  return (
    <div class="row tail-switch">
      {isLive ? (
        <Badge tone={halt ? 'warn' : 'good'}>{halt ?? 'Live'}</Badge>
      ) : (
        <Button icon="refresh" label="Refresh" onClick={reload} />
      )}
      <Button
        icon={isLive ? 'pause' : 'play'}
        onClick={() => setQuery(isLive ? { live: '' } : { live: '1', offset: '', time: '' })}
      >
        {isLive ? 'Stop' : 'Live tail'}
      </Button>
    </div>
  );
}

export function MessageList({ topic, changeCount }: { topic: Topic; changeCount: number }): VNode {
  const { name } = topic;
  const caller = useCaller();
  const { subscribeTags } = caller.rightsOn(name);
  const filter = useFilter();
  const isLive = useQuery('live') !== '';
  const pageToken = useQuery('page');
  const view = JSON.stringify([filter, pageToken, isLive, changeCount]);

  // An open message holds the page that it is on, or the tail would sweep it away.
  const [open, setOpen] = useState<{ id: string; page: ListMessagesResponse; view: string }>();
  const held = open?.view === view ? open : undefined;
  const request = { ...requestOf(filter, subscribeTags), topic: name, pageToken, pageSize: PAGE_SIZE };
  const isSearch = Boolean(filter.key || request.tags?.length);
  const isTraceable = mayTrace(caller, name);
  const inCompacted = isCompactedTopic(topic);
  const tail = useTail(isLive ? request : undefined, JSON.stringify([name, view, subscribeTags]));
  const listing = useData(
    async (signal) => (isLive ? undefined : api.admin.listMessages(request, { signal })),
    [name, view],
    { pollMs: 0 },
  );
  const data: Data<ListMessagesResponse | undefined> = isLive ? tail : listing;

  useEffect(() => setOpen(undefined), [view]);

  const reload = (): Promise<void> => {
    setOpen(undefined);

    return data.reload();
  };

  const tableOf = (page: ListMessagesResponse): VNode => {
    const toggle = (id: string): void => setOpen(id === held?.id ? undefined : { id, page, view });
    const gaps = gapsOf(isSearch ? [] : page.messages);

    return (
      <>
        <Shortfalls page={page} />
        <Table
          label="Messages"
          columns={columnsOf({ topic: name, isTraceable, inCompacted, gaps, openId: held?.id, toggle })}
          rows={page.messages}
          keyOf={({ id }) => id}
          detailOf={(message) =>
            message.id === held?.id && (
              <MessageDetail topic={name} message={message} inCompacted={inCompacted} />
            )
          }
          empty={<NoMessages page={page} filter={filter} isSearch={isSearch} />}
        />
        <Pager next={isLive ? '' : page.nextPageToken}>
          {page.messages.length > 0 && summaryOf(page, { isLive, isSearch })}
          {gaps.size > 0 && <span class="minor"> · {GAP_NOTE}</span>}
        </Pager>
      </>
    );
  };

  return (
    <Card flush>
      <div class="toolbar message-bar">
        <FilterForm
          filter={filter}
          partitionCount={topic.settings?.partitions ?? 1}
          allowedTags={subscribeTags}
          onSame={reload}
        />
        <TailSwitch
          isLive={isLive}
          halt={tail.error ? 'Interrupted' : held && 'Held while open'}
          reload={reload}
        />
      </div>
      <Loaded data={data}>{(page) => page && tableOf(held?.page ?? page)}</Loaded>
    </Card>
  );
}

// The messages that wait to enter a topic, the one that is due first on top.

import type { VNode } from 'preact';
import { TowpathError } from '../../base/error.js';
import type { Topic } from '../../gen/towpath/v1/admin_pb.js';
import type { ScheduledMessage } from '../../gen/towpath/v1/schedule_pb.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { formatBytes } from '../../base/rough-size.js';
import { formatRelative, plural } from '../data/format.js';
import { useData } from '../data/use-data.js';
import { useQuery } from '../shell/router.js';
import { isCompactedTopic } from '../topics/compaction.js';
import { Button } from '../ui/button.js';
import { confirm } from '../ui/dialog.js';
import { Empty, Loaded } from '../ui/loaded.js';
import { RecordViewer } from '../ui/message-viewer.js';
import { Card, Notice, Time } from '../ui/page.js';
import { Pager } from '../ui/pager.js';
import { type Column, Opener, Table } from '../ui/table.js';
import { toast } from '../ui/toast.js';
import { HELD_NOTE, type OpenRow, useOpenRow } from '../ui/use-open-row.js';
import { KeyCell } from '../ui/visible-text.js';
import { ValuePreview } from './value-preview.js';

const PAGE_SIZE = 50;

function askToCancel(topic: string, { id, deliverAtMs }: ScheduledMessage, reload: () => unknown): void {
  confirm({
    title: 'Cancel this message?',
    body: (
      <>
        It is due at <Time ms={deliverAtMs} />. It will never enter {topic}, and cannot be brought back.
      </>
    ),
    action: 'Cancel the message',
    refusal: 'Keep it',
    danger: true,

    async run({ isRepeat }) {
      try {
        await api.admin.cancelScheduled({ topic, id });
        toast('Cancelled the message.');
      } catch (error) {
        if (!isRepeat || TowpathError.from(error).reason !== 'MESSAGE_NOT_SCHEDULED') {
          throw error;
        }

        toast(
          'The message is no longer scheduled: the first attempt cancelled it, or it has entered the topic.',
          'bad',
        );
      } finally {
        reload();
      }
    },
  });
}

function Detail({ message }: { message: ScheduledMessage }): VNode {
  const { id, partition, deliverAtMs, record, truncated, valueBytes } = message;
  const facts = { Id: <code>{id}</code>, Partition: partition, Due: <Time ms={deliverAtMs} as="precise" /> };

  return (
    <div class="stack">
      {truncated && (
        <Notice>
          Only the start of its key and its value are shown, and no headers or tags. The value has{' '}
          {formatBytes(valueBytes)}.
        </Notice>
      )}
      {record && <RecordViewer record={record} facts={facts} />}
    </div>
  );
}

interface Rows extends OpenRow {
  readonly inCompacted: boolean;

  /** Absent for a caller who may not. */
  readonly cancel: ((message: ScheduledMessage) => void) | undefined;
}

function columnsOf({ inCompacted, openId, toggle, cancel }: Rows): Column<ScheduledMessage>[] {
  const dueCell = ({ id, deliverAtMs }: ScheduledMessage): VNode => (
    <Opener label={`Message ${id}`} isOpen={id === openId} onToggle={() => toggle(id)}>
      <span>
        <Time ms={deliverAtMs} /> <span class="muted">{formatRelative(deliverAtMs)}</span>
      </span>
    </Opener>
  );

  return [
    { title: 'Due', cell: dueCell },
    { title: 'Partition', kind: 'number', cell: ({ partition }) => partition },
    { title: 'Key', cell: ({ record }) => <KeyCell bytes={record?.key} /> },
    {
      title: 'Value',
      kind: 'fill',
      cell: ({ record }) => <ValuePreview record={record} inCompacted={inCompacted} />,
    },
    { title: 'Size', kind: 'number', cell: ({ valueBytes }) => formatBytes(valueBytes) },
    {
      title: 'Actions',
      kind: 'actions',
      cell: (message) =>
        cancel && (
          <Button small label={`Cancel ${message.id}`} onClick={() => cancel(message)}>
            Cancel
          </Button>
        ),
    },
  ];
}

export function ScheduledList({ topic, changeCount }: { topic: Topic; changeCount: number }): VNode {
  const { name } = topic;
  const { publish, publishTags, manage } = useCaller().rightsOn(name);
  const mayCancel = manage || (publish && publishTags.length === 0);
  const pageToken = useQuery('page');
  const inputs = [name, pageToken, changeCount];
  const latest = useData(
    (signal) => api.admin.listScheduled({ topic: name, pageToken, pageSize: PAGE_SIZE }, { signal }),
    inputs,
  );
  const { data, openId, toggle } = useOpenRow(latest, inputs);
  const columns = columnsOf({
    inCompacted: isCompactedTopic(topic),
    openId,
    toggle,
    cancel: mayCancel ? (message) => askToCancel(name, message, data.reload) : undefined,
  });
  const empty = (
    <Empty title="No scheduled messages">
      A message that is published with a time to deliver waits here until then.
    </Empty>
  );

  return (
    <Card flush>
      <Loaded data={data}>
        {({ messages, nextPageToken, total }) => (
          <>
            <Table
              label="Scheduled messages"
              columns={columns}
              rows={messages}
              keyOf={({ id }) => id}
              detailOf={(message) => message.id === openId && <Detail message={message} />}
              empty={empty}
            />
            <Pager rows={messages} next={nextPageToken}>
              {openId === undefined ? total > 0n && `${plural(total, 'message')} in all` : HELD_NOTE}
            </Pager>
          </>
        )}
      </Loaded>
    </Card>
  );
}

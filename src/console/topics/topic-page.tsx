// One topic: its heading and actions, and the tab that the URL names.

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Endpoint, Partition, Topic } from '../../gen/towpath/v1/admin_pb.js';
import { api } from '../data/api.js';
import { type Caller, useCaller } from '../data/caller.js';
import { useData } from '../data/use-data.js';
import { MessageList } from '../messages/message-list.js';
import { PublishDialog } from '../messages/publish-dialog.js';
import { ScheduledList } from '../messages/scheduled-list.js';
import { TraceView } from '../messages/trace-view.js';
import { links } from '../shell/links.js';
import { hrefOf, navigate } from '../shell/router.js';
import { SubscriptionTable } from '../subscriptions/subscription-table.js';
import { Button } from '../ui/button.js';
import { HistoryCharts } from '../ui/history-charts.js';
import { Forbidden, Loaded, NotFound } from '../ui/loaded.js';
import { Badge, Page, StaleNotice } from '../ui/page.js';
import { Tabs } from '../ui/tabs.js';
import { VisibleText } from '../ui/visible-text.js';
import { CompactButton, isCompactedTopic } from './compaction.js';
import { DeleteTopicDialog } from './delete-dialog.js';
import { Endpoints } from './endpoints.js';
import { ImportNotice, isImporting } from './import-mark.js';
import { Permissions } from './permissions.js';
import { mayCreateBelow, mayReadAll, mayTrace } from './rights.js';
import { TopicSummary } from './topic-summary.js';

interface Shown {
  readonly topic: Topic;
  readonly partitions: readonly Partition[];
  readonly endpoints: readonly Endpoint[];

  /** Rises with each change to its messages that is made from this page. */
  readonly changeCount: number;
}

interface TopicTab {
  readonly id: string;
  readonly label: string;
  readonly render: (shown: Shown) => VNode;

  /** Why the caller may not see it, if so. */
  readonly refusal?: (caller: Caller, name: string) => string | false;
}

const CHARTS = ['messages', 'bytes', 'lag', 'lagTime', 'pushes', 'pushDelay'] as const;

const TABS: readonly TopicTab[] = [
  { id: '', label: 'Summary', render: (shown) => <TopicSummary {...shown} /> },
  {
    id: 'messages',
    label: 'Messages',
    render: (shown) => <MessageList {...shown} />,
    refusal: (caller, name) =>
      !caller.rightsOn(name).subscribe && 'Reading messages takes a subscribe grant.',
  },
  {
    id: 'scheduled',
    label: 'Scheduled',
    render: (shown) => <ScheduledList {...shown} />,
    refusal: (caller, name) =>
      !mayReadAll(caller, name) && 'Seeing scheduled messages takes a subscribe grant without tags.',
  },
  {
    id: 'subscriptions',
    label: 'Subscriptions',
    render: ({ topic }) => <SubscriptionTable topic={topic.name} />,
  },
  {
    id: 'charts',
    label: 'Charts',
    render: ({ topic }) => <HistoryCharts title="History" topic={topic.name} charts={CHARTS} />,
  },
  { id: 'permissions', label: 'Permissions', render: ({ topic }) => <Permissions topic={topic} /> },
  { id: 'endpoints', label: 'Endpoints', render: (shown) => <Endpoints {...shown} /> },
  {
    id: 'trace',
    label: 'Trace',
    render: ({ topic }) => <TraceView topic={topic.name} />,
    refusal: (caller, name) =>
      !mayTrace(caller, name) && 'Tracing takes a manage grant, or a subscribe grant without tags.',
  },
];

function crumbsOf(name: string): { label: string; href: string }[] {
  const levels = name.split('.').slice(0, -1);
  const above = levels.map((label, place) => ({
    label,
    href: hrefOf(['topics'], { prefix: levels.slice(0, place + 1).join('.') }),
  }));

  return [{ label: 'Topics', href: '/topics' }, ...above];
}

function Actions({ topic, onChanged }: { topic: Topic; onChanged: () => void }): VNode {
  const { name } = topic;
  const caller = useCaller();
  const { publish, subscribe, manage } = caller.rightsOn(name);
  const [dialog, setDialog] = useState<'publish' | 'delete'>();
  const onClose = (): void => setDialog(undefined);

  return (
    <>
      {publish && (
        <Button
          kind="primary"
          disabled={isImporting(topic) && 'It is being imported'}
          onClick={() => setDialog('publish')}
        >
          Publish
        </Button>
      )}
      {subscribe && <Button href={links.newSubscription(name)}>Subscribe</Button>}
      {mayCreateBelow(caller, name) && <Button href={links.newTopic(name)}>Add subtopic</Button>}
      {manage && isCompactedTopic(topic) && <CompactButton name={name} onCompacted={onChanged} />}
      {manage && <Button href={links.topic(name, 'edit')}>Edit</Button>}
      {caller.managesTree(name) && (
        <Button kind="danger" onClick={() => setDialog('delete')}>
          Delete
        </Button>
      )}
      {dialog === 'publish' && <PublishDialog topic={topic} onClose={onClose} onPublished={onChanged} />}
      {dialog === 'delete' && (
        <DeleteTopicDialog name={name} onClose={onClose} onDeleted={() => navigate('/topics')} />
      )}
    </>
  );
}

export function TopicPage({ name, tab }: { name: string; tab: string }): VNode {
  const caller = useCaller();
  const [changeCount, setChangeCount] = useState(0);
  const data = useData((signal) => api.admin.getTopic({ name }, { signal }), [name]);
  const topic = data.value?.topic;
  const current = TABS.find(({ id }) => id === tab);
  const refusal = current?.refusal?.(caller, name);
  const tabs = TABS.filter((one) => !one.refusal?.(caller, name)).map((one) => ({
    ...one,
    href: links.topic(name, one.id),
  }));

  const onChanged = (): void => {
    setChangeCount((count) => count + 1);
    void data.reload();
  };

  if (current === undefined) {
    return <NotFound />;
  }

  return (
    <Page
      title={name}
      crumbs={crumbsOf(name)}
      badges={topic && isImporting(topic) && <Badge tone="warn">Importing</Badge>}
      description={topic?.settings?.description && <VisibleText text={topic.settings.description} />}
      actions={topic && <Actions topic={topic} onChanged={onChanged} />}
    >
      <Loaded data={data}>
        {({ partitions, endpoints, stale }) => (
          <>
            <Tabs label="Topic" tabs={tabs} current={tab} />
            {stale && <StaleNotice />}
            {topic && isImporting(topic) && <ImportNotice />}
            {refusal ? (
              <Forbidden>{refusal}</Forbidden>
            ) : (
              topic && current.render({ topic, partitions, endpoints, changeCount })
            )}
          </>
        )}
      </Loaded>
    </Page>
  );
}

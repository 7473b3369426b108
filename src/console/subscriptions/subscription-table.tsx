// Lists of subscriptions: all of them, and those of a topic and its descendants.

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { Scope } from '../../gen/towpath/v1/broker_pb.js';
import { DeliveryType } from '../../gen/towpath/v1/record_pb.js';
import type { Subscription } from '../../gen/towpath/v1/subscription_pb.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { formatCount, plural } from '../data/format.js';
import { useData } from '../data/use-data.js';
import { links } from '../shell/links.js';
import { Button, IconButton } from '../ui/button.js';
import { Empty } from '../ui/loaded.js';
import { DELIVERY_TYPE_NAMES } from '../ui/message-viewer.js';
import { Badge, Card, None, Page, StaleNotice } from '../ui/page.js';
import { PrefixList, usePrefixList } from '../ui/prefix-list.js';
import type { Column } from '../ui/table.js';
import { Expiry, StateBadge, Target } from './labels.js';
import { loadProgress, type Progress } from './progress.js';
import { loadReadersAbove, ReadersAbove } from './readers-above.js';
import { RenewDialog } from './renew-dialog.js';
import { mayControl, mayDelete, mayDescribe, maySubscribeAnywhere } from './rights.js';
import { confirmDelete } from './subscription-actions.js';

const PROGRESS_POLL_MS = 15_000;
const SCOPE_NOTES: Partial<Record<Scope, string>> = {
  [Scope.CHILDREN]: ', the level below',
  [Scope.TREE]: ' and all below',
};

function nameCell({ topic, name, settings }: Subscription): VNode {
  return (
    <div class="listed-name">
      <a class="clip" href={links.subscription(topic, name)} title={name}>
        {name}
      </a>
      <span class="clip muted" title={topic}>
        {topic}
        {SCOPE_NOTES[settings?.scope ?? Scope.TOPIC]}
      </span>
    </div>
  );
}

function deliveryCell({ type, settings, memberCount }: Subscription): VNode {
  const isPull = type === DeliveryType.PULL;

  return (
    <span class="delivery">
      <Badge tone={isPull ? 'neutral' : 'info'}>{DELIVERY_TYPE_NAMES[type]}</Badge>
      <span class="muted">{isPull ? plural(memberCount, 'member') : <Target settings={settings} />}</span>
    </span>
  );
}

function lagCell(progress: Progress | undefined): VNode {
  if (progress === undefined) {
    return <None />;
  }

  const { lag, retrying, unanswered } = progress;
  const trouble =
    unanswered > 0
      ? `${plural(unanswered, 'partition')} did not answer`
      : retrying > 0
        ? `${formatCount(retrying)} waiting for a retry`
        : undefined;

  return (
    <span class={trouble && 'text-warn'} title={trouble}>
      {unanswered > 0 && '≥ '}
      {formatCount(lag)}
    </span>
  );
}

function deadLettersCell({ topic, name }: Subscription, progress: Progress | undefined): VNode {
  if (!progress?.deadLettered) {
    return progress?.unanswered === 0 ? <>0</> : <None />;
  }

  return (
    <a
      href={links.subscription(topic, name, 'dead-letters')}
      title="So far, with those since redriven or purged"
    >
      {progress.unanswered > 0 && '≥ '}
      {formatCount(progress.deadLettered)}
    </a>
  );
}

function columnsOf(progress: ReadonlyMap<number, Progress> | undefined): Column<Subscription>[] {
  return [
    { title: 'Name', cell: nameCell },
    { title: 'State', cell: ({ state }) => <StateBadge state={state} /> },
    { title: 'Delivery', kind: 'fill', cell: deliveryCell },
    { title: 'Lag', kind: 'number', cell: ({ id }) => lagCell(progress?.get(id)) },
    {
      title: 'Dead-lettered',
      kind: 'number',
      cell: (one) => deadLettersCell(one, progress?.get(one.id)),
    },
    { title: 'Durable', cell: ({ settings }) => (settings?.durable ? 'Yes' : 'No') },
    { title: 'Expires', cell: ({ expireTimeMs }) => <Expiry expireTimeMs={expireTimeMs} /> },
    { title: 'Creator', cell: ({ creator }) => creator || <None /> },
  ];
}

function NoSubscriptions({ topic, isRead }: { topic: string | undefined; isRead: boolean }): VNode {
  const caller = useCaller();
  const maySubscribe = topic === undefined ? maySubscribeAnywhere(caller) : caller.rightsOn(topic).subscribe;

  return (
    <Empty
      title={
        isRead
          ? 'No subscriptions of its own'
          : caller.admin
            ? 'No subscriptions yet'
            : 'No subscriptions for you yet'
      }
      action={maySubscribe && <Button href={links.newSubscription(topic)}>Create the first</Button>}
    >
      A subscription keeps a place in a topic. Your programs pull from it, or the broker pushes to a URL, a
      topic or a mailbox.
    </Empty>
  );
}

export function SubscriptionTable({ topic }: { topic?: string }): VNode {
  const caller = useCaller();
  const [renewing, setRenewing] = useState<Subscription>();
  const data = usePrefixList(
    (request, options) => api.admin.listSubscriptions({ ...request, topic }, options),
    topic,
  );
  const listed = data.value?.subscriptions.filter((one) => mayDescribe(caller, one)) ?? [];
  const progress = useData(
    (signal) => loadProgress(listed, signal),
    listed.map(({ id }) => id),
    { pollMs: PROGRESS_POLL_MS, keep: true },
  );
  const above = useData(
    async (signal) => (topic === undefined ? [] : loadReadersAbove(topic, signal)),
    [topic],
    { pollMs: PROGRESS_POLL_MS },
  );
  const readers = above.value ?? [];

  const actionsCell = (one: Subscription): VNode => (
    <span class="row-actions">
      {mayControl(caller, one) && (
        <IconButton
          icon="refresh"
          label={`Renew ${one.name} of ${one.topic}`}
          onClick={() => setRenewing(one)}
        />
      )}
      {mayDelete(caller, one) && (
        <IconButton
          icon="trash"
          label={`Unsubscribe ${one.name} from ${one.topic}`}
          onClick={() => confirmDelete(one, 'Unsubscribe', data.reload)}
        />
      )}
    </span>
  );

  const columns: Column<Subscription>[] = [
    ...columnsOf(progress.value),
    { title: 'Actions', kind: 'actions', cell: actionsCell },
  ];

  // A topic's page has a notice of its own.
  return (
    <>
      {topic === undefined && data.value?.stale && <StaleNotice />}
      <PrefixList
        label="Subscriptions"
        data={data}
        rowsOf={(page) => page.subscriptions}
        columns={columns}
        keyOf={({ id }) => id}
        empty={<NoSubscriptions topic={topic} isRead={readers.length > 0} />}
      />
      {topic !== undefined && readers.length > 0 && (
        <Card
          title="Also read by"
          description="These belong to a topic above, and their scope covers this one."
        >
          <ReadersAbove name={topic} readers={readers} />
        </Card>
      )}
      {renewing && (
        <RenewDialog subscription={renewing} onClose={() => setRenewing(undefined)} onChanged={data.reload} />
      )}
    </>
  );
}

export function SubscriptionList(): VNode {
  const create = maySubscribeAnywhere(useCaller()) && (
    <Button kind="primary" icon="plus" href={links.newSubscription()}>
      Create subscription
    </Button>
  );

  return (
    <Page title="Subscriptions" actions={create}>
      <SubscriptionTable />
    </Page>
  );
}

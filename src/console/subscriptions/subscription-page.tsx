// One subscription: its heading and actions, and the tab that the URL names.

import type { VNode } from 'preact';
import { DeliveryType } from '../../gen/towpath/v1/record_pb.js';
import type { GetSubscriptionResponse, Subscription } from '../../gen/towpath/v1/subscription_pb.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { useData } from '../data/use-data.js';
import { links } from '../shell/links.js';
import { HistoryCharts } from '../ui/history-charts.js';
import { Forbidden, Loaded, NotFound } from '../ui/loaded.js';
import { Page, StaleNotice } from '../ui/page.js';
import { Tabs } from '../ui/tabs.js';
import { Attempts } from './attempts.js';
import { DeadLetters } from './dead-letters.js';
import { StateBadge, SUBSCRIPTIONS_CRUMB } from './labels.js';
import { SubscriptionActions } from './subscription-actions.js';
import { SubscriptionSummary } from './subscription-summary.js';

const TABS = [
  { id: '', label: 'Summary' },
  { id: 'attempts', label: 'Attempts' },
  { id: 'dead-letters', label: 'Dead letters' },
  { id: 'charts', label: 'Charts' },
];
const PULL_CHARTS = ['lag', 'lagTime', 'deadLetters'] as const;
const PUSH_CHARTS = ['lag', 'lagTime', 'pushes', 'pushDelay', 'deadLetters'] as const;

interface TabProps extends Pick<GetSubscriptionResponse, 'members' | 'partitions'> {
  readonly tab: string;
  readonly subscription: Subscription;
}

function TabContent({ tab, ...shown }: TabProps): VNode {
  const { subscription } = shown;
  const { topic, name, type } = subscription;
  const mayRead = useCaller().rightsOn(topic).subscribe;

  switch (tab) {
    case 'attempts':
      return <Attempts subscription={subscription} />;
    case 'dead-letters':
      return mayRead ? (
        <DeadLetters subscription={subscription} />
      ) : (
        <Forbidden>Reading dead letters takes a subscribe grant.</Forbidden>
      );
    case 'charts':
      return (
        <HistoryCharts
          title="History"
          topic={topic}
          subscription={name}
          charts={type === DeliveryType.PULL ? PULL_CHARTS : PUSH_CHARTS}
        />
      );
    default:
      return <SubscriptionSummary {...shown} />;
  }
}

export function SubscriptionPage({ topic, name, tab }: { topic: string; name: string; tab: string }): VNode {
  const data = useData((signal) => api.admin.getSubscription({ topic, name }, { signal }), [topic, name]);
  const { subscription, partitions = [] } = data.value ?? {};
  const tabs = TABS.map((one) => ({ ...one, href: links.subscription(topic, name, one.id) }));

  if (!TABS.some(({ id }) => id === tab)) {
    return <NotFound />;
  }

  return (
    <Page
      title={name}
      crumbs={[SUBSCRIPTIONS_CRUMB, { label: topic, href: links.topic(topic, 'subscriptions') }]}
      badges={subscription && <StateBadge state={subscription.state} />}
      actions={
        subscription && <SubscriptionActions {...{ subscription, partitions }} onChanged={data.reload} />
      }
    >
      <Loaded data={data}>
        {({ members, stale }) => (
          <>
            <Tabs label="Subscription" tabs={tabs} current={tab} />
            {stale && <StaleNotice />}
            {subscription && <TabContent {...{ tab, subscription, members, partitions }} />}
          </>
        )}
      </Loaded>
    </Page>
  );
}

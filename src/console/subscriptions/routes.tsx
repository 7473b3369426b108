// The URLs of the subscriptions' views.

import './subscriptions.css';
import { normalizeTopicName } from '../../base/topic-name.js';
import type { Route } from '../shell/router.js';
import { EditSubscription, NewSubscription } from './subscription-form.js';
import { SubscriptionPage } from './subscription-page.js';
import { SubscriptionList } from './subscription-table.js';

export const subscriptionRoutes: readonly Route[] = [
  { path: '/subscriptions', render: () => <SubscriptionList /> },
  { path: '/subscriptions/new', render: () => <NewSubscription /> },
  {
    path: '/subscriptions/:topic/:name/edit',
    render: (topic, name) => (
      <EditSubscription key={`${topic} ${name}`} topic={normalizeTopicName(topic)} name={name} />
    ),
  },
  {
    path: '/subscriptions/:topic/:name/:tab?',
    render: (topic, name, tab) => (
      <SubscriptionPage key={`${topic} ${name}`} topic={normalizeTopicName(topic)} name={name} tab={tab} />
    ),
  },
];

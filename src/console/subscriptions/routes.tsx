// The URLs of these views.

import type { Route } from '../shell/router.js';
import { Page } from '../ui/page.js';

export const subscriptionRoutes: readonly Route[] = [
  { path: '/subscriptions', render: () => <Page title="Subscriptions" /> },
  { path: '/subscriptions/new', render: () => <Page title="New subscription" /> },
  { path: '/subscriptions/:topic/:name/:tab?', render: () => <Page title="Subscription" /> },
];

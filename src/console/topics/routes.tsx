// The URLs of these views.

import type { Route } from '../shell/router.js';
import { Page } from '../ui/page.js';

export const topicRoutes: readonly Route[] = [{ path: '/topics', render: () => <Page title="Topics" /> }];

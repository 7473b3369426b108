// The URLs of these views.

import type { Route } from '../shell/router.js';
import { Page } from '../ui/page.js';

export const overviewRoutes: readonly Route[] = [{ path: '/', render: () => <Page title="Overview" /> }];

// The URL of the list of quotas. One application's is on its own page.

import './quotas.css';
import type { Route } from '../shell/router.js';
import { QuotaList } from './quota-list.js';

export const quotaRoutes: readonly Route[] = [{ path: '/quotas', render: () => <QuotaList /> }];

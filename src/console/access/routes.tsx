// The URLs of these views.

import type { Route } from '../shell/router.js';
import { Page } from '../ui/page.js';

export const accessRoutes: readonly Route[] = [
  { path: '/applications', render: () => <Page title="Applications" /> },
  { path: '/users', render: () => <Page title="Users" /> },
  { path: '/roles', render: () => <Page title="Roles" /> },
  { path: '/audit', render: () => <Page title="Audit log" /> },
];

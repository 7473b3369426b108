// The URLs of the views of who may call, and of what they did.

import type { Route } from '../shell/router.js';
import { ApplicationList } from './application-list.js';
import { ApplicationPage } from './application-page.js';
import { AuditLog } from './audit-log.js';
import { RoleList, RolePage } from './roles.js';
import { UserList, UserPage } from './users.js';

export const accessRoutes: readonly Route[] = [
  { path: '/applications', render: () => <ApplicationList /> },
  { path: '/applications/:name', render: (name) => <ApplicationPage key={name} name={name} /> },
  { path: '/users', render: () => <UserList /> },
  { path: '/users/:name', render: (name) => <UserPage key={name} name={name} /> },
  { path: '/roles', render: () => <RoleList /> },
  { path: '/roles/:name', render: (name) => <RolePage key={name} name={name} /> },
  { path: '/audit', render: () => <AuditLog /> },
];

// The URLs of the consumer groups' views.

import './groups.css';
import type { VNode } from 'preact';
import { type Route, useQuery } from '../shell/router.js';
import { NotFound } from '../ui/loaded.js';
import { GroupList } from './group-list.js';
import { GroupPage } from './group-page.js';

function NamedGroup(): VNode {
  const name = useQuery('name');

  return name === '' ? <NotFound /> : <GroupPage key={name} name={name} />;
}

export const groupRoutes: readonly Route[] = [
  { path: '/groups', render: () => <GroupList /> },
  { path: '/groups/show', render: () => <NamedGroup /> },
];

// The first page. The cluster's state is for those who manage the whole tree; others see their own part.

import './overview.css';
import type { VNode } from 'preact';
import { ROOT } from '../../base/topic-name.js';
import { useCaller } from '../data/caller.js';
import type { Route } from '../shell/router.js';
import { ClusterOverview } from './cluster-overview.js';
import { OwnOverview } from './own-overview.js';

function Overview(): VNode {
  return useCaller().managesTree(ROOT) ? <ClusterOverview /> : <OwnOverview />;
}

export const overviewRoutes: readonly Route[] = [{ path: '/', render: () => <Overview /> }];

// Puts the calls of `BackupService` together.

import type { Services } from '../rpc/services.js';
import { exportHandlers } from './backup-export.js';
import { BackupHolds } from './backup-holds.js';
import { importHandlers } from './backup-import.js';
import { BackupRoute } from './backup-route.js';

export function backupHandlers({
  clock,
  metadata,
  changes,
  routes,
  calls,
  everyNode,
}: Pick<Services, 'clock' | 'metadata' | 'changes' | 'routes' | 'calls' | 'everyNode'>): ReturnType<
  typeof exportHandlers
> &
  ReturnType<typeof importHandlers> {
  const route = new BackupRoute(clock, metadata, routes);
  const holds = new BackupHolds(clock, metadata.state, route, calls, everyNode);

  return {
    ...exportHandlers(clock, metadata, route, calls, holds),
    ...importHandlers(metadata, changes, route, calls),
  };
}

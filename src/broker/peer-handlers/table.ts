// What a replica does for calls about its idempotency keys and its scheduled messages.

import type { Replica } from '../../partition/replica.js';
import { pageSchedule } from '../../partition/table/schedule-page.js';
import type { CallHandlers } from '../../peer/calls.js';
import type { Replicas } from '../replicas/replicas.js';

export function tablePeerHandlers(
  replicas: Replicas,
): Pick<CallHandlers, 'claimKeys' | 'findKeys' | 'unschedule' | 'pageSchedule'> {
  const replicaOf = (group: bigint): Replica => replicas.running(Number(group));

  return {
    claimKeys: async ({ group, partition, keys }) => ({
      taken: [...(await replicaOf(group).claims.grant(partition, keys))],
    }),
    findKeys: async ({ group, keys }) => ({ taken: [...(await replicaOf(group).claims.report(keys))] }),
    unschedule: async ({ group, key }) => ({ wasScheduled: await replicaOf(group).scheduler.cancel(key) }),
    pageSchedule: ({ group, ...bounds }, signal) => pageSchedule(replicaOf(group), bounds, signal),
  };
}

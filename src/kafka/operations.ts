// What a client may do, as the bits by which Kafka tells a request's "authorized operations".

import type { Permit } from '../access/permit.js';

const Bit = {
  read: 1 << 3,
  write: 1 << 4,
  create: 1 << 5,
  delete: 1 << 6,
  alter: 1 << 7,
  describe: 1 << 8,
  clusterAction: 1 << 9,
  describeConfigs: 1 << 10,
  alterConfigs: 1 << 11,
  idempotentWrite: 1 << 12,
} as const;

const LOOK = Bit.describe | Bit.describeConfigs;
const MANAGE = Bit.create | Bit.alter | Bit.alterConfigs;

/** Whoever may describe a group may do all else with it. */
export const GROUP_OPERATIONS = Bit.read | Bit.describe | Bit.delete;

/** For a topic that the client may see. */
export function topicOperations(permit: Permit, name: string): number {
  const { publish, subscribe, manage } = permit.rightsOn(name);

  return LOOK | (publish ? Bit.write : 0) | (subscribe ? Bit.read : 0) | (manage ? MANAGE | Bit.delete : 0);
}

export function clusterOperations({ isAdmin }: Permit): number {
  return LOOK | Bit.idempotentWrite | (isAdmin ? MANAGE | Bit.clusterAction : 0);
}

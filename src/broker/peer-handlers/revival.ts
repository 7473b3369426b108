// The steps of accepting a loss, in which newcomers take part too. `cluster/accept-loss.ts` calls for them.

import { TowpathError } from '../../base/error.js';
import { endToWire } from '../../base/log-end.js';
import type { CallHandlers } from '../../peer/calls.js';
import type { Group } from '../../replication/group.js';
import type { GroupHost } from '../../replication/host.js';
import type { Replicas } from '../replicas/replicas.js';

export function revivalPeerHandlers(
  host: GroupHost,
  replicas: Replicas,
): Pick<CallHandlers, 'standing' | 'fence' | 'force' | 'awaitReplicas'> {
  const groupOf = (id: bigint): Group => replicas.running(Number(id), replicas.opened(Number(id))).group;
  const overtaken = ({ name }: Group): TowpathError =>
    new TowpathError('BUSY', `${name} has changed meanwhile. Try again.`);

  return {
    async awaitReplicas(_, signal) {
      await replicas.settle(signal);

      return {};
    },

    async standing(request) {
      const { standing, leader, term } = groupOf(request.group);

      return { isIncomplete: standing === 'incomplete', leader, term: BigInt(term) };
    },

    async fence(request) {
      const group = groupOf(request.group);

      if (!(await host.fence(group, Number(request.term)))) {
        throw overtaken(group);
      }

      return { last: endToWire(group.end) };
    },

    async force({ group: id, term, voters, epoch }) {
      const group = groupOf(id);

      if (!group.step((raft) => raft.force(Number(term), { voters, learners: [], epoch }))) {
        throw overtaken(group);
      }

      return {};
    },
  };
}

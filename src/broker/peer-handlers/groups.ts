// What a coordinator does for an operator's call about its consumer groups.

import { quote, TowpathError } from '../../base/error.js';
import type { Coordinator, Requester } from '../../coordinator/coordinator.js';
import type { Refusal } from '../../coordinator/protocol.js';
import type { Author } from '../../gen/towpath/internal/v1/peer_pb.js';
import type { CallHandlers } from '../../peer/calls.js';
import { type ConsumerGroups, groupNotFound } from '../consumer-groups.js';

const NO_MEMBER = { memberId: '', instanceId: undefined, generation: -1 };

function requesterOf(author: Author | undefined): Requester {
  return { principalId: author?.id ?? 0, isAdmin: author?.admin ?? false };
}

function refuse(name: string, refusal: Refusal | undefined): void {
  switch (refusal) {
    case undefined:
      return;
    case 'GROUP_ID_NOT_FOUND':
      throw groupNotFound(name);
    case 'GROUP_AUTHORIZATION_FAILED':
      throw new TowpathError('PERMISSION_DENIED', `Group ${quote(name)} is another's. Ask an admin.`);
    case 'NON_EMPTY_GROUP':
    case 'UNKNOWN_MEMBER_ID':
      throw new TowpathError('GROUP_IN_USE', `Group ${quote(name)} has members. Stop its consumers first.`);
    case 'INVALID_COMMIT_OFFSET_SIZE':
      throw new TowpathError(
        'LIMIT_REACHED',
        'There is no room for more offsets. Delete a group that is not used.',
      );
    default:
      throw new TowpathError(
        'NO_LEADER',
        'The consumer groups have no coordinator just now. Check "towpath cluster health".',
      );
  }
}

export function groupPeerHandlers(
  groups: ConsumerGroups,
): Pick<CallHandlers, 'listGroupNames' | 'describeGroup' | 'changeGroup' | 'commitImported'> {
  async function current(group: bigint, signal: AbortSignal): Promise<Coordinator> {
    const coordinator = groups.coordinatorAt(Number(group));

    refuse('', coordinator === undefined ? 'NOT_COORDINATOR' : await coordinator.catchUp(signal));

    return coordinator as Coordinator;
  }

  async function allowed(
    { group, name, author }: { group: bigint; name: string; author?: Author | undefined },
    signal: AbortSignal,
  ): Promise<Coordinator> {
    const coordinator = await current(group, signal);

    refuse(name, coordinator.allows(requesterOf(author), name) ? undefined : 'GROUP_AUTHORIZATION_FAILED');

    return coordinator;
  }

  return {
    async listGroupNames({ group, author, prefix, after, limit }, signal) {
      const coordinator = await current(group, signal);
      const names = coordinator.names.filter(
        (name) => name > after && name.startsWith(prefix) && coordinator.allows(requesterOf(author), name),
      );

      return { names: names.sort().slice(0, limit) };
    },

    async describeGroup(request, signal) {
      const { name } = request;
      const coordinator = await allowed(request, signal);
      const group = coordinator.groupOf(name);

      if (group === undefined) {
        throw groupNotFound(name);
      }

      return {
        state: group.state,
        ownerId: coordinator.ownerOf(name),
        offsets: coordinator.offsetsOf(name).map((offset) => ({ ...offset, metadata: '' })),
        members: [...group.members.values()].map(({ id, profile: { clientId, clientHost, instanceId } }) => ({
          id,
          clientId,
          host: clientHost,
          instanceId,
        })),
      };
    },

    async changeGroup(request, signal) {
      const { name, author, offsets, deletes } = request;
      const coordinator = await allowed(request, signal);

      refuse(
        name,
        await (deletes
          ? coordinator.delete(name)
          : coordinator.commit(requesterOf(author), name, NO_MEMBER, offsets)),
      );

      return {};
    },

    async commitImported(request, signal) {
      const { name, offsets } = request;
      const coordinator = await allowed(request, signal);
      const own = new Map(
        coordinator
          .offsetsOf(name)
          .flatMap((each) => (each.isImported ? [] : [[each.partition, each.offset]])),
      );
      const due = offsets.filter(({ partition, offset }) => offset > (own.get(partition) ?? -1n));

      // In nobody's name, so that the group is left for its consumers to take.
      refuse(name, await coordinator.commit(requesterOf(undefined), name, NO_MEMBER, due));

      return {
        keptCount: offsets.filter(({ partition, offset }) => offset < (own.get(partition) ?? 0n)).length,
      };
    },
  };
}

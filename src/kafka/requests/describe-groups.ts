// DescribeGroups: a group's state and members. Their metadata and assignments are shown only while it is stable.
// A group that does not exist is "Dead".

import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { errorOf } from '../errors.js';
import { coordinatorFor } from '../groups.js';
import { GROUP_OPERATIONS } from '../operations.js';

export const DESCRIBE_GROUPS = defineApi({
  name: 'DescribeGroups',
  key: 15,
  versions: [0, 5],
  flexibleSince: 5,
  request: t.struct({ groups: t.array(t.string), includeAuthorizedOperations: t.since(3, t.bool) }),
  response: t.struct({
    throttleTimeMs: t.since(1, t.int32),
    groups: t.rows({
      errorCode: t.int16,
      groupId: t.string,
      state: t.string,
      protocolType: t.string,
      protocol: t.string,
      members: t.rows({
        memberId: t.string,
        instanceId: t.since(4, t.nullableString),
        clientId: t.string,
        clientHost: t.string,
        metadata: t.bytes,
        assignment: t.bytes,
      }),
      authorizedOperations: t.since(3, t.operations),
    }),
  }),

  serve: (parts, request, context) => ({
    groups: [...new Set(request.groups)].map((groupId) => {
      const coordinator = coordinatorFor(parts, context, groupId);
      const group = typeof coordinator === 'string' ? undefined : coordinator.groupOf(groupId);

      if (group === undefined) {
        return typeof coordinator === 'string'
          ? { groupId, ...errorOf(coordinator) }
          : { groupId, state: 'Dead' };
      }

      const { state, protocolType, protocol } = group;
      const isStable = state === 'Stable';
      const members = [...group.members.values()].map((member) => ({
        ...member.profile,
        memberId: member.id,
        clientHost: `/${member.profile.clientHost}`,
        metadata: isStable ? member.metadataFor(protocol) : undefined,
        assignment: isStable ? member.assignment : undefined,
      }));

      return {
        groupId,
        state,
        protocolType,
        protocol: isStable ? protocol : '',
        members,
        authorizedOperations: request.includeAuthorizedOperations ? GROUP_OPERATIONS : undefined,
      };
    }),
  }),
});

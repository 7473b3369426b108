// LeaveGroup: takes a member out at once. From version 3 it names several, and an operator can name static ones by instance.

import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { errorOf } from '../errors.js';
import { groupFor, memberIn } from '../groups.js';

export const LEAVE_GROUP = defineApi({
  name: 'LeaveGroup',
  key: 13,
  versions: [0, 5],
  flexibleSince: 4,
  request: t.struct({
    groupId: t.string,
    memberId: t.upTo(2, t.string),
    members: t.since(
      3,
      t.rows({ memberId: t.string, groupInstanceId: t.nullableString, reason: t.since(5, t.nullableString) }),
    ),
  }),
  response: t.struct({
    throttleTimeMs: t.since(1, t.int32),
    errorCode: t.int16,
    members: t.since(
      3,
      t.rows({ memberId: t.string, groupInstanceId: t.nullableString, errorCode: t.int16 }),
    ),
  }),

  serve(parts, { groupId, memberId, members }, context) {
    const group = groupFor(parts, context, groupId);
    const leave = (member: { memberId: string; groupInstanceId: string | null }): { errorCode: number } =>
      errorOf(typeof group === 'string' ? group : group.leave(memberIn(member)));

    if (context.version < 3 || (typeof group === 'string' && group !== 'UNKNOWN_MEMBER_ID')) {
      return leave({ memberId, groupInstanceId: null });
    }

    return { members: members.map((member) => ({ ...member, ...leave(member) })) };
  },
});

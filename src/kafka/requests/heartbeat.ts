// Heartbeat: keeps a member's session, and is how it learns that it must join again.

import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { errorOf } from '../errors.js';
import { groupFor, memberIn } from '../groups.js';

export const HEARTBEAT = defineApi({
  name: 'Heartbeat',
  key: 12,
  versions: [0, 4],
  flexibleSince: 4,
  request: t.struct({
    groupId: t.string,
    generation: t.int32,
    memberId: t.string,
    groupInstanceId: t.since(3, t.nullableString),
  }),
  response: t.struct({ throttleTimeMs: t.since(1, t.int32), errorCode: t.int16 }),

  serve(parts, request, context) {
    const group = groupFor(parts, context, request.groupId);

    return errorOf(typeof group === 'string' ? group : group.heartbeat(memberIn(request)));
  },
});

// SyncGroup: the leader brings every member's assignment, and each waits for its own until they are stored.

import { abortable } from '../../base/wait.js';
import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { Code } from '../errors.js';
import { groupFor, memberIn } from '../groups.js';

export const SYNC_GROUP = defineApi({
  name: 'SyncGroup',
  key: 14,
  versions: [0, 5],
  flexibleSince: 4,
  request: t.struct({
    groupId: t.string,
    generation: t.int32,
    memberId: t.string,
    groupInstanceId: t.since(3, t.nullableString),
    protocolType: t.since(5, t.nullableString),
    protocol: t.since(5, t.nullableString),
    assignments: t.rows({ memberId: t.string, assignment: t.bytes }),
  }),
  response: t.struct({
    throttleTimeMs: t.since(1, t.int32),
    errorCode: t.int16,
    protocolType: t.since(5, t.nullableString),
    protocol: t.since(5, t.nullableString),
    assignment: t.bytes,
  }),

  async serve(parts, request, context) {
    const group = groupFor(parts, context, request.groupId);
    const syncing =
      typeof group === 'string'
        ? group
        : group.sync({
            ...memberIn(request),
            protocolType: request.protocolType ?? undefined,
            protocol: request.protocol ?? undefined,
            assignments: new Map(
              request.assignments.map(({ memberId, assignment }) => [memberId, assignment]),
            ),
          });

    context.releaseRequest();

    const outcome = await abortable(Promise.resolve(syncing), context.client.signal);

    return typeof outcome === 'string' ? { errorCode: Code[outcome] } : outcome;
  },
});

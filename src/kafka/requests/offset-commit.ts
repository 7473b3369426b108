// OffsetCommit: stores a group's offsets in one entry, and answers once a majority has flushed it. It takes a
// subscribe grant on each topic. Versions up to 4 give a time or a retention, which is ignored, since offsets do not expire.

import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { coordinatorFor, memberIn, requesterOf } from '../groups.js';
import { COMMITTED_TOPICS, OffsetsToCommit } from '../offsets-to-commit.js';

export const OFFSET_COMMIT = defineApi({
  name: 'OffsetCommit',
  key: 8,
  versions: [1, 8],
  flexibleSince: 8,
  request: t.struct({
    groupId: t.string,
    generation: t.int32OrNone,
    memberId: t.string,
    groupInstanceId: t.since(7, t.nullableString),
    retentionTimeMs: t.since(2, t.upTo(4, t.int64OrNone)),
    topics: t.rows({
      name: t.string,
      partitions: t.rows({
        index: t.int32,
        offset: t.int64,
        leaderEpoch: t.since(6, t.int32OrNone),
        commitTimeMs: t.upTo(1, t.int64OrNone),
        metadata: t.nullableString,
      }),
    }),
  }),
  response: t.struct({
    throttleTimeMs: t.since(3, t.int32),
    topics: COMMITTED_TOPICS,
  }),

  async serve(parts, request, context) {
    const asked = await OffsetsToCommit.check(parts, context, request.topics);
    const coordinator = coordinatorFor(parts, context, request.groupId);
    const committing =
      typeof coordinator === 'string'
        ? coordinator
        : coordinator.commit(requesterOf(context), request.groupId, memberIn(request), asked.offsets);

    context.readOn();

    return { topics: asked.answer(await committing) };
  },
});

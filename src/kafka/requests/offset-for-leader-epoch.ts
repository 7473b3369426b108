// OffsetForLeaderEpoch: where an epoch's records end. A consumer asks after a change of leader, and takes an end
// below its own position for records that were lost. Raft's own entries take no offsets, and so move no end.

import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { askEachLeader } from '../each-partition.js';
import { epochOf } from '../leader-epoch.js';

export const OFFSET_FOR_LEADER_EPOCH = defineApi({
  name: 'OffsetForLeaderEpoch',
  key: 23,
  versions: [2, 4],
  flexibleSince: 4,
  request: t.struct({
    replicaId: t.since(3, t.orElse(t.int32, -2)),
    topics: t.rows({
      name: t.string,
      partitions: t.rows({ index: t.int32, currentLeaderEpoch: t.int32OrNone, leaderEpoch: t.int32 }),
    }),
  }),
  response: t.struct({
    throttleTimeMs: t.int32,
    topics: t.rows({
      name: t.string,
      partitions: t.rows({
        errorCode: t.int16,
        index: t.int32,
        leaderEpoch: t.int32OrNone,
        endOffset: t.int64OrNone,
      }),
    }),
  }),

  serve: async (parts, { topics }, context) => ({
    topics: await askEachLeader(
      parts,
      context,
      { topics, need: 'see' },
      async ({ group, reader }, { leaderEpoch }) => {
        const runs = group.log.segments.flatMap(({ summary }) => summary.terms);
        const next = runs.find(({ term }) => epochOf(term) > leaderEpoch);
        const last = runs.findLast(({ term }) => epochOf(term) <= leaderEpoch);

        if (leaderEpoch < 0 || leaderEpoch > epochOf(group.term)) {
          return {};
        }

        return {
          leaderEpoch: last === undefined ? leaderEpoch : epochOf(last.term),
          endOffset: next === undefined ? reader.highWatermark : await reader.offsetAtIndex(next.firstIndex),
        };
      },
    ),
  }),
});

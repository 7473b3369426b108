// ListOffsets: a partition's start, its end, or its first record from a time on, by the records' own timestamps.
// From version 7 it also finds the record with the greatest timestamp.
//
// The end depends on the isolation level. A search by time finds only what is committed, at either level.
// Compaction does not move the start, since clients take an offset below it for records that they have lost.

import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { askEachLeader } from '../each-partition.js';
import { endFor, readsCommitted } from '../isolation.js';
import { epochOf } from '../leader-epoch.js';

const Wanted = { end: -1, start: -2, greatestTimestamp: -3 };

export const LIST_OFFSETS = defineApi({
  name: 'ListOffsets',
  key: 2,
  versions: [1, 7],
  flexibleSince: 6,
  request: t.struct({
    replicaId: t.int32OrNone,
    isolationLevel: t.since(2, t.int8),
    topics: t.rows({
      name: t.string,
      partitions: t.rows({
        index: t.int32,
        currentLeaderEpoch: t.since(4, t.int32OrNone),
        timestamp: t.int64,
      }),
    }),
  }),
  response: t.struct({
    throttleTimeMs: t.since(2, t.int32),
    topics: t.rows({
      name: t.string,
      partitions: t.rows({
        index: t.int32,
        errorCode: t.int16,
        timestamp: t.int64OrNone,
        offset: t.int64OrNone,
        leaderEpoch: t.since(4, t.int32OrNone),
      }),
    }),
  }),

  serve: async (parts, { topics, ...request }, context) => ({
    topics: await askEachLeader(
      parts,
      context,
      { topics, need: 'see' },
      async ({ group, reader }, { timestamp }, bounds) => {
        const { signal } = context.client;

        if (timestamp === Wanted.start || timestamp === Wanted.end) {
          return {
            offset: timestamp === Wanted.start ? bounds.startOffset : endFor(reader, readsCommitted(request)),
            leaderEpoch: epochOf(group.term),
          };
        }

        const record = await (timestamp === Wanted.greatestTimestamp
          ? reader.timestamps.latest(bounds.startOffset, signal)
          : reader.timestamps.firstSince(timestamp, bounds.startOffset, signal));

        return {
          offset: record?.offset,
          timestamp: record?.timestampMs,
          leaderEpoch: record && epochOf(record.term),
        };
      },
    ),
  }),
});

// DeleteRecords: moves a partition's start forward. The records below it can no longer be read by any protocol, and
// their segments go as retention would remove them. It takes a manage grant, and is audited.

import { audited } from '../admin-call.js';
import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { askEachLeader } from '../each-partition.js';
import { Failure } from '../errors.js';

const THE_END = -1;

export const DELETE_RECORDS = defineApi({
  name: 'DeleteRecords',
  key: 21,
  versions: [0, 2],
  flexibleSince: 2,
  request: t.struct({
    topics: t.rows({ name: t.string, partitions: t.rows({ index: t.int32, offset: t.int64 }) }),
    timeoutMs: t.int32,
  }),
  response: t.struct({
    throttleTimeMs: t.int32,
    topics: t.rows({
      name: t.string,
      partitions: t.rows({ index: t.int32, lowWatermark: t.int64OrNone, errorCode: t.int16 }),
    }),
  }),

  serve: async (parts, { topics }, context) => ({
    topics: await askEachLeader(
      parts,
      context,
      { topics, need: 'manage' },
      async (replica, asked, bounds) => {
        const offset = asked.offset === THE_END ? bounds.endOffset : asked.offset;

        if (offset < 0 || offset > bounds.endOffset) {
          return new Failure('OFFSET_OUT_OF_RANGE');
        }

        if (offset > bounds.startOffset) {
          const detail = { topic: replica.topic().name, partition: asked.index, offset };

          await audited(parts, context, 'deleteRecords', detail, () => replica.appender.deleteBefore(offset));
        }

        return { lowWatermark: Math.max(offset, bounds.startOffset) };
      },
    ),
  }),
});

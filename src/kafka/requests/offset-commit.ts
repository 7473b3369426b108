// OffsetCommit: stores a group's offsets in one entry, and answers once a majority has flushed it. It takes a
// subscribe grant on each topic. Versions up to 4 give a time or a retention, which is ignored, since offsets do not expire.

import { create } from '@bufbuild/protobuf';
import { CommittedOffsetSchema } from '../../gen/towpath/internal/v1/partition_pb.js';
import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { errorOf, Failure } from '../errors.js';
import { claimOf, coordinatorFor, requesterOf } from '../groups.js';
import { findTopics, partitionIn, withTopics } from '../topics.js';

const MAX_METADATA_LENGTH = 4096;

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
    topics: t.rows({ name: t.string, partitions: t.rows({ index: t.int32, errorCode: t.int16 }) }),
  }),

  async serve(parts, request, context) {
    const found = await findTopics(parts.metadata, context, request.topics, 'subscribe');
    const topics = withTopics(request.topics, found).map(([{ name, partitions }, topic]) => ({
      name,
      partitions: partitions.map((asked) => ({
        ...asked,
        target:
          (asked.metadata?.length ?? 0) > MAX_METADATA_LENGTH
            ? new Failure('OFFSET_METADATA_TOO_LARGE')
            : partitionIn(topic, asked.index),
      })),
    }));
    const offsets = topics
      .flatMap(({ partitions }) => partitions)
      .flatMap(({ target, offset, leaderEpoch, metadata }) =>
        target instanceof Failure
          ? []
          : create(CommittedOffsetSchema, {
              partition: BigInt(target),
              offset: BigInt(offset),
              leaderEpoch,
              metadata: metadata ?? '',
            }),
      );
    const coordinator = coordinatorFor(parts, context, request.groupId);
    const committing =
      typeof coordinator === 'string'
        ? coordinator
        : coordinator.commit(requesterOf(context), request.groupId, claimOf(request), offsets);

    context.readOn();

    const refusal = await committing;

    return {
      topics: topics.map(({ name, partitions }) => ({
        name,
        partitions: partitions.map(({ index, target }) => ({
          index,
          ...errorOf(target instanceof Failure ? target : refusal),
        })),
      })),
    };
  },
});

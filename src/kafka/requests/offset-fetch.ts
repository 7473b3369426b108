// OffsetFetch: a group's committed offsets, or -1 where it has none. From version 2, null asks for all of them, and
// the group's own error has a field. Version 8 asks for several groups at once.
//
// From version 7, a consumer can ask to be turned away from an offset that an open transaction may still change.

import type { GroupId } from '../../base/ids.js';
import { type Context, defineApi, type Parts } from '../api.js';
import * as t from '../codec/types.js';
import { Code, Failure } from '../errors.js';
import { currentCoordinatorFor } from '../groups.js';
import { findTopics, namesOf, partitionIn, withoutRepeats, withTopics } from '../topics.js';

const NONE: ReadonlySet<GroupId> = new Set();

const ASKED = t.nullableArray(t.struct({ name: t.string, partitionIndexes: t.array(t.int32) }));

const TOPICS = t.rows({
  name: t.string,
  partitions: t.rows({
    index: t.int32,
    offset: t.int64OrNone,
    leaderEpoch: t.since(5, t.int32OrNone),
    metadata: t.orElse(t.nullableString, ''),
    errorCode: t.int16,
  }),
});

export const OFFSET_FETCH = defineApi({
  name: 'OffsetFetch',
  key: 9,
  versions: [1, 8],
  flexibleSince: 6,
  request: t.struct({
    groupId: t.upTo(7, t.string),
    topics: t.upTo(7, ASKED),
    groups: t.since(8, t.rows({ groupId: t.string, topics: ASKED })),
    requireStable: t.since(7, t.bool),
  }),
  response: t.struct({
    throttleTimeMs: t.since(3, t.int32),
    topics: t.upTo(7, TOPICS),
    errorCode: t.since(2, t.upTo(7, t.int16)),
    groups: t.since(8, t.rows({ groupId: t.string, topics: TOPICS, errorCode: t.int16 })),
  }),

  async serve(parts, request, context) {
    const asked = context.version < 8 ? [request] : request.groups;
    const groups = [];

    for (const { groupId, topics } of new Map(asked.map((each) => [each.groupId, each])).values()) {
      groups.push({ groupId, ...(await offsetsOf(parts, context, groupId, topics, request.requireStable)) });
    }

    return { ...groups[0], groups };
  },
});

async function offsetsOf(
  parts: Pick<Parts, 'groups' | 'metadata'>,
  context: Context,
  name: string,
  asked: t.ReadOf<typeof ASKED>,
  requireStable: boolean,
): Promise<{ topics: t.WrittenOf<typeof TOPICS>; errorCode: number }> {
  // This node may not have heard of a topic yet, and to say that it has no offsets would send the group back to its start.
  const { isStale } = await parts.metadata.refresh(context.client.signal);
  const coordinator = await currentCoordinatorFor(parts, context, name);
  const committed = typeof coordinator === 'string' ? [] : coordinator.offsetsOf(name);
  const unstable = typeof coordinator === 'string' || !requireStable ? NONE : coordinator.unstableOf(name);
  const byPartition = new Map(committed.map((offset) => [Number(offset.partition), offset]));
  const wanted =
    asked === null
      ? namesOf(parts, context, new Set([...byPartition.keys(), ...unstable]))
      : withoutRepeats(asked);
  const found = await findTopics(parts.metadata, context, wanted, 'see');
  const isUnsure = isStale && found.some((topic) => topic instanceof Failure);
  const errorCode =
    Code[typeof coordinator === 'string' ? coordinator : isUnsure ? 'COORDINATOR_NOT_AVAILABLE' : 'NONE'];

  const topics = withTopics(wanted, found).map(([{ name: topicName, partitionIndexes }, topic]) => ({
    name: topicName,
    partitions: partitionIndexes.map((index) => {
      const target = partitionIn(topic, index);
      const known = target instanceof Failure ? undefined : byPartition.get(target);
      const isDenied = target instanceof Failure && target.errorCode === Code.TOPIC_AUTHORIZATION_FAILED;

      if (!(target instanceof Failure) && unstable.has(target)) {
        return { index, errorCode: Code.UNSTABLE_OFFSET_COMMIT };
      }

      return {
        index,
        offset: known && Number(known.offset),
        leaderEpoch: known?.leaderEpoch,
        metadata: known?.metadata,
        errorCode: isDenied ? target.errorCode : errorCode,
      };
    }),
  }));

  return { topics: errorCode === Code.NONE || context.version < 2 ? topics : [], errorCode };
}

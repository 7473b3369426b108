// OffsetDelete: forgets a group's offsets in some partitions, unless one of its members subscribes to their topic.

import { asBuffer } from '../../base/bytes.js';
import type { ConsumerGroup } from '../../coordinator/consumer-group.js';
import { audited } from '../admin-call.js';
import { defineApi } from '../api.js';
import { Reader } from '../codec/bytes.js';
import * as t from '../codec/types.js';
import { errorOf, Failure } from '../errors.js';
import { currentCoordinatorFor } from '../groups.js';
import { findCurrentTopics, partitionIn, withTopics } from '../topics.js';

/** How every version of a consumer's metadata begins. */
const SUBSCRIPTION = t.struct({ version: t.int16, topics: t.array(t.string) });

export const OFFSET_DELETE = defineApi({
  name: 'OffsetDelete',
  key: 47,
  versions: [0, 0],
  flexibleSince: Infinity,
  request: t.struct({
    groupId: t.string,
    topics: t.rows({ name: t.string, partitions: t.rows({ index: t.int32 }) }),
  }),
  response: t.struct({
    errorCode: t.int16,
    throttleTimeMs: t.int32,
    topics: t.rows({ name: t.string, partitions: t.rows({ index: t.int32, errorCode: t.int16 }) }),
  }),

  async serve(parts, { groupId, topics: asked }, context) {
    const found = await findCurrentTopics(parts.metadata, context, asked, 'subscribe');
    const coordinator = await currentCoordinatorFor(parts, context, groupId);
    const group = typeof coordinator === 'string' ? undefined : coordinator.groupOf(groupId);
    const inUse = group && subscribedTopics(group);

    if (typeof coordinator === 'string' || inUse === undefined) {
      return errorOf(
        typeof coordinator === 'string' ? coordinator : group ? 'NON_EMPTY_GROUP' : 'GROUP_ID_NOT_FOUND',
      );
    }

    const topics = withTopics(asked, found).map(([{ name, partitions }, topic]) => ({
      name,
      partitions: partitions.map(({ index }) => {
        const target = partitionIn(
          inUse.includes(name) ? new Failure('GROUP_SUBSCRIBED_TO_TOPIC') : topic,
          index,
        );

        return { index, target, ...errorOf(target instanceof Failure ? target : undefined) };
      }),
    }));
    const going = topics.flatMap(({ partitions }) =>
      partitions.flatMap(({ target }) => (target instanceof Failure ? [] : target)),
    );
    const detail = { group: groupId, topics: asked.map(({ name }) => name) };
    const refusal = await audited(parts, context, 'deleteOffsets', detail, () =>
      coordinator.removeOffsets(groupId, going),
    );

    return refusal === undefined ? { topics } : errorOf(refusal);
  },
});

/** Nothing if there are members whose metadata is not a consumer's. */
function subscribedTopics({ members, protocolType }: ConsumerGroup): string[] | undefined {
  if (members.size > 0 && protocolType !== 'consumer') {
    return undefined;
  }

  try {
    return [...members.values()]
      .flatMap(({ profile }) => profile.protocols)
      .flatMap(({ metadata }) => SUBSCRIPTION.read(new Reader(asBuffer(metadata))).topics);
  } catch {
    return undefined;
  }
}

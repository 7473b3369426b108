// DeleteTopics. A topic with subscriptions is refused, as it is without `--force`. Version 6 can name a topic by its id.

import { create } from '@bufbuild/protobuf';
import { DeleteTopicRequestSchema } from '../../gen/towpath/v1/admin_pb.js';
import { callOf, forEachNamed } from '../admin-call.js';
import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { errorOf, Failure } from '../errors.js';
import { checkName, topicWithUuid } from '../topics.js';

export const DELETE_TOPICS = defineApi({
  name: 'DeleteTopics',
  key: 20,
  versions: [1, 6],
  flexibleSince: 4,
  request: t.struct({
    topics: t.since(6, t.rows({ name: t.nullableString, topicId: t.uuid })),
    topicNames: t.upTo(5, t.array(t.string)),
    timeoutMs: t.int32,
  }),
  response: t.struct({
    throttleTimeMs: t.int32,
    results: t.rows({
      name: t.stringNullableSince(6),
      topicId: t.since(6, t.uuid),
      errorCode: t.int16,
      errorMessage: t.since(5, t.nullableString),
    }),
  }),

  async serve({ api, metadata }, { topics, topicNames, timeoutMs }, context) {
    await metadata.refresh(context.client.signal);

    const results = await forEachNamed(
      [...topics, ...topicNames.map((name) => ({ name, topicId: t.uuid.fallback }))],
      ({ name, topicId }) => name ?? topicId,
      async (asked) => {
        const name = asked.name ?? topicWithUuid(metadata, context, asked.topicId)?.name;

        if (name === undefined) {
          return new Failure('UNKNOWN_TOPIC_ID');
        }

        await api.deleteTopic(
          callOf(context, timeoutMs),
          create(DeleteTopicRequestSchema, { name: checkName(name) }),
        );

        return undefined;
      },
    );

    return { results: results.map(([asked, failure]) => ({ ...asked, ...errorOf(failure) })) };
  },
});

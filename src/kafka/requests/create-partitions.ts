// CreatePartitions: grows topics to a count.

import { forEachNamed, updateTopic } from '../admin-call.js';
import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { errorOf, Failure } from '../errors.js';
import { whyNotPartitions } from '../topics.js';

export const CREATE_PARTITIONS = defineApi({
  name: 'CreatePartitions',
  key: 37,
  versions: [0, 3],
  flexibleSince: 2,
  request: t.struct({
    topics: t.rows({
      name: t.string,
      count: t.int32,
      assignments: t.nullableArray(t.struct({ brokerIds: t.array(t.int32) })),
    }),
    timeoutMs: t.int32,
    validateOnly: t.bool,
  }),
  response: t.struct({
    throttleTimeMs: t.int32,
    results: t.rows({ name: t.string, errorCode: t.int16, errorMessage: t.nullableString }),
  }),

  async serve(parts, { topics, timeoutMs, validateOnly }, context) {
    const results = await forEachNamed(
      topics,
      ({ name }) => name,
      ({ name, count, assignments }) =>
        updateTopic(parts, context, { name, validateOnly, timeoutMs }, ({ placements: { length } }) =>
          count > length
            ? (whyNotPartitions(count, assignments) ?? { partitions: count })
            : new Failure(
                'INVALID_PARTITIONS',
                `The topic's partitions number ${length}, and can only get more.`,
              ),
        ),
    );

    return { results: results.map(([{ name }, failure]) => ({ name, ...errorOf(failure) })) };
  },
});

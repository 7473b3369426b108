// DescribeLogDirs: the size of each replica on this node, for the topics that the client may see. A node has one data
// directory, whose path is not told.

import { partitionOf } from '../../base/ids.js';
import { TowpathError } from '../../base/error.js';
import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { lookUp } from '../topics.js';

const PARTITION = t.struct({ index: t.int32, size: t.int64, offsetLag: t.int64, isFuture: t.bool });

export const DESCRIBE_LOG_DIRS = defineApi({
  name: 'DescribeLogDirs',
  key: 35,
  versions: [1, 3],
  flexibleSince: 2,
  request: t.struct({ topics: t.nullableArray(t.struct({ name: t.string, indexes: t.array(t.int32) })) }),
  response: t.struct({
    throttleTimeMs: t.int32,
    errorCode: t.since(3, t.int16),
    results: t.rows({
      errorCode: t.int16,
      logDir: t.string,
      topics: t.rows({ name: t.string, partitions: t.array(PARTITION) }),
    }),
  }),

  async serve({ metadata, replicas }, { topics: asked }, context) {
    await metadata.refresh(context.client.signal);

    const wanted = asked && new Map(asked.map(({ name, indexes }) => [name, new Set(indexes)]));
    const byTopic = new Map<string, t.WrittenOf<typeof PARTITION>[]>();

    for (const replica of replicas.all()) {
      const { name } = replica.topic();
      const index = partitionOf(replica.group.id);
      const isWanted = wanted === null || wanted.get(name)?.has(index);

      if (isWanted && !(lookUp(metadata, context, name, 'see') instanceof TowpathError)) {
        const size = replica.group.log.segments.reduce((total, { summary }) => total + summary.size, 0);

        byTopic.set(name, [...(byTopic.get(name) ?? []), { index, size }]);
      }
    }

    const topics = [...byTopic].map(([name, partitions]) => ({ name, partitions }));

    return { results: [{ logDir: 'partitions', topics }] };
  },
});

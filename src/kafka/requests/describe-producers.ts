// DescribeProducers: the producers that a partition remembers, and where the open transaction of each begins. It takes a
// subscribe grant. Those of Towpath's own protocol are among them, with their epochs and sequences cut to Kafka's sizes.

import type { Replica } from '../../partition/replica.js';
import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { askEachLeader } from '../each-partition.js';
import { withoutRepeats } from '../topics.js';

const PRODUCER = t.struct({
  producerId: t.bigInt64,
  producerEpoch: t.int32,
  lastSequence: t.int32OrNone,
  lastTimeMs: t.int64OrNone,
  coordinatorEpoch: t.int32OrNone,
  transactionStartOffset: t.int64OrNone,
});

export const DESCRIBE_PRODUCERS = defineApi({
  name: 'DescribeProducers',
  key: 61,
  versions: [0, 0],
  flexibleSince: 0,
  request: t.struct({ topics: t.rows({ name: t.string, partitionIndexes: t.array(t.int32) }) }),
  response: t.struct({
    throttleTimeMs: t.int32,
    topics: t.rows({
      name: t.string,
      partitions: t.rows({
        index: t.int32,
        errorCode: t.int16,
        errorMessage: t.nullableString,
        producers: t.array(PRODUCER),
      }),
    }),
  }),

  async serve(parts, request, context) {
    const topics = withoutRepeats(request.topics).map(({ name, partitionIndexes }) => ({
      name,
      partitions: partitionIndexes.map((index) => ({ index })),
    }));

    return {
      topics: await askEachLeader(parts, context, { topics, need: 'subscribe' }, async (replica) => ({
        producers: producersOf(replica),
      })),
    };
  },
});

/** One with an open transaction is listed even if its batches have been forgotten. */
function producersOf({ producers, transactions }: Replica): t.WrittenOf<typeof PRODUCER>[] {
  const known = new Map(producers.snapshot().producers.map((producer) => [producer.id, producer]));

  return [...new Set([...known.keys(), ...transactions.open.keys()])].map((producerId) => {
    const open = transactions.open.get(producerId);
    const { epoch = open?.opening.epoch ?? 0, batches = [] } = known.get(producerId) ?? {};
    const last = batches.at(-1);

    return {
      producerId,
      producerEpoch: epoch % 2 ** 15,
      lastSequence: last && (Number(last.firstSequence) + last.recordCount - 1) % 2 ** 31,
      lastTimeMs: last ? Number(last.appendTimeMs) : open?.startTimeMs,
      transactionStartOffset: open?.firstOffset,
    };
  });
}

// AddPartitionsToTxn: makes partitions a part of a producer's transaction, which the first of them opens. It takes a
// publish grant on each topic, and adds all or none.
//
// Version 2 knows PRODUCER_FENCED. Later ones than 3 are only for Kafka's brokers among themselves.

import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { Code, Failure } from '../errors.js';
import { findTopics, partitionIn, withTopics } from '../topics.js';
import { atCoordinator, fencedSince, PRODUCER, producerIn } from '../transactions.js';

export const ADD_PARTITIONS_TO_TXN = defineApi({
  name: 'AddPartitionsToTxn',
  key: 24,
  versions: [0, 3],
  flexibleSince: 3,
  request: t.struct({
    transactionalId: t.string,
    ...PRODUCER,
    topics: t.rows({ name: t.string, partitionIndexes: t.array(t.int32) }),
  }),
  response: t.struct({
    throttleTimeMs: t.int32,
    topics: t.rows({ name: t.string, partitions: t.rows({ index: t.int32, errorCode: t.int16 }) }),
  }),

  async serve(parts, request, context) {
    const { transactionalId } = request;
    const asked = request.topics.map(({ name, partitionIndexes }) => ({
      name,
      partitions: partitionIndexes.map((index) => ({ index })),
    }));
    const found = await findTopics(parts.metadata, context, asked, 'publish');
    const topics = withTopics(asked, found).map(([{ name, partitions }, topic]) => ({
      name,
      partitions: partitions.map(({ index }) => ({ index, target: partitionIn(topic, index) })),
    }));
    const targets = topics.flatMap(({ partitions }) => partitions.map(({ target }) => target));
    const codes = fencedSince(2, context);
    const outcome =
      targets.length > 0 && targets.every((target) => typeof target === 'number')
        ? await atCoordinator(parts, context, { transactionalId, codes }, (coordinator, asker) =>
            coordinator.add(asker, transactionalId, producerIn(request), targets),
          )
        : new Failure('OPERATION_NOT_ATTEMPTED');

    return {
      topics: topics.map(({ name, partitions }) => ({
        name,
        partitions: partitions.map(({ index, target }) => ({
          index,
          errorCode: codeOf(target instanceof Failure ? target : outcome),
        })),
      })),
    };
  },
});

/** Here a client tries again for a topic that is unknown, and gives up on one that has no leader. */
function codeOf(outcome: Failure | bigint): number {
  const code = outcome instanceof Failure ? outcome.errorCode : Code.NONE;

  return code === Code.LEADER_NOT_AVAILABLE ? Code.UNKNOWN_TOPIC_OR_PARTITION : code;
}

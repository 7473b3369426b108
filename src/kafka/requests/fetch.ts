// Fetch: stored batches from several partitions, as a long poll. A Kafka batch goes out as it came, and a plain one is
// converted. A client whose grant is limited to tags gets only those records, in batches that span the others' offsets.
// So does one that reads only what is committed, and its list of aborted transactions is therefore always empty.
//
// Version 7 brings sessions, which a broker may decline, as this one does. From 11 a follower may serve. Version 13 names topics by id.

import { placeBatch } from '../../record/kafka/format.js';
import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { Code, Failure } from '../errors.js';
import { type FetchedBatch, passable } from '../fetched-batch.js';
import { FetchedPartition, Fetching } from '../fetching.js';
import { readsCommitted } from '../isolation.js';
import { servesReads } from '../read-replicas.js';
import { findTopics, findTopicsById, ledReplica, partitionIn, withTopics } from '../topics.js';

/** Empty and never null, which some clients cannot read. */
const batches: t.Type<Buffer | null, readonly FetchedBatch[] | null> = {
  ...t.nullableBytes,
  write(writer, given) {
    const length = (given ?? []).reduce((total, { bytes }) => total + bytes.length, 0);

    writer.length(length, 4);
    writer.expect(length);

    for (const { bytes, baseOffset, leaderEpoch } of given ?? []) {
      const position = writer.copy(bytes);

      placeBatch(writer.bytes, position, baseOffset, leaderEpoch);
    }
  },
};

const TOPIC = { name: t.upTo(12, t.string), topicId: t.since(13, t.uuid) };

const PARTITION = t.struct({
  index: t.int32,
  errorCode: t.int16,
  highWatermark: t.int64OrNone,
  lastStableOffset: t.int64OrNone,
  logStartOffset: t.since(5, t.int64OrNone),
  abortedTransactions: t.rows({ producerId: t.int64, firstOffset: t.int64 }),
  preferredReadReplica: t.since(11, t.int32OrNone),
  records: batches,
});

export const FETCH = defineApi({
  name: 'Fetch',
  key: 1,
  versions: [4, 13],
  flexibleSince: 12,
  request: t.struct({
    replicaId: t.int32OrNone,
    maxWaitMs: t.int32,
    minBytes: t.int32,
    maxBytes: t.int32,
    isolationLevel: t.int8,
    sessionId: t.since(7, t.int32),
    sessionEpoch: t.since(7, t.int32OrNone),
    topics: t.rows({
      ...TOPIC,
      partitions: t.rows({
        index: t.int32,
        currentLeaderEpoch: t.since(9, t.int32OrNone),
        fetchOffset: t.int64,
        lastFetchedEpoch: t.since(12, t.int32OrNone),
        logStartOffset: t.since(5, t.int64OrNone),
        maxBytes: t.int32,
      }),
    }),
    forgottenTopics: t.since(7, t.rows({ ...TOPIC, partitions: t.array(t.int32) })),
    rackId: t.since(11, t.string),
  }),
  response: t.struct({
    throttleTimeMs: t.int32,
    errorCode: t.since(7, t.int16),
    sessionId: t.since(7, t.int32),
    topics: t.rows({ ...TOPIC, partitions: t.array(PARTITION) }),
  }),
  rate: 'readRate',

  async serve(parts, request, context) {
    if (request.sessionEpoch > 0) {
      return { errorCode: Code.FETCH_SESSION_ID_NOT_FOUND };
    }

    context.releaseRequest();

    const { rackId } = request;
    const { redirects } = context.client;
    const find = context.version < 13 ? findTopics : findTopicsById;
    const found = await find(parts.metadata, context, request.topics, 'subscribe');
    const topics = withTopics(request.topics, found).map(([{ name, topicId, partitions }, topic]) => ({
      name,
      topicId,
      partitions: partitions.map(({ index, currentLeaderEpoch, fetchOffset, maxBytes }) => {
        const source = ledReplica(parts, topic, index, currentLeaderEpoch, (own) => servesReads(own, rackId));
        const group = partitionIn(topic, index);
        const redirect =
          group instanceof Failure ? undefined : redirects.targetOf(parts, group, rackId, fetchOffset);

        return {
          index,
          fetched: new FetchedPartition(source, fetchOffset, maxBytes, readsCommitted(request), redirect),
        };
      }),
    }));
    const all = topics.flatMap(({ partitions }) => partitions.map(({ fetched }) => fetched));

    await new Fetching(parts, context, all, request).run();

    return {
      throttleTimeMs: context.charge(all.reduce((total, { bytes }) => total + bytes, 0)),
      topics: topics.map(({ name, topicId, partitions }) => ({
        name,
        topicId,
        partitions: partitions.map(({ index, fetched }) => answerOf(index, fetched)),
      })),
    };
  },
});

function answerOf(index: number, fetched: FetchedPartition): t.WrittenOf<typeof PARTITION> {
  const { source, redirect } = fetched;

  if (redirect !== undefined) {
    return { index, preferredReadReplica: redirect };
  }

  if (source instanceof Failure) {
    return { index, errorCode: source.errorCode };
  }

  const { highWatermark, endOffset, leastOffset } = source.reader;

  return {
    index,
    highWatermark,
    lastStableOffset: endOffset,
    logStartOffset: leastOffset,
    records: passable(fetched.batches, fetched),
  };
}

// Kafka's requests, sound and spoiled, and the codec that reads them.

import { deepStrictEqual } from 'node:assert/strict';
import { TowpathError } from '../../src/base/error.js';
import { APIS, APIS_BY_KEY } from '../../src/kafka/apis.js';
import { Reader } from '../../src/kafka/codec/bytes.js';
import { int16, int32, nullableString } from '../../src/kafka/codec/types.js';
import { batchOf } from '../kafka/batches.js';
import { apiNamed, encodeRequest } from '../kafka/connection.js';
import { sampleRecords, spoiledKafkaBatch } from './kafka-batches.js';
import { mutate, unlessRefused } from './mutate.js';

/** Requests write and read the first topic, and change and delete the second. */
export const WRITTEN = 'orders';
export const CHANGED = 'scratch';

const TOPIC_RESOURCE = 2;
const EDGE_NUMBERS = [
  0,
  1,
  2,
  -1,
  -2,
  127,
  2 ** 15 - 1,
  2 ** 31 - 1,
  -(2 ** 31),
  2 ** 53 - 1,
  -(2 ** 53 - 1),
];
const EDGE_TEXTS = [
  '',
  '.',
  '-1',
  '1e99',
  'a/b',
  '船',
  '\0',
  '__groups',
  '__proto__',
  'x'.repeat(1025),
  'x'.repeat(32_767),
];

function batchFor(random) {
  const producer = random.oneIn(2) ? { producerId: 1 + random.below(2 ** 40), epoch: 0, sequence: 0 } : {};

  return random.oneIn(2) ? spoiledKafkaBatch(random, producer) : batchOf(sampleRecords(random), producer);
}

/** The fields of every version. The codec leaves out those that a version lacks, and fills in those that are not here. */
function sampleRequest(
  random,
  name,
  { memberId = '', generation = -1, topicId = '0'.repeat(32), producerId = 1 },
) {
  const topics = (partition, topic = WRITTEN) => [{ name: topic, partitions: [{ index: 0, ...partition }] }];
  const member = { groupId: 'billing', memberId, generation };
  const asked = { groupId: 'billing', topics: [{ name: WRITTEN, partitionIndexes: [0] }] };
  const producer = { transactionalId: 'mover', producerId, producerEpoch: 0 };
  const configs = [
    {
      name: random.pick(['retention.ms', 'segment.bytes', 'cleanup.policy']),
      operation: 0,
      value: '3600000',
    },
  ];
  const resources = [{ type: TOPIC_RESOURCE, name: CHANGED, configs, keys: ['retention.ms'] }];
  const timeouts = { timeoutMs: 1000, sessionTimeoutMs: 10_000, rebalanceTimeoutMs: 1000, maxWaitMs: 100 };
  const samples = {
    SaslHandshake: { mechanism: random.pick(['PLAIN', 'SCRAM-SHA-256']) },
    SaslAuthenticate: { authBytes: Buffer.from(random.pick(['\0ana\0a lock keeper', 'n,,n=ana,r=abc'])) },
    Metadata: { topics: [{ name: WRITTEN }] },
    Produce: { acks: random.pick([-1, -1, 1, 0]), topics: topics({ records: batchFor(random) }) },
    Fetch: {
      minBytes: 1,
      maxBytes: 9999,
      topics: [{ ...topics({ fetchOffset: 0, maxBytes: 999, currentLeaderEpoch: -1 })[0], topicId }],
    },
    ListOffsets: { topics: topics({ timestamp: random.pick([-3, -2, -1, 5]) }) },
    OffsetForLeaderEpoch: { topics: topics({ leaderEpoch: 1 }) },
    DeleteRecords: { topics: topics({ offset: 0 }, CHANGED) },
    FindCoordinator: { key: 'billing', keyType: random.below(2), coordinatorKeys: ['billing'] },
    JoinGroup: {
      ...member,
      protocolType: 'consumer',
      protocols: [{ name: 'range', metadata: random.bytes(9) }],
    },
    SyncGroup: { ...member, assignments: [{ memberId, assignment: random.bytes(9) }] },
    Heartbeat: member,
    LeaveGroup: { ...member, members: [member] },
    OffsetCommit: { ...member, topics: topics({ offset: 1, leaderEpoch: 1, metadata: 'note' }) },
    OffsetFetch: { ...asked, groups: [asked] },
    OffsetDelete: { ...member, topics: topics({}) },
    InitProducerId: random.oneIn(2) ? {} : { ...producer, transactionTimeoutMs: 60_000 },
    AddPartitionsToTxn: { ...producer, ...asked },
    AddOffsetsToTxn: { ...producer, ...member },
    TxnOffsetCommit: { ...producer, ...member, topics: topics({ offset: 1, metadata: 'note' }) },
    EndTxn: { ...producer, commits: random.oneIn(2) },
    ListTransactions: { stateFilters: ['Ongoing'], durationFilterMs: 0 },
    DescribeTransactions: { transactionalIds: ['mover'] },
    DescribeProducers: asked,
    ListGroups: { statesFilter: ['Stable'] },
    DescribeGroups: { groups: ['billing'] },
    DeleteGroups: { groups: ['billing'] },
    CreateTopics: { topics: [{ name: CHANGED, numPartitions: 1, replicationFactor: 1, configs }] },
    DeleteTopics: { topics: [{ name: CHANGED }], topicNames: [CHANGED] },
    CreatePartitions: { topics: [{ name: CHANGED, count: 2 }] },
    DescribeConfigs: { resources },
    AlterConfigs: { resources },
    IncrementalAlterConfigs: { resources },
  };

  return { ...timeouts, ...samples[name] };
}

/** Still well formed, so that it reaches its handler. */
function withEdges(random, value) {
  if (Array.isArray(value)) {
    const items = random.oneIn(6) ? random.pick([[], [...value, ...value]]) : value;

    return items.map((item) => withEdges(random, item));
  }

  if (typeof value === 'object') {
    return Buffer.isBuffer(value)
      ? value
      : Object.fromEntries(
          Object.entries(value).map(([name, field]) => [
            name,
            name === 'topicId' ? field : withEdges(random, field),
          ]),
        );
  }

  return random.oneIn(4) ? random.pick(typeof value === 'number' ? EDGE_NUMBERS : EDGE_TEXTS) : value;
}

/** A frame without its length. `known` is what a client has learnt: its place in the group, its producer's id, and the written topic's id. */
export function spoiledRequest(random, known = {}) {
  const { name, versions } = random.oneIn(5) ? apiNamed('Produce') : random.pick(APIS);
  const request = sampleRequest(random, name, known);
  const version = random.between(...versions);

  // An edge that does not fit its field cannot be written.
  const edged = random.oneIn(2)
    ? unlessRefused(RangeError, () => encodeRequest(name, withEdges(random, request), version))
    : undefined;

  return edged ?? mutate(random, encodeRequest(name, request, version), { keepLength: random.oneIn(2) });
}

/** Nothing for a key or a version that is not served. It throws if the rest cannot be read. */
export function decodeRequest(frame) {
  const reader = new Reader(frame);
  const [api, version] = [APIS_BY_KEY.get(int16.read(reader)), int16.read(reader)];
  const correlationId = int32.read(reader);

  if (api === undefined || version < api.versions[0] || version > api.versions[1]) {
    return undefined;
  }

  nullableString.read(reader);
  Object.assign(reader, { version, isFlexible: version >= api.flexibleSince }).skipTaggedFields();

  return { name: api.name, version, correlationId, request: api.request.read(reader) };
}

export function fuzzKafkaCodec(random, note) {
  const frame = spoiledRequest(random);
  const decoded = unlessRefused(TowpathError, () => decodeRequest(frame));

  note(decoded ? 'accepted' : 'refused');

  // In a long string, bytes that are not UTF-8 may grow past its limit.
  if (decoded && frame.length < 10_000) {
    const { name, request, version, correlationId } = decoded;

    deepStrictEqual(decodeRequest(encodeRequest(name, request, version, correlationId)), decoded);
  }
}

// The one bare Kafka client that drives both Towpath and Kafka. It finds the leaders by Metadata, sends Produce at
// acks=-1 with no compression, and no producer id outside a transaction, and reads back by Fetch. Under load it retries nothing: an error code
// fails the run.
//
// Kafka takes a connection's next request only when it has answered the last, so requests that are to overlap need a
// connection each. The client therefore has lanes: each is connected to every leader, and carries one send at a time.
// In a pipelined setup the lanes share their connections, as the sends of one stock producer do.

import { type Address, parseAddress } from '../../src/base/address.js';
import { present } from '../../src/base/assert.js';
import { MIB } from '../../src/base/units.js';
import type { Target } from '../../src/cli/bench/load.js';
import { type BenchRecord, recordsPerBatch } from '../../src/cli/bench/records.js';
import { At, Attribute } from '../../src/record/kafka/format.js';
import type { Sandbox } from '../sandbox.js';
import { type Approach, type Deployment, sendOver, type Setup } from '../system.js';
import { batchesIn, valuesOf } from './batches.js';
import { type Exchange, openConnection } from './connection.js';
import { expectSuccess, fetch, metadata, produce } from './messages.js';
import { PreparedRequest } from './prepared-request.js';
import { Transactor } from './transactor.js';

/** The lanes to try in bulk with batches of 256 KiB, and with batches of so many times that. */
const BULK_WINDOWS = [8, 32];
const LARGER_BATCHES = [
  { times: 4, window: 4 },
  { times: 4, window: 16 },
  { times: 16, window: 4 },
  { times: 16, window: 8 },
];

const FETCH_BYTES = 4 * MIB;
const READ_COMMITTED = 1;
const FIRST_RECORDS = [{ value: Buffer.from('first') }];

type Accept = (partition: number, value: Buffer | undefined) => void;

interface Leader {
  readonly nodeId: number;
  readonly address: Address;
}

/** It is measured on three replicas only. */
export function kafkaApproach({
  replicas,
  style,
  recordBytes,
  partitions,
  pipelined,
  isTransactional,
}: Setup): Approach | undefined {
  const call = 'bare Kafka client';
  const recordsPerSend = recordsPerBatch(recordBytes);

  if (replicas === 1) {
    return undefined;
  }

  if (isTransactional) {
    return { call, recordsPerSend: partitions, windows: [1] };
  }

  if (pipelined !== undefined) {
    return { call, recordsPerSend, windows: [pipelined] };
  }

  return style === 'each'
    ? { call, recordsPerSend: 1, windows: [1] }
    : {
        call,
        recordsPerSend,
        windows: BULK_WINDOWS,
        otherShapes: LARGER_BATCHES.map(({ times, window }) => ({
          recordsPerSend: times * recordsPerSend,
          window,
        })),
      };
}

/** Waits until the topic is ready, and reads back only what is written from then on. `address` is any node's. */
export async function openKafkaTarget(
  address: string,
  topic: string,
  {
    style,
    connections,
    pipelined,
    isTransactional,
  }: Pick<Setup, 'style' | 'connections' | 'pipelined' | 'isTransactional'>,
  sandbox: Sandbox,
): Promise<Deployment> {
  const laneCount = pipelined ?? (style === 'bulk' ? Math.max(...BULK_WINDOWS) : connections);
  const bootstrap = await openConnection(parseAddress(address), sandbox);
  const client = new TopicClient(
    topic,
    await sandbox.eventually(() => findLeaders(bootstrap, topic)),
    sandbox,
  );

  await client.writeToEach();

  const readOn = await client.openReader();

  await readOn(() => {});

  const shared = pipelined === undefined ? undefined : await client.connect();
  const commitsMs: number[] = [];

  async function openLane(): Promise<Target['send']> {
    const exchanges = shared ?? (await client.connect());
    const transactor = isTransactional ? await Transactor.open(topic, exchanges, sandbox) : undefined;

    return transactor
      ? async (records) => commitsMs.push(await transactor.transact(records))
      : client.laneOn(exchanges);
  }

  return {
    send: await sendOver(laneCount, openLane),
    commitsMs,
    readBack: (verifier) => readOn((partition, value) => verifier.accept(partition, value)),
    isUnordered: laneCount > 1 && shared === undefined,
  };
}

/** In the order of their partitions. Throws until each has its preferred leader, and all its replicas in sync. */
async function findLeaders(exchange: Exchange, topic: string): Promise<Leader[]> {
  const request = metadata.encode({ topics: [{ name: topic }], allowAutoTopicCreation: false });
  const { brokers, topics } = metadata.decode(await exchange(request));

  expectSuccess(topics[0], 'Metadata');

  return topics[0].partitions
    .toSorted((left, right) => left.index - right.index)
    .map(({ index, leaderId, replicaNodes, isrNodes }) => {
      const address = brokers.find(({ nodeId }) => nodeId === leaderId);

      if (address === undefined || leaderId !== replicaNodes[0] || isrNodes.length < replicaNodes.length) {
        throw new Error(`Partition ${index} lacks its preferred leader, or a replica.`);
      }

      return { nodeId: leaderId, address };
    });
}

class TopicClient {
  /** By their number of records. The values of one load are all of one length. */
  private readonly models = new Map<number, PreparedRequest>();
  private sendCount = 0;

  constructor(
    private readonly topic: string,
    private readonly leaders: readonly Leader[],
    private readonly sandbox: Sandbox,
  ) {}

  /** Metadata may name a leader before that node has opened its partition, or its followers have come. */
  async writeToEach(): Promise<void> {
    const exchanges = await this.connect();
    const request = PreparedRequest.like(this.topic, FIRST_RECORDS);

    for (const [partition, exchange] of exchanges.entries()) {
      await this.sandbox.eventually(async () =>
        expectWritten(await exchange(request.fill(partition, FIRST_RECORDS))),
      );
    }
  }

  /** Each send, on whichever lane, goes to the next partition. */
  laneOn(exchanges: readonly Exchange[]): Target['send'] {
    let own: { count: number; request: PreparedRequest } | undefined;

    return async (records) => {
      const partition = this.sendCount++ % exchanges.length;
      const exchange = exchanges[partition] as Exchange;

      if (own?.count !== records.length) {
        own = { count: records.length, request: this.modelFor(records).copy() };
      }

      expectWritten(await exchange(own.request.fill(partition, records)));
    };
  }

  /** Returns a function that reads each partition to its end, from where the last call stopped. */
  async openReader(): Promise<(accept: Accept) => Promise<void>> {
    const cursors = (await this.connect()).map((exchange, partition) => ({ exchange, partition, offset: 0 }));

    return async (accept) => {
      for (const cursor of cursors) {
        const { exchange, partition } = cursor;

        for (let endOffset = Infinity; cursor.offset < endOffset;) {
          const partitions = [{ index: partition, fetchOffset: cursor.offset, maxBytes: FETCH_BYTES }];
          const request = fetch.encode({
            maxBytes: FETCH_BYTES,
            isolationLevel: READ_COMMITTED,
            topics: [{ name: this.topic, partitions }],
          });
          const [fetched] = fetch.decode(await exchange(request)).topics[0].partitions;

          expectSuccess(fetched, 'Fetch');
          endOffset = fetched.highWatermark;

          for (const { baseOffset, batch } of batchesIn(fetched.records ?? Buffer.alloc(0))) {
            if ((batch.readInt16BE(At.attributes) & Attribute.control) === 0) {
              valuesOf(batch).forEach((value) => accept(partition, value));
            }

            cursor.offset = baseOffset + batch.readInt32BE(At.lastOffsetDelta) + 1;
          }
        }
      }
    };
  }

  /** Opens one connection to each node that leads, and returns each partition's. */
  async connect(): Promise<Exchange[]> {
    const byNode = new Map<number, Exchange>();

    for (const { nodeId, address } of this.leaders) {
      if (!byNode.has(nodeId)) {
        byNode.set(nodeId, await openConnection(address, this.sandbox));
      }
    }

    return this.leaders.map(({ nodeId }) => present(byNode.get(nodeId), 'every leader has a connection'));
  }

  private modelFor(records: readonly BenchRecord[]): PreparedRequest {
    const model = this.models.get(records.length) ?? PreparedRequest.like(this.topic, records);

    this.models.set(records.length, model);

    return model;
  }
}

function expectWritten(response: Buffer): void {
  expectSuccess(produce.decode(response).topics[0].partitions[0], 'Produce');
}

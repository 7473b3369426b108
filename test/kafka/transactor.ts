// One transactional producer, which takes each step of the protocol when it is told to. Each resolves with its error's name.

import { batchOf } from './batches.js';
import { nameOfCode } from './connection.js';
import { atCoordinator, atLeader, type Consumer, type Kafka, partitionOf } from './stories.js';

const TRANSACTIONAL = 16;

/** The versions of a client from before KIP-890, and of one that speaks it. */
export const OLD = { Produce: 7, TxnOffsetCommit: 3, EndTxn: 3 };
export const NEW = { Produce: 12, TxnOffsetCommit: 5, EndTxn: 5 };

export class Transactor {
  producerId = -1;
  producerEpoch = -1;
  coordinator: Kafka;

  /** By topic and epoch. */
  private readonly sequences = new Map<string, number>();

  constructor(
    private readonly cluster,
    private readonly client,
    private readonly versions: typeof OLD,
    readonly transactionalId: string,
    private readonly token: string | undefined,
  ) {}

  static async start(
    cluster,
    client,
    versions,
    { id = 'mover', token = cluster.adminToken, timeoutMs = 60_000 } = {},
  ) {
    const transactor = new Transactor(cluster, client, versions, id, token);

    await transactor.reconnect();

    // A new partition of `__groups` takes a transaction's offsets once a sweep has given it its settings.
    await cluster.sleep(1500);

    return Object.assign(transactor, { error: await transactor.init(timeoutMs) });
  }

  get claim() {
    const { transactionalId, producerId, producerEpoch } = this;

    return { transactionalId, producerId, producerEpoch };
  }

  async reconnect(): Promise<void> {
    this.coordinator = await atCoordinator(this.cluster, this.transactionalId, this.token);
  }

  async init(transactionTimeoutMs = 60_000): Promise<string> {
    return this.become(
      await this.coordinator.call('InitProducerId', { ...this.claim, transactionTimeoutMs }),
    );
  }

  async add(names = ['orders'], version?: number): Promise<string> {
    const request = { ...this.claim, topics: names.map((name) => ({ name, partitionIndexes: [0] })) };
    const { topics } = await this.coordinator.call('AddPartitionsToTxn', request, { version });

    return topics.map(({ partitions }) => nameOfCode(partitions[0].errorCode)).join();
  }

  /** Without adding the partition first. */
  async produce(records, { topic = 'orders', ...request } = {}): Promise<string> {
    const { transactionalId, producerId, producerEpoch: epoch } = this;
    const key = `${topic} ${producerId} ${epoch}`;
    const sequence = this.sequences.get(key) ?? 0;
    const leader = await atLeader(this.cluster, this.client, this.token, topic);
    const { error } = await leader.ask(
      'Produce',
      { records: batchOf(records, { producerId, epoch, sequence, attributes: TRANSACTIONAL }) },
      { topic, transactionalId, acks: -1, version: this.versions.Produce, ...request },
    );

    this.sequences.set(key, sequence + (error === 'NONE' ? records.length : 0));

    return error;
  }

  async send(records, topic = 'orders'): Promise<string> {
    const error = this.versions === OLD ? await this.add([topic]) : 'NONE';

    return error === 'NONE' ? this.produce(records, { topic }) : error;
  }

  async sendOffset(consumer: Consumer, offset: number, member = {}): Promise<string> {
    const request = { ...this.claim, ...consumer.claim, ...member };
    const topics = [{ name: 'orders', partitions: [{ index: 0, offset }] }];
    const added =
      this.versions === OLD ? await this.coordinator.call('AddOffsetsToTxn', request) : { errorCode: 0 };
    const options = { version: this.versions.TxnOffsetCommit };

    return added.errorCode === 0
      ? partitionOf(await consumer.kafka.call('TxnOffsetCommit', { ...request, topics }, options)).error
      : nameOfCode(added.errorCode);
  }

  /** It gives the markers time, which follow the answer. */
  async end(commits: boolean, version?: number): Promise<string> {
    const error = await this.decide(commits, version);

    await this.cluster.sleep(20);

    return error;
  }

  async decide(commits: boolean, version = this.versions.EndTxn): Promise<string> {
    return this.become(await this.coordinator.call('EndTxn', { ...this.claim, commits }, { version }));
  }

  private become({ errorCode, producerId, producerEpoch }): string {
    if (producerId >= 0) {
      Object.assign(this, { producerId, producerEpoch });
    }

    return nameOfCode(errorCode);
  }
}

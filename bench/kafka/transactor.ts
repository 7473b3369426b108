// A transactional producer for the bare Kafka client. It adds its partitions before it writes, as librdkafka does.

import { randomUUID } from 'node:crypto';
import { present } from '../../src/base/assert.js';
import { systemClock } from '../../src/base/system.js';
import { sleep } from '../../src/base/wait.js';
import type { BenchRecord } from '../../src/cli/bench/records.js';
import { Code } from '../../src/kafka/errors.js';
import { BatchWriter, MeasuredRecord } from '../../src/record/encode.js';
import { kafkaFromPlain } from '../../src/record/kafka/convert.js';
import { At, Attribute, checksumOf, writeInt64 } from '../../src/record/kafka/format.js';
import type { Sandbox } from '../sandbox.js';
import { type Exchange, openConnection } from './connection.js';
import {
  addPartitionsToTxn,
  endTxn,
  expectSuccess,
  findCoordinator,
  initProducerId,
  produce,
  TIMEOUT_MS,
} from './messages.js';

const TRANSACTION_KEY_TYPE = 1;

/** Stock clients wait 20 ms or more, which would be most of the time that is measured. */
const RETRY_MS = 1;

interface Identity {
  readonly transactionalId: string;
  readonly producerId: number;
  readonly producerEpoch: number;
}

export class Transactor {
  /** By partition. */
  private readonly sequences: number[];
  private sentCount = 0;

  private constructor(
    private readonly coordinator: Exchange,
    private readonly identity: Identity,
    private readonly topic: string,
    private readonly leaders: readonly Exchange[],
  ) {
    this.sequences = leaders.map(() => 0);
  }

  /** The leaders are in the order of their partitions. Waits until the cluster has a coordinator. */
  static open(topic: string, leaders: readonly Exchange[], sandbox: Sandbox): Promise<Transactor> {
    const transactionalId = randomUUID();
    const any = present(leaders[0], 'a topic has a partition');

    return sandbox.eventually(async () => {
      const found = findCoordinator.decode(
        await any(findCoordinator.encode({ key: transactionalId, keyType: TRANSACTION_KEY_TYPE })),
      );

      expectSuccess(found, 'FindCoordinator');

      const coordinator = await openConnection(found, sandbox);
      const given = initProducerId.decode(
        await coordinator(initProducerId.encode({ transactionalId, transactionTimeoutMs: TIMEOUT_MS })),
      );
      const { producerId, producerEpoch } = given;

      expectSuccess(given, 'InitProducerId');

      return new Transactor(coordinator, { transactionalId, producerId, producerEpoch }, topic, leaders);
    });
  }

  /** Takes at most a record for each partition. Resolves with how long the commit took, in milliseconds. */
  async transact(records: readonly BenchRecord[]): Promise<number> {
    const partitions = records.map(() => this.sentCount++ % this.leaders.length);

    await this.add(partitions);
    await Promise.all(records.map((record, place) => this.write(partitions[place] as number, record)));

    const request = endTxn.encode({ ...this.identity, commits: true });
    const startMs = performance.now();

    expectSuccess(endTxn.decode(await this.coordinator(request)), 'EndTxn');

    return performance.now() - startMs;
  }

  /** A coordinator refuses this while it is still ending the transaction before. */
  private async add(partitionIndexes: readonly number[]): Promise<void> {
    const request = addPartitionsToTxn.encode({
      ...this.identity,
      topics: [{ name: this.topic, partitionIndexes }],
    });

    for (;;) {
      const { partitions } = addPartitionsToTxn.decode(await this.coordinator(request)).topics[0];

      if (!partitions.some(({ errorCode }) => errorCode === Code.CONCURRENT_TRANSACTIONS)) {
        return partitions.forEach((result) => expectSuccess(result, 'AddPartitionsToTxn'));
      }

      await sleep(systemClock, RETRY_MS);
    }
  }

  private async write(index: number, record: BenchRecord): Promise<void> {
    const { transactionalId, producerId, producerEpoch } = this.identity;
    const sequence = this.sequences[index] as number;
    const plain = new BatchWriter(0);

    plain.add(new MeasuredRecord(record));
    this.sequences[index] = sequence + 1;

    const records = kafkaFromPlain(plain.finish(), Date.now());

    records.writeInt16BE(records.readInt16BE(At.attributes) | Attribute.transactional, At.attributes);
    writeInt64(records, producerId, At.producerId);
    records.writeInt16BE(producerEpoch, At.producerEpoch);
    records.writeInt32BE(sequence, At.baseSequence);
    records.writeUInt32BE(checksumOf(records), At.checksum);

    const topics = [{ name: this.topic, partitions: [{ index, records }] }];
    const request = produce.encode({ transactionalId, acks: -1, timeoutMs: TIMEOUT_MS, topics });

    expectSuccess(
      produce.decode(await (this.leaders[index] as Exchange)(request)).topics[0].partitions[0],
      'Produce',
    );
  }
}

// What the tests of the import's calls share. They are about partition 0 of "orders" unless they say otherwise.

import { callsOf } from '../../src/cli/backup/job.js';
import { batchOf } from '../kafka/batches.js';
import { SimCluster } from '../sim/sim-cluster.js';

export const FOREVER = -1n;

/** A batch as the source's leader sends it. */
export function at(baseOffset: number, records, { leaderEpoch = 0, ...options } = {}): Buffer {
  const batch = batchOf(records, options);

  batch.writeBigInt64BE(BigInt(baseOffset));
  batch.writeInt32BE(leaderEpoch, 12);

  return batch;
}

export class Importer {
  readonly call;
  topicId = 0;

  constructor(readonly client) {
    this.call = callsOf(client);
  }

  async begin(settings = {}, request = {}) {
    const { topic } = await this.call('beginImport', {
      name: 'orders',
      sourceClusterId: 'east',
      sourceTopicId: 'first',
      settings: { retentionMs: FOREVER, ...settings },
      ...request,
    });

    this.topicId = topic.id;

    return topic;
  }

  /** Resolves with the partition's end. */
  async send(fromOffset: number, endOffset: number, batches, request = {}): Promise<number> {
    const reached = await this.call('importBatches', {
      topic: 'orders',
      topicId: this.topicId,
      fromOffset: BigInt(fromOffset),
      endOffset: BigInt(endOffset),
      batches: batches.map((batch) => (Buffer.isBuffer(batch) ? { batch } : batch)),
      ...request,
    });

    return Number(reached.endOffset);
  }

  place(offset: number, group = 'billing') {
    const positions = [{ offset: BigInt(offset), metadata: 'note' }];

    return this.call('importPositions', { topic: 'orders', topicId: this.topicId, group, positions });
  }

  finish() {
    return this.call('finishImport', { name: 'orders' });
  }

  async messages(options = {}) {
    const messages = [];

    for await (const message of this.client.read('orders', { stopAtEnd: true, ...options })) {
      messages.push(message);
    }

    return messages;
  }

  /** Each as `offset:value`. */
  async stored(options = {}): Promise<string[]> {
    return (await this.messages(options)).map(({ offset, value }) => `${offset}:${value}`);
  }
}

export function withImporter(options, story: (importer: Importer, cluster: SimCluster) => Promise<void>) {
  return SimCluster.run({ nodes: 1, ...options }, (cluster, client) => story(new Importer(client), cluster));
}

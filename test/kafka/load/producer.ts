// An idempotent Kafka producer for one partition. Like stock ones, it has several batches in flight, sends them all again
// after an error, and takes a new id once it has given up on any.

import { COMPRESSIONS } from '../../../src/record/compression.js';
import type { Send } from '../../checker/history.js';
import { recordFor } from '../../groups/traits.js';
import { batchOf } from '../batches.js';
import { KafkaClient, type KafkaScene, type Place } from './client.js';

const MAX_IN_FLIGHT = 5;

/** What a batch's header, its compression and a tag's header add to a record that is alone in it. */
export const KAFKA_FRAMING_BYTES = 128;

export interface Bookkeeper {
  begin(producer: string, acks: -1 | 1): Send;
  acknowledged(send: Send, offset: number): void;
}

export class KafkaProducer {
  private readonly client: KafkaClient;
  private readonly acks: -1 | 1;
  private readonly patienceMs: number;
  private producerId = -1;
  private sequence = 0;

  constructor(
    private readonly scene: KafkaScene,
    private readonly place: Place,
    private readonly books: Bookkeeper,
  ) {
    this.client = new KafkaClient(scene);
    this.acks = scene.random.pick([-1, -1, -1, 1]);
    this.patienceMs = scene.random.pick([1500, 20_000]);
  }

  /** Resolves once each of its sends has ended. */
  async burst(): Promise<void> {
    const { client, scene, place } = this;
    const { clock, random, history } = scene;
    const deadlineMs = clock.monotonicMs() + this.patienceMs;

    if (this.producerId < 0 && !(await this.takeId())) {
      return;
    }

    const batches = Array.from({ length: random.between(1, MAX_IN_FLIGHT) }, () => this.newBatch());

    while (batches.length > 0 && clock.monotonicMs() < deadlineMs) {
      const leader = await client.leaderOf(place);
      const failure = leader && (await this.sendAll(leader, batches));

      if (
        failure?.error === 'OUT_OF_ORDER_SEQUENCE_NUMBER' &&
        (this.acks === 1 || scene.mayHaveLost(place.topic))
      ) {
        break;
      }

      if (batches.length > 0) {
        await client.backOff('Produce', failure);
      }
    }

    if (batches.length > 0) {
      batches.forEach(({ sends }) => sends.forEach((send) => history.failed(send, 'unknown')));
      this.producerId = -1;
      scene.count('kafka: a producer gives up');
    }
  }

  close(): void {
    this.client.close();
  }

  private async takeId(): Promise<boolean> {
    const { error, producerId } = await this.client.callAny('InitProducerId', {});

    this.producerId = error === 'NONE' ? producerId : -1;
    this.sequence = 0;

    return error === 'NONE';
  }

  private newBatch() {
    const { producerId, sequence, scene } = this;
    const sends = Array.from({ length: scene.random.between(1, 4) }, () =>
      this.books.begin(`kafka-${producerId}`, this.acks),
    );
    const records = sends.map(({ value }) => {
      const { key = null, tags } = recordFor(value);

      return { key, value, headers: tags.map((tag) => ['towpath-tag', tag]) };
    });

    this.sequence += sends.length;

    return {
      sends,
      records: batchOf(records, {
        producerId,
        epoch: 0,
        sequence,
        compression: scene.random.pick(COMPRESSIONS),
      }),
    };
  }

  /** Takes away those that are acknowledged, up to the first failure, which it returns. */
  private async sendAll(leader, batches) {
    const request = { acks: this.acks, timeoutMs: 2000 };
    const answers = batches.map(({ records }) =>
      this.client.callLeader(leader, this.place, 'Produce', { records }, request),
    );

    for (const answering of answers) {
      const answer = await answering;

      if (answer.error !== 'NONE') {
        await Promise.all(answers);

        return answer;
      }

      batches
        .shift()
        .sends.forEach((send, position) => this.books.acknowledged(send, answer.baseOffset + position));
      this.scene.count('kafka: a batch is acknowledged');
    }
  }
}

// Kafka's clients in a run with faults: a producer for each partition, a group that reads all of them, and a consumer
// that keeps starting at an end.

import { checkOffsets, OffsetHistory } from '../../checker/check-offsets.js';
import { KafkaClient, type KafkaScene, type Place } from './client.js';
import { Fetcher } from './fetcher.js';
import { Member } from './member.js';
import { type Bookkeeper, KafkaProducer } from './producer.js';

const MEMBER_COUNT = 2;

export class KafkaWorkload {
  private readonly offsets = new OffsetHistory();
  private readonly producers = new Map<string, KafkaProducer>();
  private readonly bursts = new Map<KafkaProducer, Promise<unknown>>();
  private reading: Promise<unknown> | undefined;
  private isWriting = true;
  private isReading = true;

  constructor(
    private readonly scene: KafkaScene,
    private readonly booksOf: (place: Place) => Bookkeeper,
  ) {}

  /** Resolves once every write has ended. The consumers go on until `finish`. */
  async run(pick: () => Place, longestRestMs: number, isOver: () => boolean): Promise<void> {
    const { scene } = this;
    const pacer = new KafkaClient(scene);
    const members = Array.from({ length: MEMBER_COUNT }, () =>
      new Member(scene, this.offsets).run(
        () => !this.isReading,
        () => this.isWriting,
      ),
    );

    this.reading = Promise.all([...members, this.readFromEnds(pick)]);

    while (this.isWriting && !isOver()) {
      this.burst(pick());
      await pacer.rest(longestRestMs);
    }

    this.isWriting = false;
    await Promise.all(this.bursts.values());
    this.producers.forEach((producer) => producer.close());
  }

  /** Throws unless the group commits the end of every partition in time. Nothing may be written meanwhile. */
  async finish(limitMs: number): Promise<void> {
    const { scene, offsets } = this;
    const client = new KafkaClient(scene);
    const deadlineMs = scene.clock.monotonicMs() + limitMs;

    for (const place of scene.places()) {
      const name = `${place.topic}/${place.partition}`;

      for (;;) {
        const leader = await client.leaderOf(place);
        const end = leader && (await client.callLeader(leader, place, 'ListOffsets', { timestamp: -1 }));

        if (end?.error === 'NONE' && end.offset === offsets.lastAcknowledged(name)?.offset) {
          break;
        }

        if (scene.clock.monotonicMs() > deadlineMs) {
          throw new Error(`Kafka's group has not caught up in ${name}, which ends at ${end?.offset}.`);
        }

        await client.rest(1000);
      }
    }

    client.close();
    this.abandon();
    await this.reading;
  }

  abandon(): void {
    this.isWriting = false;
    this.isReading = false;
  }

  judge() {
    return checkOffsets(this.offsets);
  }

  private burst(place: Place): void {
    const name = `${place.topic}/${place.partition}`;
    const producer = this.producers.get(name) ?? new KafkaProducer(this.scene, place, this.booksOf(place));

    this.producers.set(name, producer);

    if (!this.bursts.has(producer)) {
      this.bursts.set(
        producer,
        producer.burst().then(() => this.bursts.delete(producer)),
      );
    }
  }

  private async readFromEnds(pick: () => Place): Promise<void> {
    const client = new KafkaClient(this.scene);

    while (this.isWriting) {
      const fetcher = new Fetcher(this.scene, client, pick(), 'end');

      for (let steps = 0; steps < 6 && this.isWriting; steps += 1) {
        await fetcher.step();
        await client.rest(800);
      }
    }

    client.close();
  }
}

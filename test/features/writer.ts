// Draws a topic's records by its features, sends them, and cancels some that are scheduled.

import { create, toBinary } from '@bufbuild/protobuf';
import { errorFromWire } from '../../src/base/error-codec.js';
import { DAY_MS } from '../../src/base/units.js';
import type { Client } from '../../src/client/client.js';
import type { Producer } from '../../src/client/producer/producer.js';
import { RawPublishRequestSchema } from '../../src/gen/towpath/internal/v1/raw_pb.js';
import { RecordSchema } from '../../src/gen/towpath/v1/record_pb.js';
import { methods } from '../../src/protocol/methods.js';
import { partitionForKey } from '../../src/record/partitioner.js';
import type { Result, Write, WriteFacts } from '../checker/feature-history.js';
import type { FeatureTopic } from './scene.js';

export const LONGEST_SCHEDULE_MS = 8000;
export const SEND_REFUSALS = ['SEQUENCE_GAP', 'SEQUENCE_FORGOTTEN'];

/** The keys in use move on, so that some are written for the last time early in a run. */
const KEYS_IN_USE = 8;
const WRITES_PER_NEW_KEY = 12;
const RECENT_IDEMPOTENCY_KEYS = 60;

/** Long enough to fill the smallest segment with a few batches. */
const VALUE_BYTES = 40;

export function recordOf({ name, key, isTombstone, idempotencyKey, deliverAtMs }: Write) {
  const content = isTombstone ? { headers: { name } } : { value: name.padEnd(VALUE_BYTES) };

  return { ...content, key, idempotencyKey, deliverAt: deliverAtMs };
}

export function nameOf({ value, headers }): string {
  return String(value ?? headers[0]?.[1]).trim();
}

export class Writer {
  private readonly producers: Producer[];
  private readonly unsettled = new Set<Promise<unknown>>();
  private idempotencyKeyCount = 0;

  constructor(
    private readonly topic: FeatureTopic,
    private readonly client: Client,
  ) {
    const { random } = topic.scene;

    this.producers = [
      client.producer({ timeoutMs: random.pick([700, 1500]) }),
      client.producer({ timeoutMs: 20_000, compression: random.pick(['none', 'gzip']) }),
    ];
  }

  burst(): void {
    const { random } = this.topic.scene;

    if (this.topic.has('keys') && random.oneIn(4)) {
      this.track(
        this.topic.withClient('publish', random.pick(this.topic.scene.nodes()), (client) =>
          this.publish(client),
        ),
      );
    }

    for (const producer of random.oneIn(3) ? this.producers : [random.pick(this.producers)]) {
      for (let count = random.between(1, 6); count > 0; count -= 1) {
        const write = this.topic.history.send({ ...this.drawRecord(), ...this.drawDirectives() });

        this.track(this.send(producer, write, this.drawPartition(write)));
      }
    }
  }

  /** Resolves once every write has ended. */
  async drain(): Promise<void> {
    while (this.unsettled.size > 0) {
      await Promise.all(this.unsettled);
    }
  }

  /** A plain record that nothing supersedes. */
  async sendLast(partition: number): Promise<Write> {
    const write = this.topic.history.send({ key: `last-${partition}` });

    await this.send(this.producers[1], write, partition);

    return write;
  }

  drawRecord(): Omit<WriteFacts, 'name'> {
    const { history, scene } = this.topic;
    const key = `k${Math.floor(history.writes.size / WRITES_PER_NEW_KEY) + scene.random.below(KEYS_IN_USE)}`;

    if (!this.topic.has('compaction')) {
      return scene.random.oneIn(2) ? { key } : {};
    }

    return { key, isTombstone: scene.random.oneIn(4) };
  }

  drawPartition({ key }: Write): number {
    const { partitions, scene } = this.topic;

    return key === undefined ? scene.random.pick(partitions) : partitionForKey(key, partitions.length);
  }

  /** Resolves with whether the write was acknowledged. */
  async send(
    sender: Pick<Producer, 'send'>,
    write: Write,
    partition: number,
    refusals = SEND_REFUSALS,
  ): Promise<boolean> {
    await sender.send(this.topic.name, recordOf(write), { partition }).then(
      (result) => this.acknowledge(write, result),
      (error) => this.refuse(write, error, refusals),
    );

    return write.ending === 'acknowledged';
  }

  private drawDirectives(): Omit<WriteFacts, 'name'> {
    const { history, scene } = this.topic;
    const { random, clock } = scene;
    const idempotencyKey = this.topic.has('keys') && !random.oneIn(6) ? this.drawIdempotencyKey() : undefined;

    if (!this.topic.has('schedules') || random.oneIn(4)) {
      return { idempotencyKey };
    }

    const aheadMs = random.oneIn(20)
      ? 30 * DAY_MS
      : random.below(random.pick([50, 1000, LONGEST_SCHEDULE_MS]));

    // With a key of its own, no compaction can hide that it has entered.
    const record = this.topic.has('compaction')
      ? { key: `own-${history.writes.size}`, isTombstone: false }
      : {};

    return { ...record, idempotencyKey, deliverAtMs: Math.floor(clock.wallMs()) + aheadMs };
  }

  /** A repeat often races with its first, and otherwise comes after failovers and restarts. */
  private drawIdempotencyKey(): string {
    const { random } = this.topic.scene;
    const reach = random.pick([0, 0, 0, 3, RECENT_IDEMPOTENCY_KEYS, this.idempotencyKeyCount]);

    return `i${reach === 0 ? (this.idempotencyKeyCount += 1) : this.idempotencyKeyCount - random.below(reach)}`;
  }

  /** As a thin client would, through a node that need not lead. */
  private async publish(client: Client): Promise<void> {
    const { history, name: topic } = this.topic;
    const write = history.send({ ...this.drawRecord(), isTombstone: false, ...this.drawDirectives() });
    const { key, value, idempotencyKey, deliverAt } = { value: '', ...recordOf(write) };
    const record = create(RecordSchema, {
      key: key && Buffer.from(key),
      value: Buffer.from(value),
      idempotencyKey,
      deliverAtMs: deliverAt && BigInt(deliverAt),
    });
    const request = create(RawPublishRequestSchema, {
      topic,
      acks: -1,
      partition: this.drawPartition(write),
      requestId: `${topic} ${write.name}`,
      records: [toBinary(RecordSchema, record)],
    });
    const response = await client
      .call(methods.publish, request, { timeoutMs: 5000 })
      .catch((error) => this.refuse(write, error));
    const { result, partition } = response ? response.results[0] : ({} as never);

    if (result?.case === 'error') {
      // An earlier attempt of the call may have been written.
      this.refuse(write, errorFromWire(result.value).withOutcome('unknown'));
    } else if (result !== undefined) {
      this.acknowledge(write, { ...result.value, partition, offset: Number(result.value.offset ?? -1) });
    }
  }

  private acknowledge(write: Write, { id, partition, offset = -1, duplicate }: Partial<Result>): void {
    const { history, scene } = this.topic;
    const kind = duplicate ? 'a duplicate' : offset < 0 ? 'scheduled' : 'appended';

    history.acknowledged(write, { id, partition, offset, duplicate });
    scene.count(`feature write: ${kind}`, `${this.describe(write)} ${partition}/${offset}`);

    if (kind === 'scheduled' && scene.random.oneIn(8)) {
      this.track(this.cancel(write));
    }
  }

  private refuse(write: Write, thrown: unknown, refusals = SEND_REFUSALS): void {
    const { outcome } = this.topic.judge('feature write', thrown, refusals);

    this.topic.history.failed(write, outcome);
    this.topic.scene.count(`feature write: ${outcome}`, this.describe(write));
  }

  private describe({ name, key, isTombstone, idempotencyKey, transaction }: Write): string {
    return [name, key, isTombstone && 'tombstone', idempotencyKey, transaction?.name]
      .filter(Boolean)
      .join(' ');
  }

  /** Half of the cancels race with the message's time. */
  private async cancel(write: Write): Promise<void> {
    const { scene, name } = this.topic;
    const leftMs = Math.min(write.deliverAtMs - scene.clock.wallMs(), LONGEST_SCHEDULE_MS);

    await this.topic.pause(scene.random.oneIn(2) ? Math.max(leftMs - scene.random.below(10), 0) : 0);
    write.cancel = 'asked';

    try {
      await this.client.admin.cancelScheduled(name, write.result.id, { timeoutMs: 5000 });
      write.cancel = 'acknowledged';
      scene.count('feature write: cancelled', write.name);
    } catch (error) {
      this.topic.judge('cancel', error, ['MESSAGE_NOT_SCHEDULED']);
    }
  }

  private track(work: Promise<unknown>): void {
    this.unsettled.add(work);
    void work.then(() => this.unsettled.delete(work));
  }
}

// One topic under a load that uses some of compaction, transactions, idempotency keys and scheduled messages, for the
// simulator and the chaos run alike. All that its clients see goes into a history.

import { KIB, MINUTE_MS } from '../../src/base/units.js';
import { sharedAbortController } from '../../src/base/wait.js';
import type { TopicSettings } from '../../src/client/admin/topic.js';
import type { Client } from '../../src/client/client.js';
import { LONGEST_DELAY_MS } from '../checker/check-schedule.js';
import { FeatureHistory, type Write } from '../checker/feature-history.js';
import type { FakeRandom } from '../sim/fake-random.js';
import { Readers } from './readers.js';
import { type Feature, type FeatureScene, FeatureTopic } from './scene.js';
import { Transactor } from './transactor.js';
import { LONGEST_SCHEDULE_MS, nameOf, Writer } from './writer.js';

const LONGEST_REST_MS = 1400;
const CATCH_UP_LIMIT_MS = 60_000;

export type FeatureSettings = TopicSettings & { readonly name: string; readonly partitions: number };

/** Segments are small and times short, so that the log's start moves, tombstones go and keys expire within a run. */
export function drawSettings(
  name: string,
  features: readonly Feature[],
  random: FakeRandom,
): FeatureSettings {
  const isTrimmed =
    !features.includes('compaction') && !features.includes('transactions') && !random.oneIn(3);

  return {
    name,
    partitions: features.includes('keys')
      ? random.pick([1, 2, 2, 3])
      : features.includes('transactions')
        ? 2
        : 1,
    segmentBytes: random.pick([1, 1, 2]) * KIB,
    retentionBytes: isTrimmed ? 4 * KIB : null,
    syncFlush: !random.oneIn(5),
    ...(features.includes('keys') && { dedupeWindowMs: random.pick([6000, 10 * MINUTE_MS]) }),
    ...(features.includes('compaction') && {
      cleanup: 'compact',
      tombstoneRetentionMs: random.between(1500, 5000),
    }),
  };
}

export class FeatureWorkload {
  readonly history: FeatureHistory;
  readonly writer: Writer;
  private readonly topic: FeatureTopic;
  private readonly readers: Readers;
  private readonly writing = sharedAbortController();
  private readonly reading = sharedAbortController();
  private writes: Promise<unknown>;
  private reads: Promise<void>;

  /** The topic must exist. */
  constructor(
    private readonly scene: FeatureScene,
    private readonly client: Client,
    features: readonly Feature[],
    { name, partitions, tombstoneRetentionMs, dedupeWindowMs, retentionBytes }: FeatureSettings,
  ) {
    const facts = { topic: name, tombstoneRetentionMs, dedupeWindowMs, isTrimmed: retentionBytes !== null };

    this.history = new FeatureHistory(facts, () => scene.clock.wallMs());
    this.topic = new FeatureTopic(scene, features, this.history, [...Array(partitions).keys()]);
    this.writer = new Writer(this.topic, client);
    this.readers = new Readers(this.topic, client);
  }

  start(): void {
    const { topic, writing } = this;
    const transactor = new Transactor(topic, this.writer);
    const seats = topic.has('transactions') ? [0, 1] : [];

    this.writes = Promise.all([
      this.keepWriting(),
      topic.has('compaction') && this.keepCompacting(),
      ...seats.map((seat) => transactor.keepSeatFilled(seat, writing.signal)),
    ]);
    this.reads = this.readers.run(this.reading.signal);
  }

  async stopWriting(): Promise<void> {
    this.writing.abort();
    await this.writes;
    await this.writer.drain();
  }

  /** For a healed cluster. Demands that nothing is held back, and reads everything through every node. */
  async finish(isClockInDoubt = false): Promise<void> {
    const { topic, history, readers, scene } = this;

    await this.stopWriting();

    if (topic.has('schedules')) {
      await this.listWaiting(isClockInDoubt ? 0 : LONGEST_SCHEDULE_MS + LONGEST_DELAY_MS + 1000);
    }

    await Promise.all(topic.partitions.map((partition) => this.passOpenTransactions(partition)));
    history.settled();

    for (const node of scene.nodes()) {
      for (const partition of topic.partitions) {
        await this.demand(
          `a read through node ${node}`,
          async () => !scene.nodes().includes(node) || (await readers.readThrough(node, partition))?.end,
        );
      }
    }

    await this.demand('its subscription', () => readers.hasCaughtUp());
    this.reading.abort();
    await this.reads;
  }

  abandon(): void {
    this.writing.abort();
    this.reading.abort();
  }

  private async keepWriting(): Promise<void> {
    const { signal } = this.writing;
    const longestRestMs = LONGEST_REST_MS * (this.topic.has('transactions') ? 2 : 1);

    while (!signal.aborted) {
      this.writer.burst();
      await this.topic.pause(this.scene.random.below(longestRestMs), signal);
    }
  }

  /** Seldom, so that most compaction is the broker's own idea. */
  private async keepCompacting(): Promise<void> {
    const { topic, scene, client } = this;
    const { signal } = this.writing;

    for (;;) {
      await topic.pause(scene.random.between(5000, 40_000), signal);

      if (signal.aborted) {
        return;
      }

      scene.count('feature: compaction is asked for');
      await client.admin.compactTopic(topic.name, { timeoutMs: 4000 }).then(
        () => scene.count('feature: compaction is done as asked'),
        (error) => topic.judge('compact', error),
      );
    }
  }

  /** Waits for those that are due soon, but leaves it to the checker to judge what is left. */
  private async listWaiting(limitMs: number): Promise<void> {
    const { history, client, topic } = this;
    const { clock } = this.scene;
    const startMs = clock.wallMs();

    await this.demand('a list of its scheduled messages', async () => {
      const askedStep = history.nextStep();
      const names: string[] = [];

      try {
        for await (const message of client.admin.listScheduled(topic.name)) {
          names.push(nameOf(message));
        }
      } catch (error) {
        return void topic.judge('list', error);
      }

      history.listed(names, askedStep);

      return (
        clock.wallMs() - startMs >= limitMs ||
        names.every((name) => history.writes.get(name).deliverAtMs > startMs + LONGEST_SCHEDULE_MS)
      );
    });
  }

  /** Once a later record can be read, every transaction before it has ended. */
  private async passOpenTransactions(partition: number): Promise<void> {
    const { scene, writer, readers } = this;
    let last: Write;

    await this.demand('a write', async () => (last = await writer.sendLast(partition)).result);
    await this.demand(`a read of partition ${partition} past its transactions`, async () => {
      const pass = await readers.readThrough(scene.random.pick(scene.nodes()), partition);

      return pass?.deliveries.at(-1)?.offset >= last.result.offset;
    });
  }

  private async demand(what: string, isMet: () => Promise<unknown>): Promise<void> {
    const { clock } = this.scene;
    const endMs = clock.monotonicMs() + CATCH_UP_LIMIT_MS;

    while (!(await isMet())) {
      if (clock.monotonicMs() > endMs) {
        throw new Error(`After healing, topic ${this.topic.name} waited in vain for ${what}.`);
      }

      await this.topic.pause(700);
    }
  }
}

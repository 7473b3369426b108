// Creates, alters and deletes topics with random settings, and knows which exist.

import { DAY_MS, KIB } from '../../src/base/units.js';
import type { TopicSettings } from '../../src/client/admin/topic.js';
import type { Client } from '../../src/client/client.js';
import type { History } from '../checker/history.js';
import type { ClockRecord } from './clock-record.js';
import type { DamageRecord } from './damage-record.js';
import type { DiskLedger } from './disk-ledger.js';
import type { FakeRandom } from './fake-random.js';
import type { SimCluster } from './sim-cluster.js';
import type { Trace } from './trace.js';

const MAX_TOPICS = 3;
const MAX_PARTITIONS = 3;

/** Nothing may expire by it: no run is so long, and no jump of a clock lasts long enough to count. */
const DEFAULT_RETENTION_MS = 7 * DAY_MS;
const TURN_MS = 8000;
const SYNC_SETTINGS = ['syncFlush', 'syncReplication'] as const;

export interface WorkloadParts {
  readonly cluster: SimCluster;
  readonly random: FakeRandom;
  readonly history: History;
  readonly trace: Trace;
  readonly ledger: DiskLedger;
  readonly damage: DamageRecord;
  readonly clocks: ClockRecord;
}

export interface SimTopic {
  readonly name: string;
  readonly id: number;
  partitionCount: number;

  /** The tightest limits that it ever had, or may have had. */
  retentionMs: number;
  retentionBytes: number;

  /** Since when each setting has been on for certain. Infinity if it is off, or may be. */
  readonly onSinceMs: Record<(typeof SYNC_SETTINGS)[number], number>;

  /** Set from the first request to delete it. */
  isDeleted: boolean;
}

export class TopicWorkload {
  readonly all: SimTopic[] = [];
  private namesUsed = 0;

  /** Topic and setting, where a request to turn it off had an unknown outcome. That may take effect at any time. */
  private readonly inDoubt = new Set<string>();

  /** The load goes to one topic at a time, so that the others come to rest. */
  private readonly takesTurns: boolean;

  constructor(
    private readonly parts: WorkloadParts,
    private readonly client: Client,

    /** How many of a run's topics are another workload's. */
    private readonly otherCount: number,
  ) {
    this.takesTurns = parts.random.oneIn(3);
  }

  get live(): SimTopic[] {
    return this.all.filter(({ isDeleted }) => !isDeleted);
  }

  /** A topic to write to or read from. */
  pick(): SimTopic {
    const { cluster, random } = this.parts;
    const { live } = this;

    return this.takesTurns
      ? live[Math.floor(cluster.clock.monotonicMs() / TURN_MS) % live.length]
      : random.pick(live);
  }

  async run(isOver: () => boolean): Promise<void> {
    const { cluster, random } = this.parts;

    while (!isOver()) {
      await cluster.sleep(random.between(1000, 9000));

      const topic = random.pick(this.live);

      if (random.oneIn(2)) {
        await this.alter(topic);
      } else if (
        this.live.length + this.otherCount === MAX_TOPICS ||
        (this.live.length > 1 && random.oneIn(2))
      ) {
        await this.delete(topic);
      } else {
        await this.create();
      }
    }
  }

  async create(): Promise<void> {
    const { cluster, random, trace } = this.parts;
    const name = `topic-${(this.namesUsed += 1)}`;
    const wanted = random.pick([1, 2, 3, 3, 3, 3, 5, 5]);
    const settings = { ...this.drawSettings(), partitions: random.pick([1, 1, 2]) };
    const { id, replicas } = await this.persist('create', async () => {
      for (let count = Math.min(wanted, cluster.ids.length); ; count -= 1) {
        try {
          return await this.client.admin.createTopic({
            name,
            ifNotExists: true,
            ...settings,
            replicas: count,
          });
        } catch (error) {
          if (error.reason !== 'NOT_ENOUGH_NODES') {
            throw error;
          }
        }
      }
    });
    const topic = {
      name,
      id,
      partitionCount: 0,
      retentionMs: Infinity,
      retentionBytes: Infinity,
      onSinceMs: {
        syncFlush: settings.syncFlush ? -Infinity : Infinity,
        syncReplication: settings.syncReplication ? -Infinity : Infinity,
      },
      isDeleted: false,
    };

    trace.count('topic: created', `${name} ${id} ${JSON.stringify({ ...settings, replicas })}`);
    this.tighten(topic, settings);
    this.all.push(topic);
    topic.partitionCount = settings.partitions;
  }

  private async alter(topic: SimTopic): Promise<void> {
    const { cluster, random, trace } = this.parts;
    const partitions = Math.min(topic.partitionCount + 1, MAX_PARTITIONS);
    const drawn = Object.entries({ ...this.drawSettings(), partitions });
    const settings = Object.fromEntries(random.shuffled(drawn).slice(0, 2));
    const turnedOff = SYNC_SETTINGS.filter((setting) => settings[setting] === false);

    turnedOff.forEach((setting) => (topic.onSinceMs[setting] = Infinity));
    this.tighten(topic, settings);
    trace.note(`altering ${topic.name} ${JSON.stringify(settings)}`);

    const altered = await this.persist('alter', (isRepeat) => {
      if (isRepeat) {
        turnedOff.forEach((setting) => this.inDoubt.add(`${topic.name} ${setting}`));
      }

      return this.client.admin.alterTopic({ name: topic.name, ...settings });
    });

    for (const setting of SYNC_SETTINGS) {
      if (settings[setting] === true && !this.inDoubt.has(`${topic.name} ${setting}`)) {
        topic.onSinceMs[setting] = Math.min(topic.onSinceMs[setting], cluster.clock.monotonicMs());
      }
    }

    topic.partitionCount = altered.partitionCount;
    trace.count('topic: altered', topic.name);
  }

  private async delete(topic: SimTopic): Promise<void> {
    const { history, trace } = this.parts;

    topic.isDeleted = true;
    history.topicDeleted(topic.name);
    trace.note(`deleting ${topic.name}`);

    await this.persist('delete', (isRepeat) =>
      this.client.admin.deleteTopic(topic.name, { force: true }).catch((error) => {
        if (!isRepeat || error.reason !== 'TOPIC_NOT_FOUND') {
          throw error;
        }
      }),
    );
    trace.count('topic: deleted', topic.name);
  }

  /** Repeats a change until it is known to have been made. */
  private async persist<T>(action: string, change: (isRepeat: boolean) => Promise<T>): Promise<T> {
    for (let isRepeat = false; ; isRepeat = true) {
      try {
        return await change(isRepeat);
      } catch (thrown) {
        const error = this.parts.trace.countError(action, thrown);

        if (!error.retryable && error.reason !== 'DATA_DAMAGED') {
          throw error;
        }

        await this.parts.cluster.sleep(500);
      }
    }
  }

  private drawSettings(): TopicSettings {
    const { random } = this.parts;

    return {
      segmentBytes: random.pick([1, 2, 4, 1024]) * KIB,
      retentionMs: random.oneIn(5) ? random.between(2000, 15_000) : random.pick([null, DEFAULT_RETENTION_MS]),
      retentionBytes: random.oneIn(5) ? random.between(2, 8) * KIB : null,
      maxMessageBytes: random.pick([1, 1024]) * KIB,
      syncReplication: random.oneIn(5),
      syncFlush: !random.oneIn(3),
    };
  }

  private tighten(topic: SimTopic, { retentionMs, retentionBytes }: TopicSettings): void {
    const limitMs = retentionMs === DEFAULT_RETENTION_MS ? null : retentionMs;

    topic.retentionMs = Math.min(topic.retentionMs, limitMs ?? Infinity);
    topic.retentionBytes = Math.min(topic.retentionBytes, retentionBytes ?? Infinity);
  }
}

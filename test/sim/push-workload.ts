// A push subscription under the simulator's faults. Its endpoint fails, hangs and recovers, and keeps the same history
// as a group's members do. A second subscription forwards the same topic into another.

import type { Client } from '../../src/client/client.js';
import { GroupHistory } from '../checker/group-history.js';
import { FILTER_TAG, traitsOf } from '../groups/traits.js';
import type { WorkloadParts } from './topic-workload.js';

const RETRY_MS = [20, 50, 100];
const TIMEOUT_MS = 300;

export class PushWorkload {
  readonly history: GroupHistory;

  /** The topic that is forwarded into, and what it holds at the end. */
  readonly copy: string;
  readonly forwarded: {
    partition: number;
    offset: number;
    value: string;
    copyPartition: number;
    line: string;
  }[] = [];
  readonly unforwarded: { partition: number; offset: number }[] = [];

  private created: Promise<void> = Promise.resolve();
  private isCalm = false;
  private readonly growsCopy: boolean;

  constructor(
    private readonly parts: WorkloadParts,
    private readonly client: Client,
    readonly topic: string,
    private readonly onError: (error: unknown) => void,
  ) {
    const { random } = parts;
    const order = random.pick(['partition', 'key', 'none'] as const);

    this.growsCopy = random.oneIn(2);
    this.copy = `copy-of-${topic}`;
    this.history = new GroupHistory({
      topic,
      order,
      filterTag: random.oneIn(3) ? FILTER_TAG : null,
      attempts: RETRY_MS.length + 1,
    });
  }

  start(): void {
    const url = `https://endpoint.test/${this.topic}`;

    this.parts.cluster.outbound.receivers.set(url, (request) => this.receive(request));
    this.created = this.create(url).then(() => this.growCopy());
  }

  /** From now on the endpoint behaves. Resolves once both subscriptions have settled everything. */
  async finish(limitMs: number): Promise<void> {
    const { client, topic, history } = this;
    const { admin } = client;

    await this.stop();

    for (const name of ['endpoint', 'forwarder']) {
      let last;

      await this.parts.cluster
        .until(
          async () => (last = await admin.describeSubscription(topic, name)).lag === 0 && !last.stale,
          limitMs,
        )
        .catch(() =>
          Promise.reject(new Error(`Pushing from ${topic} did not catch up: ${JSON.stringify(last)}`)),
        );

      for (const { partition, cursor, missed } of last.partitions.filter(
        (one) => one.topic && name === 'endpoint',
      )) {
        history.sawCursor({ partition, cursor, missed, askedStep: history.nextStep() });
      }
    }

    for await (const letter of admin.listDeadLetters(topic, 'endpoint')) {
      history.deadLetter({ ...letter, value: String(letter.value) });
    }

    for await (const { partition, offset } of admin.listDeadLetters(topic, 'forwarder')) {
      this.unforwarded.push({ partition, offset });
    }

    for await (const { origin, key, value, partition: copyPartition } of client.read(this.copy, {
      stopAtEnd: true,
    })) {
      this.forwarded.push({
        ...placeOf(origin.id),
        value: String(value),
        copyPartition,
        line: this.growsCopy ? String(key) : '',
      });
    }
  }

  stop(): Promise<void> {
    this.isCalm = true;

    return this.created;
  }

  private async create(url: string): Promise<void> {
    const { cluster, random } = this.parts;
    const { admin } = this.client;
    const { topic, order, filterTag } = this.history.facts;
    const common = { topic, from: 'start', retry: RETRY_MS, ifNotExists: true } as const;

    for (;;) {
      try {
        await admin.createSubscription({
          ...common,
          name: 'endpoint',
          url,
          order,
          filterTag,
          pushTimeoutMs: TIMEOUT_MS,
        });
        await admin.createTopic({
          name: this.copy,
          partitions: random.between(1, 2),
          segmentBytes: 4096,
          ifNotExists: true,
        });
        await admin.createSubscription({ ...common, name: 'forwarder', toTopic: this.copy });

        return;
      } catch (error) {
        this.onError(error);

        if (error.reason.endsWith('_NOT_FOUND')) {
          return;
        }

        await cluster.sleep(500);
      }
    }
  }

  /** Keys then go to other partitions of the copy, also those of records that a failover forwards again. */
  private async growCopy(): Promise<void> {
    const { cluster, random } = this.parts;

    for (let partitions = 3; partitions <= 5 && this.growsCopy && !this.isCalm; partitions += 1) {
      await cluster.sleep(random.between(500, 4000));

      if ((await this.client.admin.describeCluster().catch(this.onError))?.featureLevel >= 2) {
        await this.client.admin.alterTopic({ name: this.copy, partitions }).catch(this.onError);
      }
    }
  }

  private async receive({ headers, body }) {
    const { cluster, random, trace } = this.parts;
    const value = Buffer.from(body).toString();
    const call = this.history.began({
      member: 'endpoint',
      epoch: 0,
      ...placeOf(headers['towpath-message-id']),
      value,
    });

    if (!this.isCalm && random.oneIn(100)) {
      trace.count('push: the endpoint hangs', value.slice(0, 8));

      return new Promise(() => {});
    }

    if (Number(headers['towpath-attempt']) <= traitsOf(value).failures) {
      trace.count('push: the endpoint fails', value.slice(0, 8));

      return { status: 500, error: 'It answered 500.' };
    }

    if (random.oneIn(10)) {
      await cluster.sleep(random.below(30));
    }

    this.history.returned(call);

    return { status: 200 };
  }
}

function placeOf(messageId: string): { partition: number; offset: number } {
  const parts = messageId.split('-').map(Number);

  return { partition: parts[1], offset: parts.at(-1) };
}

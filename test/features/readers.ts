// A topic's readers: one that follows each partition, fresh ones through any node, and a subscription.

import type { Client } from '../../src/client/client.js';
import type { Pass } from '../checker/feature-history.js';
import type { FeatureTopic } from './scene.js';
import { nameOf } from './writer.js';

const SUBSCRIPTION = 'watchers';
const LONGEST_REST_MS = 4000;
const READ_LIMIT_MS = 8000;

/** Fresh reads thin out as the topic grows, or a long run's history would not fit in memory. */
const REST_MS_PER_DELIVERY = 5;

export class Readers {
  private readonly subscribed: Pass[];

  constructor(
    private readonly topic: FeatureTopic,
    private readonly client: Client,
  ) {
    this.subscribed = topic.partitions.map((partition) =>
      topic.history.open('the subscription', partition, true),
    );
  }

  async run(signal: AbortSignal): Promise<void> {
    const followers = this.topic.partitions.map((partition) => this.follow(partition, signal));

    await Promise.all([...followers, this.probe(signal), this.subscribe(signal)]);
  }

  /** Reads from the start to the end. Nothing if the node cannot be reached. */
  readThrough(node: number, partition: number): Promise<Pass | undefined> {
    return this.topic.withClient('feature read', node, (client) =>
      this.read(client, partition, `node ${node}`, {
        local: true,
        stopAtEnd: true,
        timeoutMs: READ_LIMIT_MS,
      }),
    );
  }

  /** Resolves with whether the subscription has settled everything. */
  async hasCaughtUp(): Promise<boolean> {
    const { history, name } = this.topic;
    const askedStep = history.nextStep();
    const description = await this.client.admin
      .describeSubscription(name, SUBSCRIPTION)
      .catch((error) => void this.topic.judge('describe', error, ['SUBSCRIPTION_NOT_FOUND']));

    if (description?.lag !== 0 || description.stale) {
      return false;
    }

    this.subscribed.forEach((pass) => history.reachedEnd(pass, askedStep));

    return true;
  }

  private async follow(partition: number, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      await this.read(this.client, partition, 'a follower', { signal });
      await this.topic.pause(300, signal);
    }
  }

  private async probe(signal: AbortSignal): Promise<void> {
    const { scene, partitions } = this.topic;

    while (!signal.aborted) {
      const pass = await this.readThrough(scene.random.pick(scene.nodes()), scene.random.pick(partitions));

      await this.topic.pause(
        scene.random.below(LONGEST_REST_MS) + REST_MS_PER_DELIVERY * (pass?.deliveries.length ?? 0),
        signal,
      );
    }
  }

  private async read(client: Client, partition: number, who: string, options): Promise<Pass> {
    const { history, scene, name } = this.topic;
    const askedStep = history.nextStep();
    const pass = history.open(`read ${history.passes.length} (${who})`, partition);
    let isStale = false;

    try {
      for await (const { messages } of client
        .read(name, { ...options, partition, onStale: () => (isStale = true) })
        .batches()) {
        messages.forEach((message) => history.delivered(pass, message.offset, nameOf(message)));
        scene.count(
          'feature read: a batch',
          `${pass.reader} ${partition}/${messages.map(({ offset }) => offset).join()}`,
        );
      }

      if (options.stopAtEnd && !isStale) {
        history.reachedEnd(pass, askedStep);
      }
    } catch (error) {
      if (!options.signal?.aborted) {
        this.topic.judge('feature read', error, history.facts.isTrimmed ? ['OFFSET_OUT_OF_RANGE'] : []);
      }
    }

    return pass;
  }

  /** Its one member is often away, so that compaction and markers get ahead of its cursor. */
  private async subscribe(signal: AbortSignal): Promise<void> {
    const { topic, subscribed } = this;
    const { random } = topic.scene;
    const create = { order: random.pick(['partition', 'key', 'none'] as const) };

    while (!signal.aborted) {
      await topic.withClient('feature subscription', undefined, (client) =>
        Promise.race([
          client.subscribe(topic.name, SUBSCRIPTION).run({
            create,
            eachBatch: async ({ messages }) =>
              messages.forEach((message) =>
                topic.history.delivered(subscribed[message.partition], message.offset, nameOf(message)),
              ),
          }),
          topic.pause(random.between(3000, 15_000), signal),
        ]),
      );
      await topic.pause(random.below(5000), signal);
    }
  }
}

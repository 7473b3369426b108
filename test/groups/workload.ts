// One consumer group under load, for the simulator and the chaos run alike. Its members come and go, crash and hang,
// and all that they see goes into a history.

import { TowpathError } from '../../src/base/error.js';
import { sleep } from '../../src/base/wait.js';
import type { Client } from '../../src/client/client.js';
import type { Clock } from '../../src/env/clock.js';
import { GroupHistory } from '../checker/group-history.js';
import type { FakeRandom } from '../sim/fake-random.js';
import { FILTER_TAG, traitsOf } from './traits.js';

const NAME = 'workers';
const RETRY_MS = [20, 50, 100];
const ACK_DEADLINE_MS = 1500;
const WATCH_INTERVAL_MS = 1000;

export interface GroupScene {
  readonly clock: Clock;
  readonly random: FakeRandom;
  readonly connect: () => Promise<Client>;
  readonly count: (kind: string, detail?: string) => void;

  /** Whether the members that stay after the faults are all of the fastest kind. */
  readonly drainsFast?: boolean;

  /** Judges an error that a member or an admin call met. */
  readonly onError: (error: TowpathError) => void;
}

export class GroupWorkload {
  readonly history: GroupHistory;
  private readonly calm = new AbortController();
  private readonly stopped = new AbortController();
  private running: Promise<unknown> = Promise.resolve();
  private memberCount = 0;

  constructor(
    private readonly scene: GroupScene,
    private readonly client: Client,
    readonly topic: string,
    order = scene.random.pick(['partition', 'key', 'none'] as const),
  ) {
    const filterTag = scene.random.oneIn(3) ? FILTER_TAG : null;

    this.history = new GroupHistory({ topic, order, filterTag, attempts: RETRY_MS.length + 1 });
  }

  start(): void {
    const seats = Array.from({ length: this.scene.random.between(1, 3) }, () => this.keepSeatFilled());

    this.running = Promise.all([...seats, this.watchCursors()]);
  }

  /** From now on members behave. Resolves once they have settled everything, and reads the dead letters. */
  async finish(limitMs: number): Promise<void> {
    const { clock } = this.scene;
    const endMs = clock.monotonicMs() + limitMs;

    this.calm.abort();

    for (let last = await this.describe(); last?.lag !== 0 || last.stale; last = await this.describe()) {
      if (clock.monotonicMs() > endMs) {
        throw new Error(`The group on ${this.topic} did not catch up: ${JSON.stringify(last)}`);
      }

      await sleep(clock, 200);
    }

    for await (const letter of this.client.admin.listDeadLetters(this.topic, NAME)) {
      this.history.deadLetter({ ...letter, value: String(letter.value) });
    }

    await this.stop();
  }

  async stop(): Promise<void> {
    this.calm.abort();
    this.stopped.abort();
    await this.running;
  }

  private pause(delayMs: number, signal = this.stopped.signal): Promise<void> {
    return sleep(this.scene.clock, delayMs, signal).catch(() => {});
  }

  private async describe() {
    const { history } = this;
    const askedStep = history.nextStep();

    try {
      const description = await this.client.admin.describeSubscription(this.topic, NAME);

      for (const { topic, partition, cursor, missed } of description.partitions) {
        if (topic !== null && cursor !== null) {
          history.sawCursor({ partition, cursor, missed, askedStep });
        }
      }

      return description;
    } catch (error) {
      return this.judge(error);
    }
  }

  private judge(thrown: unknown): undefined {
    const error = TowpathError.from(thrown);

    // The first member makes the subscription.
    if (error.reason !== 'SUBSCRIPTION_NOT_FOUND' || this.history.calls.length > 0) {
      this.scene.onError(error);
    }
  }

  private async watchCursors(): Promise<void> {
    while (!this.stopped.signal.aborted) {
      await this.pause(this.scene.random.below(2 * WATCH_INTERVAL_MS));
      await this.describe();
    }
  }

  private async keepSeatFilled(): Promise<void> {
    const { random, connect } = this.scene;

    while (!this.stopped.signal.aborted) {
      const fate = this.calm.signal.aborted ? 'stays' : random.pick(['leaves', 'leaves', 'crashes', 'hangs']);

      await connect().then(
        (client) => this.live(client, fate),
        (error) => this.judge(error),
      );
      await this.pause(random.below(1500));
    }
  }

  private async live(client: Client, fate: string): Promise<void> {
    const { random, count, drainsFast } = this.scene;
    const { order, filterTag } = this.history.facts;
    const isFast = fate === 'stays' && drainsFast;
    const member = { name: `member-${++this.memberCount}`, epochs: new Map(), hangs: false, isGone: false };
    const run = client.subscribe(this.topic, NAME).run({
      create: { order, filterTag, retry: RETRY_MS, ackDeadlineMs: ACK_DEADLINE_MS },
      concurrency: isFast ? 4 : random.pick([1, 4]),
      batchSize: isFast ? 100 : random.pick([1, 5, 100]),
      onAssignment: ({ partitions }) => {
        member.epochs = new Map(partitions.map(({ topic, partition, epoch }) => [topic && partition, epoch]));
      },
      ...(!isFast && random.oneIn(3)
        ? { eachBatch: (batch) => this.handle(member, batch.messages, batch) }
        : { eachMessage: (message) => this.handle(member, [message], message) }),
    });
    const ended = run.catch((error) => this.judge(error));
    const lifetime =
      fate === 'stays' ? this.pause(3_600_000) : this.pause(random.between(500, 12_000), this.calm.signal);

    await Promise.race([ended, lifetime]);
    count(`group: a member ${fate}`, `${this.topic} ${member.name}`);

    if (fate === 'hangs') {
      member.hangs = true;
      await this.pause(4 * ACK_DEADLINE_MS, this.calm.signal);
      member.hangs = false;
    }

    if (fate === 'crashes') {
      member.isGone = true;
      client.router.close();
    }

    await client.close();
    await ended;
  }

  /** Acks without waiting, as a return would, but hears whether the ack counted. */
  private async handle(member, messages, unit): Promise<void> {
    const { random, count } = this.scene;
    const { history } = this;
    const epoch = member.epochs.get(messages[0].partition);
    const calls = [];

    for (const { partition, offset, attempt, value } of member.isGone ? [] : messages) {
      const call = history.began({ member: member.name, epoch, partition, offset, value: String(value) });

      if (member.hangs || random.oneIn(10)) {
        await this.pause(member.hangs && calls.length === 0 ? 2 * ACK_DEADLINE_MS : random.below(30));
      }

      if (attempt <= traitsOf(call.value).failures) {
        throw new Error(`Attempt ${attempt} fails`);
      }

      history.returned(call);
      calls.push(call);
    }

    if (calls.length === 0) {
      return new Promise(() => {});
    }

    const sentStep = history.nextStep();

    void unit.ack().then((isCommitted) => {
      count(
        `group: an ack is ${isCommitted ? 'committed' : 'refused or lost'}`,
        `${member.name} ${calls[0].offset}`,
      );
      calls.forEach((call) => isCommitted && history.acknowledged(call, sentStep));
    });
  }
}

// What the subscription tests share: a simulated cluster with one topic, and members that keep a record.

import { create } from '@bufbuild/protobuf';
import { test } from 'tap';
import { SubscribeRequestSchema } from '../../src/gen/towpath/v1/broker_pb.js';
import { methods } from '../../src/protocol/methods.js';
import { SimCluster } from '../sim/sim-cluster.js';

export class Story {
  constructor(
    readonly cluster: SimCluster,
    readonly client,
  ) {}

  get admin() {
    return this.client.admin;
  }

  /** Each value is a record, or the value of one. */
  async send(values, topic = 'orders', options = {}) {
    const records = values.map((value) => (typeof value === 'object' ? value : { value: String(value) }));

    this.producer ??= this.client.producer();
    await this.producer.sendBatch(topic, records, options);
  }

  subscribe(settings = {}) {
    return this.admin.createSubscription({ topic: 'orders', name: 'billing', ...settings });
  }

  describe(name = 'billing') {
    return this.admin.describeSubscription('orders', name);
  }

  /** A member with a client of its own. `seen` has every call of its handler, and `handled` those that returned. */
  async member({
    name = 'billing',
    handle = (_message): unknown => undefined,
    nodes = this.cluster.ids,
    ...options
  } = {}) {
    const client = await this.cluster.connect(nodes);
    const member = { client, seen: [], handled: [], assignments: [], failure: undefined, ended: undefined };
    const eachMessage = async (message) => {
      member.seen.push({ value: String(message.value), message, atMs: this.cluster.clock.monotonicMs() });
      await handle(message);
      member.handled.push(String(message.value));
    };

    member.ended = client
      .subscribe('orders', name, { create: false, onAssignment: (next) => member.assignments.push(next) })
      .run(options.eachBatch ? options : { eachMessage, ...options })
      .catch((error) => (member.failure = error));
    await this.cluster.until(() => member.assignments.length > 0 || member.failure);

    return member;
  }

  /** A member as generated stubs would make it, which does only what the test says. */
  async thinMember(join = {}, node = 1) {
    const { router } = await this.cluster.connect([node]);
    const { channel } = await router.connect();
    const connection = new AbortController();
    const duplex = channel.duplex(methods.subscribe, connection.signal);
    const member = {
      delivery: [],
      confirmation: [],
      recall: [],
      membership: [],
      failure: undefined,
      hasEnded: false,
      say: (kind, value = {}) => duplex.send(create(SubscribeRequestSchema, { kind: { case: kind, value } })),
      crash: () => connection.abort(),
    };
    const receive = async () => {
      for await (const { event } of duplex.responses) {
        member[event.case].push(event.value);
      }
    };

    void member.say('join', { topic: 'orders', subscription: 'billing', ...join });
    void receive()
      .catch((error) => (member.failure = error))
      .then(() => (member.hasEnded = true));
    await this.cluster.until(() => member.membership.length > 0 || member.hasEnded);

    return member;
  }

  whenCaughtUp(name = 'billing', limitMs?) {
    return this.cluster.untilSettled(async () => {
      const { lag, stale } = await this.describe(name);

      return lag === 0 && !stale;
    }, limitMs);
  }

  async deadLetters(filter = {}) {
    const letters = [];

    for await (const letter of this.admin.listDeadLetters('orders', 'billing', filter)) {
      letters.push(letter);
    }

    return letters;
  }
}

/** Each story begins with three healthy nodes and an empty topic, `orders`, with the given settings. */
export function story(name, topic, tell) {
  void test(name, (t) =>
    SimCluster.run({ nodes: 3 }, async (cluster, client) => {
      await client.admin.createTopic({ name: 'orders', ...topic });
      await cluster.whenHealthy();
      await tell(t, new Story(cluster, client));
    }),
  );
}

export function numbers(count, from = 0): string[] {
  return Array.from({ length: count }, (_, position) => String(from + position));
}

export function sorted(values: string[]): string[] {
  return values.toSorted();
}

export function never(): Promise<void> {
  return new Promise(() => {});
}

export function failOn(...values) {
  return (message) => {
    if (values.includes(String(message.value))) {
      throw new Error(`Cannot handle ${message.value}`);
    }
  };
}

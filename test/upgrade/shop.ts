// A program that was written for the old release, and runs on its SDK throughout: keyed producers on a masked topic, a
// group of two, a signed webhook and a forward. It keeps a record of all that it sees.

import { setTimeout as pause } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { Webhook } from 'standardwebhooks';
import { eventually } from '../e2e/process-cluster.js';
import { startReceiver } from '../host/receivers.js';
import { OLD_SDK } from './old-release.js';

const PRODUCERS = 2;
const KEYS = 12;

/** Between a producer's rounds, which keeps the load at about 60 orders a second. */
const PACE_MS = 200;
const RETRY_MS = [20, 20, 20];
const POISON_EVERY = 47;

export const CARD = '4111111111111111';

/** An order's number gives its key, and how its handler and its receiver treat it. */
export const keyOf = (number: number) => number % KEYS;
export const isPoison = (number: number) => number % POISON_EVERY === 7;

const failsAt = (number: number, attempt: number) => isPoison(number) || (number % 29 === 5 && attempt === 1);

export interface Observation {
  readonly number: number;
  readonly id: string;
  readonly text: string;
}

export function observationOf(id: string, value: Buffer): Observation {
  return { id, number: JSON.parse(String(value)).number, text: String(value) };
}

export class Shop {
  /** The id of each order, by its number. */
  readonly acknowledged = new Map<number, string>();
  readonly handled: Observation[] = [];

  /** Every post, also those that were refused. */
  readonly posts: (Observation & { webhookId: string; isAccepted: boolean })[] = [];
  readonly failures: string[] = [];

  private producing: Promise<void>[] = [];
  private isOpen = true;
  private isOverloaded = false;
  private secret = '';

  private constructor(readonly client) {}

  /** `token` is an admin's. The load runs under an application's. */
  static async open(t, servers: string[], token: string): Promise<Shop> {
    const sdk = await import(pathToFileURL(OLD_SDK).href);
    const connect = async (credential: string) => {
      const client = await sdk.connect({ servers, token: credential });

      t.teardown(() => client.close({ timeoutMs: 1 }).catch(() => {}));

      return client;
    };
    const shop = new Shop(await connect(token));
    const application = await shop.client.access.createApplication({ name: 'shop' });
    const receiver = await startReceiver(t, (response, request) =>
      response.writeHead(shop.answer(request)).end(),
    );

    t.teardown(() => (shop.isOpen = false));
    await shop.setUp(receiver.url);

    for (let number = 0; number < PRODUCERS; number += 1) {
      const client = await connect(application.token);

      shop.producing.push(shop.produce(client.producer({ acks: -1 }), number).catch(shop.noteFailure));
      shop.consume(client).catch(shop.noteFailure);
    }

    return shop;
  }

  /** Resolves once later orders of every key have been written, handled and pushed. */
  async whenFurther(): Promise<void> {
    const next = Math.max(0, ...this.acknowledged.keys()) + KEYS;
    const reaches = (observations: Observation[]) =>
      new Set(observations.filter(({ number }) => number >= next).map(({ number }) => keyOf(number))).size ===
      KEYS;

    await eventually(() => this.failures.length > 0 || (reaches(this.handled) && reaches(this.posts)));

    if (this.failures.length > 0) {
      throw new Error(`The load has failed. ${this.failures.join(' ')}`);
    }
  }

  /** The receiver answers one post with 429. Nodes tell each other of that, if all can understand it. */
  overloadOnce(): void {
    this.isOverloaded = true;
  }

  /** Stops producing. */
  async close(): Promise<void> {
    this.isOpen = false;
    await Promise.all(this.producing);
  }

  async whenCaughtUp(): Promise<void> {
    for (const name of ['billing', 'partner', 'archiver']) {
      await eventually(async () => {
        const { lag, stale } = await this.client.admin.describeSubscription('orders', name);

        return lag === 0 && !stale;
      });
    }
  }

  private readonly noteFailure = (error): void => {
    this.failures.push(`${error.reason ?? error.name}: ${error.message}`);
  };

  private async setUp(url: string): Promise<void> {
    const { admin } = this.client;
    const topic = { partitions: 3, replicas: 3, application: 'shop', permission: 'both' };
    const subscription = { topic: 'orders', from: 'start', retry: RETRY_MS };

    await admin.createTopic({ ...topic, name: 'orders', sensitiveFields: ['cardNumber'], logging: true });
    await admin.createTopic({ ...topic, name: 'archive' });
    await admin.createSubscription({ ...subscription, name: 'billing', order: 'key' });
    await admin.createSubscription({ topic: 'orders', name: 'archiver', toTopic: 'archive' });
    this.secret = (await admin.createSubscription({ ...subscription, name: 'partner', url })).secret;
  }

  /** Each round has one order for each of this producer's keys. */
  private async produce(producer, own: number): Promise<void> {
    let first = 0;

    while (this.isOpen) {
      const numbers = Array.from({ length: KEYS / PRODUCERS }, (_, at) => first + own + at * PRODUCERS);
      const send = async (number: number) => {
        const value = JSON.stringify({ number, cardNumber: CARD });
        const { id } = await producer.send('orders', { key: `customer-${keyOf(number)}`, value });

        this.acknowledged.set(number, id);
      };

      await Promise.all([...numbers.map(send), pause(PACE_MS)]);
      first += KEYS;
    }
  }

  private consume(client): Promise<void> {
    return client.subscribe('orders', 'billing', { create: false }).run({
      concurrency: 4,
      eachMessage: ({ id, value, attempt }) => {
        const observation = observationOf(id, value);

        if (failsAt(observation.number, attempt)) {
          throw new Error(`Order ${observation.number} cannot be billed.`);
        }

        this.handled.push(observation);
      },
    });
  }

  private answer({ headers, body }): number {
    const observation = observationOf(headers['towpath-message-id'], body);
    const usual = failsAt(observation.number, Number(headers['towpath-attempt'])) ? 500 : 200;
    const status = this.isOverloaded ? 429 : usual;

    try {
      new Webhook(this.secret).verify(body, headers, { jsonParse: false });
    } catch (error) {
      this.noteFailure(error);
    }

    this.isOverloaded = false;
    this.posts.push({ ...observation, webhookId: headers['webhook-id'], isAccepted: status === 200 });

    return status;
  }
}

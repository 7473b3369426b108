// The order pipeline of a chaos run: one topic with masking, logging and retention, which feeds a consumer group, a
// signed webhook and a forwarder. Each acknowledged order must come out of all three, and its card out of none.

import { setTimeout as pause } from 'node:timers/promises';
import { KIB, SECOND_MS } from '../../src/base/units.js';
import { type Client, type DeliveredMessage, TowpathError } from '../../src/client/index.js';
import { eventually, type ProcessCluster } from '../e2e/process-cluster.js';
import { Ledger, isPoison, orderRecord } from './ledger.js';
import { Partner } from './partner.js';
import { Tally } from './tally.js';
import { REPLICAS } from './topics.js';
import { comesOfFaults } from './workload.js';

/** Longer than any fault keeps a subscription waiting, so none has an excuse for missing an order. */
const RETENTION_MS = 180 * SECOND_MS;
const ORDER_INTERVAL_MS = 50;
const TRACE_INTERVAL_MS = 2000;
const SUBSCRIPTIONS = ['billing', 'partner', 'to-archive'];

export class Pipeline {
  readonly errors = new Tally();
  readonly ledger = new Ledger();

  /** The folders of its partitions in a data directory begin with one of these. */
  readonly folderPrefixes: string[] = [];
  private readonly partner = new Partner(this.ledger);
  private readonly ordering = new AbortController();
  private readonly consuming = new AbortController();
  private readonly writers: Promise<unknown>[] = [];
  private client: Client;
  private latestId: string | undefined;

  constructor(private readonly cluster: ProcessCluster) {}

  async start(): Promise<void> {
    const client = await this.cluster.connect();
    const { signal } = this.consuming;
    const eachMessage = (message: DeliveredMessage): void => this.bill(message);

    this.client = client;
    await this.createTopics();
    await this.createSubscriptions();

    this.watch(
      'billing',
      client.subscribe('orders', 'billing').run({ eachMessage, timeoutMs: Infinity, signal }),
    );
    this.watch('archive', this.followArchive());
    this.writers.push(this.order(), this.keepTracing());
  }

  /** Once the faults are over. Throws if a subscription does not catch up, or a new order's story is not whole. */
  async finish(): Promise<void> {
    const { client, ledger } = this;

    this.ordering.abort();
    await Promise.all(this.writers);

    for (const name of SUBSCRIPTIONS) {
      const { partitions } = await eventually(async () => {
        const description = await client.admin.describeSubscription('orders', name);

        return !description.stale && description.lag === 0 ? description : undefined;
      });

      if (partitions.some(({ missed }) => missed !== 0)) {
        ledger.problems.push(`Retention overtook the subscription ${name}.`);
      }
    }

    await this.traceNewOrder();

    for await (const { value } of client.admin.listDeadLetters('orders', 'billing')) {
      ledger.arrived('dead letters', value);
    }

    this.abandon();
  }

  abandon(): void {
    this.ordering.abort();
    this.consuming.abort();
    this.partner.close();
  }

  private async createTopics(): Promise<void> {
    const shared = { replicas: REPLICAS, retentionMs: RETENTION_MS, segmentBytes: 32 * KIB };

    for (const settings of [
      { name: 'orders', partitions: 3, sensitiveFields: ['card'], logging: true },
      { name: 'archive', partitions: 1 },
    ]) {
      const { id } = await this.client.admin.createTopic({ ...shared, ...settings });

      this.folderPrefixes.push(`partitions/${id}-`);
    }
  }

  private async createSubscriptions(): Promise<void> {
    const { admin } = this.client;
    const topic = 'orders';
    const url = await this.partner.listen();
    const retry = Array.from({ length: 50 }, () => 200);
    const { secret } = await admin.createSubscription({ topic, name: 'partner', url, retry });

    this.partner.trust(secret);
    await admin.createSubscription({ topic, name: 'billing', order: 'key', retry: [50, 50, 50] });
    await admin.createSubscription({ topic, name: 'to-archive', toTopic: 'archive' });
  }

  private async order(): Promise<void> {
    const producer = this.client.producer({ timeoutMs: 60 * SECOND_MS });

    while (!this.ordering.signal.aborted) {
      const number = this.ledger.nextNumber();

      producer.send('orders', orderRecord(number)).then(
        ({ id }) => {
          this.ledger.acknowledged(number);
          this.latestId = id;
        },
        (error) => this.noteError('order', error),
      );
      await pause(ORDER_INTERVAL_MS);
    }

    await producer.close({ timeoutMs: Infinity });
  }

  private bill({ value }: DeliveredMessage): void {
    if (isPoison(JSON.parse(String(value)).number)) {
      throw new Error('This order cannot be billed.');
    }

    this.ledger.arrived('billing', value);
  }

  private async followArchive(): Promise<void> {
    const { signal } = this.consuming;

    for await (const { value } of this.client.read('archive', { timeoutMs: Infinity, signal })) {
      this.ledger.arrived('archive', value);
    }
  }

  /** A fault may cost events, so these traces only have to answer. */
  private async keepTracing(): Promise<void> {
    while (!this.ordering.signal.aborted) {
      await pause(TRACE_INTERVAL_MS);

      if (this.latestId !== undefined) {
        await this.client.admin
          .traceMessage('orders', { id: this.latestId })
          .catch((error) => this.noteError('trace', error));
      }
    }
  }

  /** The archive has one partition, so when this order is read there, all that were forwarded before it have been. */
  private async traceNewOrder(): Promise<void> {
    const { client, ledger } = this;
    const number = ledger.nextNumber();
    const { id } = await client.producer().send('orders', orderRecord(number));

    ledger.acknowledged(number);

    await eventually(async () => {
      const { messages } = await client.admin.traceMessage('orders', { id });
      const witnesses = messages[0].events.flatMap((event) => {
        if (event.event === 'publish') {
          return ['publish'];
        }

        return event.outcome === 'failed' ? [] : [event.subscription];
      });

      return ['publish', ...SUBSCRIPTIONS].every((name) => witnesses.includes(name));
    });
    await eventually(() => ledger.hasArrived('archive', number));
  }

  /** These keep trying for ever, so no fault is a reason for them to end. */
  private watch(name: string, work: Promise<unknown>): void {
    work.catch((error) => {
      if (!this.consuming.signal.aborted) {
        this.ledger.problems.push(`The pipeline's ${name} ended: ${error.message}`);
      }
    });
  }

  private noteError(action: string, thrown: unknown): void {
    const error = TowpathError.from(thrown);
    const { reason, message } = error;

    this.errors.add(`${action}: ${reason}`);

    if (!comesOfFaults(error)) {
      this.ledger.problems.push(`The pipeline's ${action} failed with ${reason}: ${message}`);
    }
  }
}

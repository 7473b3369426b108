// Fills a cluster with a shop's order pipeline, and keeps traffic flowing through it.

import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as pause } from 'node:timers/promises';
import type { Client } from '../../src/client/index.js';
import { eventually } from '../e2e/process-cluster.js';
import { PASSWORD } from './rig.js';

const DAY_MS = 86_400_000;
const TICK_MS = 250;
const REGIONS = ['eu', 'us', 'eu', 'apac'];
const CUSTOMERS = ['Ada Okafor', 'Jonas Lindqvist', 'Mei Tanaka', 'Zoë Marchand', 'Rafael Duarte'];

const TOPICS = [
  [
    'orders',
    'checkout',
    'Every order, as it is placed',
    { partitions: 3, logging: true, sensitiveFields: ['card'] },
  ],
  ['orders.cancelled', 'checkout', 'Cancelled by the customer or by support', {}],
  ['orders.paid', 'billing', 'Orders whose payment has cleared', { partitions: 2, logging: true }],
  ['orders.returns.approved', 'warehouse', 'Returns that passed inspection', {}],
  ['orders.returns.requested', 'checkout', 'Returns that wait for a label', {}],
  [
    'payments.captured',
    'billing',
    'Settled card payments',
    { retentionMs: 30 * DAY_MS, syncReplication: true },
  ],
  ['payments.refunded', 'billing', 'Refunds, kept for the auditors', { retentionMs: null }],
  ['shipping.labels', 'warehouse', "The carriers' shipment notices, in XML", { logging: true }],
  ['inventory', 'warehouse', 'Stock levels by article', { retentionMs: DAY_MS }],
  ['notifications', 'default', 'Mail and text messages to customers', {}],
] as const;

async function createTopicsAndAccess({ access, admin }: Client): Promise<void> {
  for (const name of ['checkout', 'billing', 'warehouse', 'analytics']) {
    await access.createApplication({ name });
  }

  for (const [name, role] of Object.entries({ maria: 'operators', tom: 'support', priya: 'developers' })) {
    await access.createRole({ name: role });
    await access.createUser({ name, password: PASSWORD, roles: [role] });
  }

  await Promise.all(
    TOPICS.map(([name, application, description, settings]) =>
      admin.createTopic({ name, application, description, ...settings }),
    ),
  );
  await access.setQuota({ name: 'default', storage: 10e9, partitions: 6 });
  await access.setQuota({ name: 'warehouse', publishRate: 10e6, partitions: 3, connections: 20 });
  await access.setGrant({ topic: '/', role: 'operators', publish: true, subscribe: true, manage: true });
  await access.setGrant({ topic: '/', application: 'analytics', subscribe: true });
  await access.setGrant({ topic: 'orders', role: 'support', subscribe: true });
  await access.setGrant({ topic: 'shipping', role: 'developers', publish: true, subscribe: true });
  await access.setGrant({ topic: 'orders', application: 'billing', subscribe: true });
  await access.setGrant({
    topic: 'orders',
    application: 'warehouse',
    subscribe: true,
    subscribeTags: ['eu'],
  });
}

async function createSubscriptions({ admin }: Client, receiver: string): Promise<void> {
  const subscriptions = [
    { topic: 'orders', name: 'invoicing' },
    { topic: 'orders', name: 'reporting', scope: 'tree' },
    { topic: 'orders', name: 'fraud-check', url: `${receiver}/fraud`, format: 'json', order: 'none' },
    {
      topic: 'orders',
      name: 'partner-erp',
      url: `${receiver}/erp`,
      filterTag: 'apac',
      retry: [200, 500],
      order: 'key',
    },
    { topic: 'orders.paid', name: 'receipts', toTopic: 'notifications' },
    {
      topic: 'orders.paid',
      name: 'spring-campaign',
      paused: true,
      expireTime: new Date(Date.now() + 9 * DAY_MS),
    },
    { topic: 'shipping.labels', name: 'carrier', url: `${receiver}/carrier`, format: 'xml', retry: 'decay' },
  ] as const;

  await Promise.all(subscriptions.map((subscription) => admin.createSubscription(subscription)));
}

function messagesOf(number: number) {
  const key = `o-${48_200 + number}`;
  const region = REGIONS[number % REGIONS.length];
  const total = (1999 + ((number * 7919) % 24_000)) / 100;
  const items = [{ sku: `TP-${100 + (number % 37)}`, quantity: 1 + (number % 3) }];
  const order = {
    id: key,
    customer: CUSTOMERS[number % 5],
    total,
    currency: 'EUR',
    card: '4111111111111111',
    items,
  };
  const record = (value: string, type = 'application/json') => ({
    key,
    value,
    tags: [region],
    headers: [['content-type', type]] as [string, string][],
  });
  const notice = `<shipment order="${key}"><carrier>PostNord</carrier><parcel kg="1.4"><tracking>SE${number}0417</tracking></parcel></shipment>`;

  return [
    ['orders', record(JSON.stringify(order)), 1],
    ['orders.paid', record(JSON.stringify({ id: key, total })), 2],
    ['payments.captured', record(JSON.stringify({ order: key, amount: total })), 2],
    ['shipping.labels', record(notice, 'application/xml'), 5],
  ] as const;
}

/** The partner's system is broken, and the carrier's refuses one order for good, which holds up those behind it. */
function startReceiver() {
  return createServer((request, response) => {
    let body = '';

    request.on('data', (chunk) => (body += chunk));
    request.on('end', () => {
      const status =
        request.url === '/erp' ? 500 : request.url === '/carrier' && body.includes('o-48230') ? 422 : 204;

      response.writeHead(status).end();
    });
  }).listen(0, '127.0.0.1');
}

/** Resolves once there are dead letters. The users maria, tom and priya have the rig's password. */
export async function startOrderPipeline(client: Client): Promise<{ stop(): Promise<void> }> {
  const receiver = startReceiver();
  const stopping = new AbortController();
  const { signal } = stopping;
  const producer = client.producer();

  await once(receiver, 'listening');
  await createTopicsAndAccess(client);
  await createSubscriptions(client, `http://127.0.0.1:${(receiver.address() as AddressInfo).port}`);

  const publish = async () => {
    for (let tick = 0, number = 0; !signal.aborted; tick += 1, await pause(TICK_MS)) {
      const count = tick === 0 ? 40 : Math.round(4 + 2 * Math.sin(tick / 70) + Math.sin(tick / 23));
      const numbers = Array.from({ length: count }, () => (number += 1));
      const due = numbers.flatMap((one) => messagesOf(one).filter(([, , every]) => one % every === 0));

      await Promise.allSettled(due.map(([topic, record]) => producer.send(topic, record, { signal })));
    }
  };

  const join = (name: string, memberName: string, workMs: number) =>
    client.subscribe('orders', name, { memberName }).run({ eachMessage: () => pause(workMs), signal });

  const running = Promise.allSettled([
    publish(),
    join('invoicing', 'billing-1', 5),
    join('invoicing', 'billing-2', 5),
    join('reporting', 'analytics-1', 400),
  ]);

  await eventually(async () => {
    for await (const letter of client.admin.listDeadLetters('orders', 'partner-erp')) {
      return letter;
    }

    return undefined;
  });

  return {
    async stop() {
      stopping.abort();
      await running;
      receiver.close().closeAllConnections();
    },
  };
}

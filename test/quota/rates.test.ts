// Past a rate, each kind of client is slowed to it and does not fail. Times are the simulator's.

import { create } from '@bufbuild/protobuf';
import { test } from 'tap';
import { FetchRequestSchema } from '../../src/gen/towpath/v1/broker_pb.js';
import { splitBatch } from '../../src/record/select.js';
import { BatchWriter, MeasuredRecord } from '../../src/record/encode.js';
import { batchOf } from '../kafka/batches.js';
import { atLeader } from '../kafka/stories.js';
import { records, secondsOf, withTenants } from './tenants.js';

const RATE = 100_000;

function isAbout(t, seconds, expected) {
  t.ok(Math.abs(seconds / expected - 1) < 0.1, `${seconds} s is within a tenth of ${expected} s`);
}

async function sendInTurn(client, topic, count, partition?) {
  const producer = client.producer();

  for (const record of records(count)) {
    await producer.send(topic, record, { partition });
  }
}

function publication(bytes) {
  const writer = new BatchWriter(2 * bytes);

  writer.add(new MeasuredRecord({ value: Buffer.alloc(bytes) }));

  return { topic: 'shop', records: splitBatch(writer.finish()), requestId: '' };
}

test('a publish rate holds for the cluster as a whole, however the load is spread, and slows nobody else', (t) =>
  withTenants(async ({ cluster, admin, shop, blog }) => {
    await admin.access.setQuota({ name: 'shop', publishRate: RATE });

    const [spread, other] = await Promise.all([
      secondsOf(cluster, () =>
        Promise.all([0, 1, 2].map((partition) => sendInTurn(shop.client, 'shop', 70, partition))),
      ),
      secondsOf(cluster, () => sendInTurn(blog.client, 'blog', 70)),
    ]);

    isAbout(t, spread, 21);
    t.ok(other < 1, 'the other application is not slowed');
    isAbout(t, await secondsOf(cluster, () => sendInTurn(shop.client, 'shop', 200, 0)), 20);
    isAbout(t, (await admin.access.listQuotas())[0].usage.publishRate, RATE);
    t.ok((await secondsOf(cluster, () => sendInTurn(admin, 'shop', 70))) < 1, 'nor is a person');
  }));

test("the SDK's sends wait behind a quota for longer than their timeout, and go on at once when it is lifted", (t) =>
  withTenants(async ({ cluster, admin, shop }) => {
    const producer = shop.client.producer({ timeoutMs: 10_000 });
    const send = (count) => producer.sendBatch('shop', records(count, 500_000), { partition: 0 });

    await admin.access.setQuota({ name: 'shop', publishRate: 10_000 });
    isAbout(t, await secondsOf(cluster, () => send(3)), 100);

    const waiting = send(2);

    await cluster.sleep(1000);
    await admin.access.setQuota({ name: 'shop', publishRate: 2000 });
    await cluster.sleep(100_000);
    await admin.access.removeQuota('shop');
    t.ok((await secondsOf(cluster, () => waiting)) < 2);
    t.equal((await admin.admin.describeTopic('shop')).partitions[0].endOffset, 5);
  }));

test('a client gains nothing by opening a stream for each send', (t) =>
  withTenants(async ({ cluster, admin, shop }) => {
    await admin.access.setQuota({ name: 'shop', publishRate: RATE / 10 });

    const seconds = await secondsOf(cluster, async () => {
      for (const record of records(20, RATE)) {
        await shop.client.producer({ timeoutMs: 3000 }).send('shop', record, { partition: 0 });
      }
    });

    isAbout(t, seconds, 190);
  }));

test('Publish and Fetch are slowed within their deadline, and refused with a time to wait beyond it', (t) =>
  withTenants(async ({ cluster, admin, shop }) => {
    const publish = (bytes, timeoutMs?) =>
      cluster.call(1, 'publish', { ...publication(bytes), partition: 0 }, timeoutMs, shop.token);
    const fetch = (offset) =>
      cluster.call(
        1,
        'fetch',
        create(FetchRequestSchema, { topic: 'shop', from: { at: { case: 'offset', value: offset } } }),
        undefined,
        shop.token,
      );

    await admin.access.setQuota({ name: 'shop', publishRate: RATE, readRate: RATE });

    const published = await secondsOf(cluster, async () => {
      for (let count = 0; count < 100; count += 1) {
        await publish(10_000);
      }
    });
    const fetched = await secondsOf(cluster, async () => {
      for (let offset = 0n; offset < 100n;) {
        offset = (await fetch(offset)).nextOffset;
      }
    });

    isAbout(t, published, 10);
    isAbout(t, fetched, 10);
    await publish(9 * RATE, 2000);

    const refusal = await publish(10, 2000).catch((error) => error);

    t.match(refusal, {
      reason: 'THROTTLED',
      retryable: true,
      outcome: 'not-written',
      message: /"shop" has a publish-rate quota of 100KB\/s/,
    });
    await cluster.sleep(refusal.retryAfterMs);
    await t.resolves(publish(10, 2000));
  }));

test('reads, deliveries and forwards go at the read rate', (t) =>
  withTenants(async ({ cluster, admin, shop }) => {
    const take = async (messages) => {
      let count = 0;

      for await (const _ of messages) {
        if (++count === 200) {
          break;
        }
      }
    };

    await sendInTurn(shop.client, 'shop', 200);
    await admin.admin.createTopic({ name: 'copy', application: 'shop' });
    await admin.access.setQuota({ name: 'shop', readRate: RATE });
    isAbout(t, await secondsOf(cluster, () => take(shop.client.read('shop'))), 20);
    isAbout(t, await secondsOf(cluster, () => take(shop.client.subscribe('shop', 'billing'))), 20);
    await shop.client.admin.createSubscription({
      topic: 'shop',
      name: 'copier',
      toTopic: 'copy',
      from: 'start',
    });
    isAbout(t, await secondsOf(cluster, () => take(admin.read('copy'))), 20);
  }));

test("Kafka's clients are told their throttle time, and one that ignores it is not read", (t) =>
  withTenants(async ({ cluster, admin, shop }) => {
    const kafka = await atLeader(cluster, admin, shop.token, 'shop');
    const topics = [{ name: 'shop', partitions: [{ index: 0, records: batchOf(['x'.repeat(RATE)]) }] }];
    const throttleTimes = [];

    await admin.access.setQuota({ name: 'shop', publishRate: RATE, readRate: RATE });

    const produced = await secondsOf(cluster, async () => {
      while (throttleTimes.length < 21) {
        throttleTimes.push((await kafka.call('Produce', { acks: -1, topics })).throttleTimeMs);
      }
    });
    const fetched = await secondsOf(cluster, async () => {
      for (let offset = 0; offset < 21;) {
        offset += (await kafka.fetch(offset, { topic: 'shop' })).values.length;
      }
    });
    const wanted = [{ name: 'shop', partitions: [{ index: 0, fetchOffset: 0, maxBytes: 1 }] }];

    isAbout(t, produced, 20);
    isAbout(t, fetched, 20);
    isAbout(t, throttleTimes.at(-1), 1000);
    isAbout(
      t,
      (await kafka.call('Fetch', { maxBytes: 1, topics: wanted }, { version: 12 })).throttleTimeMs,
      1000,
    );
  }));

test('what a slowed Kafka producer has given up on is dropped, unless it was sent at acks=0', (t) =>
  withTenants(async ({ cluster, admin, shop }) => {
    const endOffset = async () => (await admin.admin.describeTopic('shop')).partitions[0].endOffset;
    const topics = [{ name: 'shop', partitions: [{ index: 0, records: batchOf(['x'.repeat(RATE)]) }] }];

    await admin.access.setQuota({ name: 'shop', publishRate: RATE });

    for (const [acks, expected] of [
      [-1, 1],
      [0, 6],
    ]) {
      const kafka = await atLeader(cluster, admin, shop.token, 'shop');

      for (let count = 0; count < 5; count += 1) {
        kafka.call('Produce', { acks, topics }).catch(() => {});
      }

      await cluster.sleep(100);
      kafka.close();
      await cluster.sleep(10_000);
      t.equal(await endOffset(), expected);
    }
  }));

test('without access control, everyone has the rates of the default', (t) =>
  withTenants(
    async ({ cluster, admin, shop }) => {
      await admin.access.setQuota({ name: 'default', publishRate: RATE });
      isAbout(t, await secondsOf(cluster, () => sendInTurn(shop.client, 'shop', 100)), 10);
    },
    { adminPassword: undefined, nodes: 1 },
  ));

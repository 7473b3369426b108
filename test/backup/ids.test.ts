// No two messages share an id or a webhook-id, though clusters, restores and losses make them share offsets.

import { test } from 'tap';
import { receive, URL } from '../push/receiver.js';
import { leaderOf } from '../sim/sim-cluster.js';
import { inCluster, inSource } from './rig.js';

const send = (s, value, topic = 'orders') => s.client.producer().send(topic, { value });

/** Resolves with the webhook-id of each value that is posted, once the last of them has been. */
async function postedIds(s, calls, last) {
  await s.cluster.until(() => calls.some(({ value }) => value === last));

  return Object.fromEntries(calls.map(({ value, headers }) => [value, headers['webhook-id']]));
}

async function idsIn(s) {
  return (await s.contents()).map((line) => line.split(' ')[0]);
}

test('the first messages of two fresh clusters differ in both', async (t) => {
  const first = (seed) =>
    inSource({ nodes: 1, seed }, async (s) => {
      const calls = receive(s);

      await s.subscribe({ url: URL, format: 'simplified' });

      return [(await send(s, 'a')).id, (await postedIds(s, calls, 'a')).a];
    });

  t.equal(new Set([...(await first(1)), ...(await first(2))]).size, 4);
});

test('a restore keeps the ids of what it brings, and gives no other message one that was used', async (t) => {
  async function goOn(s) {
    const calls = receive(s);

    await s.admin.createTopic({ name: 'later' });

    const sent = [await send(s, 'new'), await send(s, 'new', 'later')];

    return {
      ids: sent.map(({ id }) => id),
      offset: sent[0].offset,
      posted: await postedIds(s, calls, 'new'),
    };
  }

  const source = await inSource({ nodes: 1, seed: 1 }, async (s) => {
    await s.subscribe({ url: URL, format: 'simplified' });

    const { id } = await send(s, 'saved');
    const folder = await s.backUp();

    return { id, folder, ...(await goOn(s)) };
  });
  const restore = (seed) =>
    inCluster({ nodes: 1, seed }, async (s) => {
      await s.restore(source.folder);
      t.strictSame(await idsIn(s), [source.id]);

      return goOn(s);
    });
  const lives = [source, await restore(2), await restore(3)];

  t.strictSame(
    lives.map(({ offset }) => offset),
    [1, 1, 1],
  );
  t.equal(new Set(lives.flatMap(({ ids }) => ids)).size, 6);
  t.equal(new Set(lives.map(({ posted }) => posted.new)).size, 3);
  t.equal(new Set(lives.map(({ posted }) => posted.saved)).size, 1, 'a repeat is still known for one');
});

test('a message that takes a lost one’s offset has another id, and is not found under the old one', (t) =>
  inSource({ nodes: 1 }, async (s) => {
    const lost = await send(s, 'lost');

    s.cluster.kill(1);
    s.cluster.machine(1).disk.flipBit(s.cluster.segmentsOn(1)[0], -1);
    await s.cluster.start(1);
    await s.cluster.sleep(1000);
    await s.admin.acceptLoss('orders', 0);

    const next = await send(s, 'next');

    t.equal(next.offset, lost.offset);
    t.not(next.id, lost.id);
    t.strictSame((await s.admin.traceMessage('orders', { id: lost.id })).messages, []);
    t.match((await s.admin.traceMessage('orders', { id: next.id })).messages, [{ id: next.id }]);
  }));

test('a message keeps its id through failovers, restarts, retention and a refill', (t) =>
  inSource({ topic: { segmentBytes: 1024, retentionBytes: 4096 } }, async (s) => {
    const sent = [];

    for (let term = 0; term < 4; term += 1) {
      const leader = await leaderOf(s.client, 'orders');

      for (let count = 0; count < 5; count += 1) {
        sent.push((await send(s, 'x'.repeat(200))).id);
      }

      s.cluster[term === 3 ? 'wipe' : 'kill'](leader);
      await s.cluster.sleep(6000);
      await s.cluster.start(leader);
      await s.cluster.whenHealthy();
    }

    for (const id of s.cluster.ids) {
      const client = await s.cluster.connect([id]);
      const offsets = [];

      for await (const message of client.read('orders', { local: true, stopAtEnd: true })) {
        offsets.push(message.id === sent[message.offset] ? message.offset : message.id);
      }

      t.ok(
        offsets.length > 5 && offsets.length < sent.length && offsets.every(Number.isInteger),
        offsets.join(),
      );
    }
  }));

test('until the feature level rises, ids are as the older release makes them, and they stay so', (t) =>
  inSource({ nodes: 1, supportedLevel: 1 }, async (s) => {
    const before = await send(s, 'before');

    await s.cluster.install(1);
    await s.cluster.whenHealthy();

    const after = await send(s, 'after');

    t.equal(before.id, '1-0-0');
    t.match(after.id, /^[0-9a-f]{12}_1-0-1$/);
    t.strictSame(await idsIn(s), [before.id, after.id]);
  }));

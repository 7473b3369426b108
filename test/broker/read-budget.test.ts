// Every way of consuming, on nodes whose budget for reads is spent.

import { create } from '@bufbuild/protobuf';
import { KIB, MIB } from '../../src/base/units.js';
import { methods } from '../../src/protocol/methods.js';
import { numbers, story } from '../subscription/stories.js';

const URL = 'https://partner.test/hook';
const VALUES = numbers(100);

const budgetsOf = ({ cluster }) =>
  cluster.ids.map((id) => cluster.machine(id).process.node.subscriptions.parts.readBudget);
const call = (s, name, request) => s.cluster.call(1, name, create(methods[name].request.schema, request));
const send = (s) => s.send(VALUES.map((value) => value.padEnd(4 * KIB)));

/** `consume` resolves with the values in the groups that they came in. */
function crowdedStory(name, consume) {
  story(`${name} gets everything, in small steps, and leaves nothing claimed`, {}, async (t, s) => {
    const crowd = budgetsOf(s).map((budget) => budget.claim(1));

    crowd.forEach((claim) => claim.resize(64 * MIB));
    await send(s);

    const groups = await consume(s);

    t.strictSame(
      groups.flat().map((value) => String(value).trim()),
      VALUES,
    );
    t.ok(Math.max(...groups.map(({ length }) => length)) <= 16);

    crowd.forEach(({ release }) => release());
    await s.cluster.sleep(1000);
    t.strictSame(
      budgetsOf(s).map(({ isIdle }) => isIdle),
      [true, true, true],
    );
  });
}

crowdedStory('a read', async (s) => {
  const groups = [];

  for await (const { messages } of s.client.read('orders', { stopAtEnd: true }).batches()) {
    groups.push(messages.map(({ value }) => value));
  }

  return groups;
});

for (const order of ['partition', 'key']) {
  crowdedStory(`a member in ${order} order`, async (s) => {
    const groups = [];

    await s.subscribe({ order, from: 'start' });
    await s.member({ eachBatch: ({ messages }) => void groups.push(messages.map(({ value }) => value)) });
    await s.whenCaughtUp();

    return groups;
  });
}

crowdedStory('a listing', async (s) => {
  const groups = [];

  for (let page; page?.nextPageToken !== '';) {
    page = await call(s, 'listMessages', { topic: 'orders', pageToken: page?.nextPageToken });
    groups.unshift(page.messages.map(({ record }) => Buffer.from(record.value)).toReversed());
  }

  return groups;
});

crowdedStory('an endpoint', async (s) => {
  const groups = [];
  let group;

  // Each round of answers ends the posts that are under way.
  s.cluster.outbound.receivers.set(URL, async ({ body }) => {
    if (group === undefined) {
      groups.push((group = []));
    }

    group.push(Buffer.from(body));
    await s.cluster.sleep(50);
    group = undefined;
  });
  await s.subscribe({ url: URL, order: 'none', from: 'start' });
  await s.whenCaughtUp();

  return groups;
});

story('a fetch that waits for a record claims nothing', {}, async (t, s) => {
  const fetching = call(s, 'fetch', { topic: 'orders', maxWaitMs: 5000 });

  await s.cluster.sleep(1000);
  t.equal(budgetsOf(s)[0].isIdle, true);
  await send(s);
  t.not((await fetching).nextOffset, 0n);
});

story('a few records of a large batch do not keep the rest in memory', {}, async (t, s) => {
  await send(s);

  const { batches } = await call(s, 'fetch', { topic: 'orders', maxRecords: 2 });

  t.ok(batches[0].batch.buffer.byteLength < 9 * KIB);
});

for (const order of ['partition', 'key']) {
  story(
    `a large record waits for room, and costs a member in ${order} order no attempt`,
    {},
    async (t, s) => {
      const crowd = budgetsOf(s).map((budget) => budget.claim(1));
      const attempts = [];

      for (const claim of crowd) {
        claim.resize(64 * MIB);
        await claim.admit(128 * MIB);
      }

      await s.send(['small']);
      await s.send(['x'.repeat(200 * KIB)]);
      await s.subscribe({ order, from: 'start' });
      await s.member({ eachMessage: ({ attempt }) => void attempts.push(attempt) });
      await s.cluster.sleep(5000);
      t.strictSame(attempts, [1]);

      crowd.forEach(({ release }) => release());
      await s.whenCaughtUp();
      t.strictSame(attempts, [1, 1]);
    },
  );
}

story('a large record waits for room, and costs a push no attempt', {}, async (t, s) => {
  const crowd = budgetsOf(s).map((budget) => budget.claim(1));
  const sizes = [];

  for (const claim of crowd) {
    claim.resize(64 * MIB);
    await claim.admit(128 * MIB, undefined, 'pushes');
  }

  s.cluster.outbound.receivers.set(URL, async ({ body }) => void sizes.push(body.length));
  await s.send(['small']);
  await s.send(['x'.repeat(200 * KIB)]);
  await s.subscribe({ url: URL, from: 'start', retry: [] });
  await s.cluster.sleep(5000);
  t.strictSame(sizes, [5]);

  crowd.forEach(({ release }) => release());
  await s.whenCaughtUp();
  t.strictSame(sizes, [5, 200 * KIB]);
});

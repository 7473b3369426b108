// Order, attempts and dead letters.

import { failOn, numbers, story } from './stories.js';

const keyed = (key, values) => values.map((value) => ({ key, value }));
const triesOf = (member) => member.seen.map(({ value, message }) => `${value}/${message.attempt}`);

story(
  'in partition order nothing passes a message that fails, until it is a dead letter',
  {},
  async (t, s) => {
    await s.subscribe({ retry: [5000, 100] });
    await s.send(['a', { key: 'k', value: 'bad', headers: { h: 'v' }, tags: ['t'] }, 'b']);

    const member = await s.member({ handle: failOn('bad') });

    await s.cluster.sleep(1000);
    t.match((await s.describe()).partitions, [
      {
        cursor: 1,
        lag: 2,
        obstacle: /offset 1 has failed/,
        stuck: [{ offset: 1, key: Buffer.from('k'), attempts: 1, lastError: 'Cannot handle bad' }],
      },
    ]);

    await s.whenCaughtUp();
    t.strictSame(triesOf(member), ['a/1', 'bad/1', 'bad/2', 'bad/3', 'b/1']);

    const [letter, ...others] = await s.deadLetters();
    const { deadTime, attempts, lastError, ...original } = letter;

    t.strictSame(original, member.seen[1].message.toJSON());
    t.strictSame([attempts, lastError, others], [3, 'Cannot handle bad', []]);
    t.ok(deadTime - original.appendTime > 5000);
    t.strictSame(
      (await s.admin.listTopics()).map(({ name }) => name),
      ['orders'],
    );
  },
);

for (const concurrency of [1, 8]) {
  story(
    `a failing key with 1,000 messages behind it delays no other key (concurrency ${concurrency})`,
    {},
    async (t, s) => {
      await s.subscribe({ order: 'key', retry: [60_000] });
      await s.send(keyed('hot', ['bad', ...numbers(1000)]));
      await s.send(numbers(100).map((key) => ({ key, value: `other ${key}` })));

      const member = await s.member({
        concurrency,
        handle: ({ value, attempt }) => attempt === 1 && failOn('bad')({ value }),
      });

      await s.cluster.until(() => member.handled.length === 100, 200);
      t.match((await s.describe()).partitions, [{ cursor: 0, retrying: 1, obstacle: /their keys wait/ }]);

      await s.whenCaughtUp('billing', 70_000);
      t.strictSame(member.handled.slice(100), ['bad', ...numbers(1000)]);
      t.equal(member.seen.length, 1102);
    },
  );
}

story('in key order handlers run side by side, but never two for one key', {}, async (t, s) => {
  const busy = new Set();
  const byKey = {};
  let most = 0;

  await s.subscribe({ order: 'key' });
  await s.send(numbers(200).map((value) => ({ key: String(value % 10), value })));
  await s.member({
    concurrency: 6,
    batchSize: 7,
    handle: async ({ key, value }) => {
      (byKey[key] ??= []).push(busy.has(String(key)) ? 'overlap' : Number(value));
      most = Math.max(most, busy.add(String(key)).size);
      await s.cluster.sleep(10 + s.cluster.random.below(50));
      busy.delete(String(key));
    },
  });
  await s.whenCaughtUp();

  t.equal(most, 6);
  t.strictSame(
    Object.values(byKey),
    numbers(10).map((key) => numbers(20).map((step) => Number(key) + 10 * step)),
  );
});

story('with no order, a failure holds nothing back', {}, async (t, s) => {
  await s.subscribe({ order: 'none', retry: [1000] });
  await s.send(keyed('k', ['bad', 'a', 'b']));

  const member = await s.member({ handle: failOn('bad') });

  await s.whenCaughtUp();
  t.strictSame(triesOf(member), ['bad/1', 'a/1', 'b/1', 'bad/2']);
});

story('a full window makes the partition wait, and says so', {}, async (t, s) => {
  await s.subscribe({ order: 'key', retry: [30_000] });
  await s.send(keyed('hot', ['bad', ...numbers(100_000)]));
  await s.send(keyed('cold', ['last']));

  const member = await s.member({ handle: failOn('bad') });

  await s.cluster.until(async () => /window is full/.test((await s.describe()).partitions[0].obstacle));
  t.strictSame(member.handled, []);
  await s.whenCaughtUp();
  t.equal(member.handled.length, 100_001);
});

story('a failed batch comes again singly, and only the culprit is charged', {}, async (t, s) => {
  const batches = [];

  await s.subscribe({ retry: [100] });
  await s.send(['a', 'bad', 'b']);
  await s.member({
    eachBatch: ({ messages }) => {
      batches.push(messages.map(({ value, attempt }) => `${value}/${attempt}`).join());
      messages.forEach(failOn('bad'));
    },
  });
  await s.whenCaughtUp();
  await s.send(['c', 'd']);
  await s.whenCaughtUp();

  t.strictSame(batches, ['a/1,bad/1,b/1', 'a/1', 'bad/1', 'bad/2', 'b/1', 'c/1,d/1']);
  t.match(await s.deadLetters(), { length: 1, 0: { offset: 1, attempts: 2 } });
});

for (const order of ['partition', 'none']) {
  story(
    `a message that crashes its consumer every time becomes a dead letter, alone (${order})`,
    { partitions: 3 },
    async (t, s) => {
      const handled = new Set();
      let crashes = 0;

      await s.subscribe({ order, retry: [50, 50] });

      for (const partition of [0, 1, 2]) {
        await s.send([`a${partition}`, partition === 1 ? 'poison' : 'fine', `b${partition}`], 'orders', {
          partition,
        });
      }

      while ((await s.describe()).lag !== 0) {
        let hasCrashed = false;
        const member = await s.member({
          concurrency: 8,
          handle: async ({ value }) => {
            hasCrashed ||= String(value) === 'poison';
            await s.cluster.sleep(hasCrashed ? 10_000 : 20);
            handled.add(String(value));
          },
        });

        await s.cluster.until(async () => hasCrashed || (await s.describe()).lag === 0);
        crashes += Number(hasCrashed);
        member.client.router.close();
        await s.cluster.until(async () => (await s.describe()).members.length === 0);
      }

      t.equal(crashes, 4, 'the first crash is of a batch, and is not an attempt');
      t.match(await s.deadLetters(), {
        length: 1,
        0: { value: Buffer.from('poison'), attempts: 3, lastError: /crashed/ },
      });
      t.ok(['a0', 'a1', 'a2', 'b0', 'b1', 'b2', 'fine'].every((value) => handled.has(value)));
    },
  );
}

story(
  'attempts and due times outlast a restart of every node, through a checkpoint',
  { segmentBytes: 1024 },
  async (t, s) => {
    const { cluster } = s;

    await s.subscribe({ order: 'key', retry: [100, 20_000, 100] });
    await s.send(keyed('hot', ['bad', 'behind']));

    const member = await s.member({ handle: failOn('bad') });

    await cluster.until(() => member.seen.length === 2);

    for (const key of numbers(30)) {
      await s.send([{ key, value: 'x'.repeat(100) }]);
    }

    await cluster.until(async () => (await s.describe()).lag === 2);
    cluster.ids.forEach((id) => cluster.kill(id));
    await Promise.all(cluster.ids.map((id) => cluster.start(id)));
    await s.whenCaughtUp();

    const tries = member.seen.filter(({ value }) => value === 'bad');

    t.strictSame(triesOf(member).slice(32), ['bad/3', 'bad/4', 'behind/1']);
    t.equal(Math.round((tries[2].atMs - tries[1].atMs) / 1000), 20);
  },
);

story('backoff makes three retries, each after 10 to 20 s', {}, async (t, s) => {
  await s.subscribe({ order: 'none' });
  await s.send(numbers(40));

  const member = await s.member({ handle: failOn(...numbers(40)) });

  await s.whenCaughtUp('billing', 70_000);

  const delays = numbers(40).flatMap((value) => {
    const times = member.seen.filter((call) => call.value === value).map(({ atMs }) => atMs);

    return times.slice(1).map((atMs, position) => atMs - times[position]);
  });

  t.equal(delays.length, 3 * 40);
  t.ok(delays.every((delayMs) => delayMs >= 10_000 && delayMs < 20_100));
  t.ok(Math.min(...delays) < 11_000 && Math.max(...delays) > 19_000, 'they are spread over the range');
  t.equal((await s.deadLetters()).length, 40);
});

story('the cursor does not pass a dead letter that cannot be written', { replicas: 1 }, async (t, s) => {
  const { leader } = (await s.admin.describeTopic('orders')).partitions[0];
  const [full] = s.cluster.others(leader);

  await s.subscribe({ retry: [] });
  await s.send(['bad', 'good']);
  await s.cluster.stop(full);
  await s.cluster.start(full, { minFreeBytes: Number.MAX_SAFE_INTEGER });
  await s.cluster.sleep(1000);

  const member = await s.member({ handle: failOn('bad'), nodes: [leader] });

  await s.cluster.sleep(5000);
  t.match((await s.describe()).partitions[0], {
    cursor: 0,
    obstacle: /dead letter cannot be written.*low on disk/,
  });

  await s.cluster.stop(full);
  await s.cluster.start(full);
  await s.whenCaughtUp();
  t.strictSame(triesOf(member), ['bad/1', 'good/1']);
  t.equal((await s.deadLetters()).length, 1);
});

story('a redrive reaches that subscription alone, as the message first was', {}, async (t, s) => {
  let failing = ['a', 'b', 'c'];

  await s.subscribe({ retry: [], filterTag: 'paid' });
  await s.subscribe({ name: 'other' });
  await s.send(['a', 'b', 'c'].map((key) => ({ key, value: key, tags: ['paid'] })));

  const member = await s.member({ handle: (message) => failOn(...failing)(message) });
  const other = await s.member({ name: 'other' });
  const valuesLeft = async () => (await s.deadLetters()).map(({ value }) => String(value));

  await s.whenCaughtUp();
  failing = ['b'];
  t.strictSame(await s.admin.redriveDeadLetters('orders', 'billing', { ids: [member.seen[0].message.id] }), {
    count: 1,
  });
  await s.whenCaughtUp();
  t.strictSame(member.seen[3].message.toJSON(), member.seen[0].message.toJSON());
  t.strictSame(await valuesLeft(), ['b', 'c']);

  t.strictSame(await s.admin.redriveDeadLetters('orders', 'billing'), { count: 2 });
  await s.whenCaughtUp();
  t.strictSame(member.handled, ['a', 'c']);
  t.match(await s.deadLetters(), { length: 1, 0: { topic: 'orders', offset: 1, attempts: 1 } });

  t.strictSame(await s.admin.purgeDeadLetters('orders', 'billing', { key: 'a' }), { count: 0 });
  t.strictSame(await s.admin.purgeDeadLetters('orders', 'billing'), { count: 1 });
  t.strictSame(await s.admin.redriveDeadLetters('orders', 'billing'), { count: 0 });
  t.strictSame(other.handled, ['a', 'b', 'c']);
});

for (const order of ['partition', 'key']) {
  story(`a clock that goes back an hour does not hold a retry up (${order})`, {}, async (t, s) => {
    await s.subscribe({ order, retry: [5000] });
    await s.send(['bad']);

    const member = await s.member({ handle: failOn('bad') });

    await s.cluster.sleep(500);
    s.cluster.clock.jumpWall(-3_600_000);
    await s.whenCaughtUp('billing', 8000);
    t.ok(member.seen[1].atMs - member.seen[0].atMs >= 5000);
  });
}

story(
  'a suspect that is out beside others at a crash is not charged, and then goes out alone',
  { partitions: 2 },
  async (t, s) => {
    const crashWith = async (count) => {
      const member = await s.thinMember({ maxRecords: 10 });

      await s.cluster.sleep(500);
      t.equal(member.delivery.length, count);
      member.crash();
      await s.cluster.until(async () => (await s.describe()).memberCount === 0);
    };

    await s.subscribe({ retry: [] });
    await s.send(['a', 'b'], 'orders', { partition: 0 });
    await crashWith(1);
    await s.send(['c', 'd'], 'orders', { partition: 1 });
    await crashWith(2);
    t.strictSame(await s.deadLetters(), []);

    const member = await s.member();

    await s.whenCaughtUp();
    t.strictSame(triesOf(member).sort(), ['a/1', 'b/1', 'c/1', 'd/1']);
  },
);

// The ways to take part in a subscription, and to stop.

import { never, numbers, story } from '../subscription/stories.js';

story('a subscriber creates its subscription from the start, unless told not to', {}, async (t, s) => {
  const values = [];

  await s.send(numbers(3));
  await t.rejects(s.client.subscribe('orders', 'billing', { create: false }).run({ eachMessage() {} }), {
    reason: 'SUBSCRIPTION_NOT_FOUND',
  });
  await s.client
    .subscribe('orders', 'billing')
    .run({ stopAtEnd: true, eachMessage: ({ value }) => values.push(String(value)) });

  t.strictSame(values, numbers(3));
  t.match(await s.describe(), { lag: 0, memberCount: 0 });
});

story('an iteration acknowledges a message when it asks for the next, or when told to', {}, async (t, s) => {
  const subscriber = s.client.subscribe('orders', 'billing', { stopAtEnd: true });
  const seen = [];

  await s.send(numbers(7));

  for await (const { value } of subscriber) {
    if (seen.push(String(value)) === 2) {
      break;
    }
  }

  for await (const message of subscriber) {
    seen.push(`${message.value}/${message.attempt}`);
    t.equal(await message.ack(), true);
    t.match((await s.describe()).partitions, [{ cursor: 2 }]);
    break;
  }

  for await (const batch of subscriber.batches()) {
    seen.push(batch.messages.map(({ value }) => value).join());
    await batch.ack(2);
    break;
  }

  for await (const { value } of subscriber) {
    seen.push(String(value));
  }

  t.strictSame(seen, ['0', '1', '1/1', '2,3,4,5,6', '4', '5', '6']);
  t.match(await s.describe(), { lag: 0, memberCount: 0 });
});

story('a close lets the handler at work finish and send, and gives back the rest', {}, async (t, s) => {
  await s.admin.createTopic({ name: 'invoices' });
  await s.subscribe();

  const member = await s.member({
    handle: async ({ value }) => {
      await s.cluster.sleep(1000);
      await member.client.producer().send('invoices', { value });
    },
  });

  await s.send(numbers(3));
  await s.cluster.until(() => member.seen.length === 1);
  await member.client.close();
  await member.ended;

  t.match(member, { handled: { length: 1 }, seen: { length: 1 }, failure: undefined });
  t.strictSame(await s.cluster.valuesOn(1, 'invoices'), ['0']);
  t.match(await s.describe(), { memberCount: 0, partitions: [{ cursor: 1, retrying: 0, inFlight: 0 }] });
});

story('a signal stops a run, and a close ends an iteration that waits', {}, async (t, s) => {
  const stop = new AbortController();

  await s.subscribe();

  const member = await s.member({ signal: stop.signal });
  const subscriber = s.client.subscribe('orders', 'billing');
  const next = subscriber[Symbol.asyncIterator]().next();

  await s.cluster.until(async () => (await s.describe()).memberCount === 2);
  stop.abort();
  await Promise.all([member.ended, subscriber.close()]);

  t.strictSame([member.failure, await next], [undefined, { done: true, value: undefined }]);
  t.match(await s.describe(), { memberCount: 0 });
  await t.resolves(s.client.subscribe('orders', 'billing').run({ signal: stop.signal, eachMessage() {} }));
});

story('a member gives up when no node serves it for its timeout', {}, async (t, s) => {
  await s.subscribe();

  const member = await s.member({ timeoutMs: 5000 });

  s.cluster.ids.forEach((id) => s.cluster.kill(id));
  await member.ended;
  t.match(member.failure, { reason: 'TIMED_OUT', message: /Cannot reach/ });
});

story(
  'after a failover, a message is not handled again while its first handler is at work',
  { partitions: 1 },
  async (t, s) => {
    await s.subscribe();

    const member = await s.member({ concurrency: 4, handle: () => s.cluster.sleep(10_000) });

    await s.send(['only']);
    await s.cluster.until(() => member.seen.length === 1);
    s.cluster.kill((await s.admin.describeTopic('orders')).partitions[0].leader);
    await s.whenCaughtUp();

    t.match(member.seen, { length: 2, 1: { message: { attempt: 1 } } });
    t.ok(member.seen[1].atMs - member.seen[0].atMs >= 10_000);
  },
);

story('wrong options are refused by name', {}, async (t, s) => {
  const run = (options, given = {}) => s.client.subscribe('orders', 'billing', given).run(options);
  const eachMessage = () => {};

  await t.rejects(run({}), { message: /eachMessage or eachBatch/ });
  await t.rejects(run({ eachMessage, eachBatch: eachMessage }), { message: /one handler/ });
  await t.rejects(run(eachMessage), { message: /takes an object/ });
  await t.rejects(run({ eachMessage, concurrency: 0 }), { message: /concurrency must be/ });
  await t.rejects(run({ eachMessage }, { from: 'end' }), { message: /"from" is not an option/ });
  await t.rejects(run({ eachMessage }, { create: { order: 'fifo' } }), { message: /order must be one of/ });
  await t.rejects(s.admin.purgeDeadLetters('orders', 'billing', { ids: [] }), { message: /at least one/ });
  await t.rejects(s.subscribe({ filterTag: '' }), { message: /not empty/ });
  t.strictSame(await s.admin.listSubscriptions(), []);
});

story(
  'a delivery of many megabytes comes in batches, and a failed one takes only its keys along',
  {},
  async (t, s) => {
    const padding = Buffer.alloc(200_000);
    const batches = [];

    await s.subscribe({ order: 'key', retry: [] });

    for (const key of ['a', 'b', 'c', 'a', 'd', 'e']) {
      await s.send([{ key, value: padding }]);
    }

    await s.member({
      eachBatch: ({ messages }) => {
        if (batches.push(messages.map(({ offset }) => offset).join()) === 1) {
          throw new Error('Not yet');
        }
      },
    });
    await s.whenCaughtUp();
    t.strictSame(batches.slice(0, 2), ['0,1', '2']);
    t.strictSame(
      batches
        .join()
        .split(',')
        .filter((offset) => '03'.includes(offset)),
      ['0', '0', '3'],
    );
    t.strictSame(await s.deadLetters(), []);
  },
);

story("a member's node reads a backlog from its own replica", {}, async (t, s) => {
  const { leader } = (await s.admin.describeTopic('orders')).partitions[0];
  const { reader } = s.cluster.machine(leader).process.node.parts.replicas.all()[0];
  const pull = reader.pull.bind(reader);
  let bytesFromLeader = 0;

  reader.pull = async (...args) => {
    const fetched = await pull(...args);

    fetched.batches.forEach(({ batch }) => (bytesFromLeader += batch.length));

    return fetched;
  };

  await s.subscribe();

  for (const value of numbers(10)) {
    await s.send([{ value, key: Buffer.alloc(900_000) }]);
  }

  await s.cluster.sleep(500);

  const member = await s.member({ nodes: [s.cluster.others(leader)[0]] });

  await s.cluster.until(() => member.handled.length === 10);
  t.strictSame([member.handled, bytesFromLeader], [numbers(10), 0]);
});

story(
  "a loop's slow body costs its own message an attempt, and no other",
  { partitions: 3 },
  async (t, s) => {
    const seen = [];

    await s.subscribe({ ackDeadlineMs: 300, retry: [] });

    for (const partition of [0, 1, 2]) {
      await s.send(numbers(2, 10 * partition), 'orders', { partition });
    }

    for await (const { value } of s.client.subscribe('orders', 'billing', {
      stopAtEnd: true,
      batchSize: 1,
    })) {
      await s.cluster.sleep(seen.push(String(value)) === 1 ? 5000 : 0);
    }

    t.equal(seen.length, 6);
    t.strictSame(
      (await s.deadLetters()).map(({ value }) => String(value)),
      [seen[0]],
    );
  },
);

story(
  'a handler that works on after its ack costs the waiting messages nothing',
  { partitions: 4 },
  async (t, s) => {
    await s.subscribe({ ackDeadlineMs: 300, retry: [] });

    for (const partition of [0, 1, 2, 3]) {
      await s.send([partition], 'orders', { partition });
    }

    const member = await s.member({ handle: (message) => message.ack().then(() => s.cluster.sleep(1000)) });

    await s.cluster.until(() => member.handled.length === 4);
    t.ok(member.seen.every(({ atMs }, place) => place === 0 || atMs - member.seen[place - 1].atMs >= 1000));
    t.strictSame([member.seen.length, await s.deadLetters()], [4, []]);
  },
);

story('hung handlers do not pile up without end, nor hold up a close', {}, async (t, s) => {
  await s.subscribe({ ackDeadlineMs: 100, retry: [] });
  await s.send(numbers(40));

  const member = await s.member({ handle: never, batchSize: 1 });

  await s.cluster.sleep(20_000);
  t.strictSame([member.seen.length, (await s.deadLetters()).length], [17, 17]);

  void member.client.close();
  await s.cluster.until(async () => (await s.describe()).memberCount === 0, 500);
});

story('a handler that hangs through a failover still loses its partition', {}, async (t, s) => {
  await s.subscribe({ ackDeadlineMs: 3000 });

  const { leader } = (await s.admin.describeTopic('orders')).partitions[0];
  const client = await s.cluster.connect(s.cluster.others(leader));

  await s.send(['only']);
  await client.subscribe('orders', 'billing')[Symbol.asyncIterator]().next();

  const heir = await s.member({ nodes: s.cluster.others(leader) });

  s.cluster.kill(leader);
  await s.whenCaughtUp();
  t.match(heir.seen, { length: 1, 0: { message: { attempt: 1 } } });
});

story('a later close may be less patient, and a closed subscriber stays closed', {}, async (t, s) => {
  const stop = new AbortController();
  const subscriber = s.client.subscribe('orders', 'billing', { create: false });

  await s.subscribe();
  await s.send(['only']);

  const member = await s.member({ handle: never, signal: stop.signal });

  await s.cluster.until(() => member.seen.length === 1);
  stop.abort();
  await s.cluster.sleep(10);
  void member.client.close({ timeoutMs: 100 });
  await s.cluster.until(async () => (await s.describe()).memberCount === 0, 500);

  await subscriber.close();
  await subscriber.run({ eachMessage() {}, create: undefined });
  t.match(await s.describe(), { lag: 1 });
});

story('whatever a handler throws is kept as its error', {}, async (t, s) => {
  const thrown = [Object.create(null), { message: 'boom' }, new AggregateError([]), 'text', undefined];

  await s.subscribe({ retry: [] });
  await s.send(numbers(thrown.length));
  await s.member({ handle: ({ offset }) => Promise.reject(thrown[offset]) });
  await s.whenCaughtUp();

  t.strictSame(
    (await s.deadLetters()).map(({ lastError }) => lastError),
    ['[Object: null prototype] {}', 'boom', 'AggregateError', 'text', 'The handler gave no reason.'],
  );
});

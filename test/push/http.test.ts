// Pushing to endpoints and mailboxes, which the test plays.

import { never, numbers, sorted, story } from '../subscription/stories.js';
import { receive, triesOf, URL } from './receiver.js';

const refusal = { status: 500, error: 'The endpoint answered 500.' };

story(
  'a failure is retried in order, and then becomes a dead letter that can be redriven',
  {},
  async (t, s) => {
    let isBroken = true;
    const calls = receive(s, ({ value }) => (value === 'bad' && isBroken ? refusal : undefined));

    t.match(await s.subscribe({ url: URL, retry: [100, 100] }), {
      type: 'http',
      order: 'partition',
      format: 'simplified',
      secret: /^whsec_/,
    });
    await s.send(['a', 'bad', 'b']);
    await s.whenCaughtUp();
    t.match(await s.deadLetters(), { length: 1, 0: { attempts: 3, lastError: refusal.error } });

    isBroken = false;
    await s.admin.redriveDeadLetters('orders', 'billing');
    await s.whenCaughtUp();
    t.strictSame(triesOf(calls), ['a/1', 'bad/1', 'bad/2', 'bad/3', 'b/1', 'bad/1']);
    t.equal(
      new Set(calls.filter(({ value }) => value === 'bad').map(({ headers }) => headers['webhook-id'])).size,
      1,
    );
    t.equal(new Set(calls.map(({ headers }) => headers['webhook-id'])).size, 3);
  },
);

story(
  'several partitions go by key: side by side, within a bound, and past a key that hangs',
  { partitions: 2, replicas: 1 },
  async (t, s) => {
    let inFlight = 0;
    let most = 0;
    const calls = receive(s, async ({ value }) => {
      most = Math.max(most, ++inFlight);
      await (value === 'hangs' ? never() : s.cluster.sleep(20));
      inFlight -= 1;
    });

    t.match(await s.subscribe({ url: URL, retry: [] }), { order: 'key' });
    await s.send(
      [
        { key: 'hot', value: 'hangs' },
        { key: 'hot', value: 'behind' },
        ...numbers(500).map((key) => ({ key, value: key })),
      ],
      'orders',
      { partition: 0 },
    );
    await s.cluster.sleep(1000);
    t.strictSame([calls.length, most], [501, 32]);

    await s.whenCaughtUp();
    t.equal(calls.at(-1).value, 'behind');
    t.ok(calls.at(-1).atMs - calls[0].atMs >= 20_000, 'the timeout is 20 s');
  },
);

story('a receiver has 15 s and more to answer', {}, async (t, s) => {
  const calls = receive(s, () => s.cluster.sleep(16_000));

  t.match(await s.subscribe({ url: URL }), { pushTimeoutMs: 20_000 });
  await s.send(['slow']);
  await s.whenCaughtUp();
  t.strictSame(triesOf(calls), ['slow/1']);
});

story('a dead endpoint slows no other subscription', {}, async (t, s) => {
  const healthy = receive(s, undefined, `${URL}/other`);

  receive(s, never);
  await s.subscribe({ url: URL, order: 'none' });
  await s.subscribe({ name: 'other', url: `${URL}/other`, order: 'none' });
  await s.send(numbers(2000));
  await s.cluster.until(() => healthy.length === 2000, 500);
  t.strictSame(sorted(healthy.map(({ value }) => value)), sorted(numbers(2000)));
});

story('Retry-After is respected, up to an hour, and never shortens a wait', {}, async (t, s) => {
  const asked = [30_000, 1, 86_400_000];
  const calls = receive(s, ({ attempt }) => ({ ...refusal, retryAfterMs: asked[attempt - 1] }));

  await s.subscribe({ url: URL, retry: [2000, 2000, 2000] });
  await s.send(['only']);
  await s.cluster.until(() => calls.length === 3);
  await s.cluster.sleep(100);

  const [{ retryTime }] = (await s.describe()).partitions[0].stuck;

  t.strictSame(
    [calls[1].atMs - calls[0].atMs, calls[2].atMs - calls[1].atMs, retryTime - s.cluster.clock.wallMs()].map(
      (ms) => Math.round(ms / 1000),
    ),
    [30, 2, 3600],
  );
});

story('a rate holds over all nodes together, and can be lifted', { partitions: 3 }, async (t, s) => {
  const calls = receive(s);

  await s.subscribe({ url: URL, ratePerSecond: 30 });
  await s.send(numbers(3000).map((key) => ({ key, value: key })));
  await s.cluster.sleep(10_000);
  t.ok(calls.length >= 295 && calls.length <= 303, `${calls.length} in 10 s`);

  await s.admin.alterSubscription({ topic: 'orders', name: 'billing', ratePerSecond: null });
  await s.whenCaughtUp('billing', 2000);
  t.equal(calls.length, 3000);
});

story('a pause stops what was taken ahead, and a new URL is used at once', {}, async (t, s) => {
  const first = receive(s, () => s.cluster.sleep(1000));
  const second = receive(s, undefined, `${URL}/new`);

  await s.subscribe({ url: URL });
  await s.send(numbers(5));
  await s.cluster.until(() => first.length === 2);
  await s.admin.pauseSubscription('orders', 'billing');
  await s.cluster.sleep(5000);
  await s.admin.alterSubscription({ topic: 'orders', name: 'billing', url: `${URL}/new`, paused: false });
  await s.whenCaughtUp();
  t.strictSame(
    [triesOf(first), triesOf(second)],
    [
      ['0/1', '1/1'],
      ['2/1', '3/1', '4/1'],
    ],
  );
});

story('attempts are counted on through the loss of each leader', {}, async (t, s) => {
  const calls = receive(s, () => refusal);

  await s.subscribe({ url: URL, retry: [8000, 8000] });
  await s.send(['only']);

  for (const count of [1, 2]) {
    await s.cluster.until(() => calls.length === count);
    await s.cluster.sleep(100);

    const { leader } = (await s.admin.describeTopic('orders')).partitions[0];

    s.cluster.kill(leader);
    await s.cluster.sleep(1000);
    await s.cluster.start(leader);
  }

  await s.whenCaughtUp();
  t.strictSame(triesOf(calls), ['only/1', 'only/2', 'only/3']);
});

story(
  'messages that expire while the endpoint fails are reported, and free the window',
  { retentionMs: 10_000 },
  async (t, s) => {
    const calls = receive(s, ({ value }) => (value === 'fresh' ? undefined : refusal));

    await s.subscribe({ url: URL, retry: 'decay' });
    await s.send(numbers(50));
    await s.cluster.sleep(12_000);
    await s.send(['fresh']);
    await s.cluster.until(() => calls.at(-1).value === 'fresh', 500);
    await s.whenCaughtUp();
    t.match((await s.describe()).partitions, [{ missed: 50, retrying: 0, deadLettered: 0 }]);
  },
);

story('a message that is only for one type reaches no other, but plain reads see it', {}, async (t, s) => {
  const posts = receive(s);
  const mails = receive(s, undefined, 'ops@example.test');

  await s.admin.createTopic({ name: 'queue' });
  await s.subscribe();
  await s.subscribe({ name: 'http', url: URL });
  await s.subscribe({ name: 'mail', mail: 'ops@example.test' });
  await s.subscribe({ name: 'topic', toTopic: 'queue' });
  await s.send(['all', ...['pull', 'http', 'mail', 'topic'].map((value) => ({ value, onlyFor: value }))]);
  await s.cluster.sleep(500);

  const { leader } = (await s.admin.describeTopic('orders')).partitions[0];
  const member = await s.member({ nodes: s.cluster.others(leader) });

  for (const name of ['billing', 'http', 'mail', 'topic']) {
    await s.whenCaughtUp(name);
  }

  t.strictSame(
    [member.handled, triesOf(posts), triesOf(mails), await s.cluster.valuesOn(1, 'queue')],
    [
      ['all', 'pull'],
      ['all/1', 'http/1'],
      ['all/1', 'mail/1'],
      ['all', 'topic'],
    ],
  );
  t.equal(member.seen[1].message.onlyFor, 'pull');
  t.equal((await s.cluster.valuesOn(1, 'orders')).length, 5);
  await t.rejects(s.send([{ value: 'x', onlyFor: 'sms' }]), { message: /onlyFor must be/ });
});

story('a rotation signs with both secrets until its overlap ends', {}, async (t, s) => {
  const calls = receive(s);
  const { secret } = await s.subscribe({ url: URL });
  const rotated = await s.admin.rotateSubscriptionSecret('orders', 'billing', { overlapMs: 5000 });

  t.match(await s.admin.testSubscription('orders', 'billing'), { delivered: true, status: 200, error: null });
  await s.cluster.sleep(5000);
  await s.admin.testSubscription('orders', 'billing');

  t.not(rotated.secret, secret);
  t.strictSame(
    calls.map(({ headers }) => headers['webhook-signature'].split(' ').length),
    [2, 1],
  );
  t.match(await s.subscribe({ url: URL, ifNotExists: true }), { secret: null });
});

story('settings that do not fit a type are refused, and a password is not shown', {}, async (t, s) => {
  const refused = (settings, message) =>
    t.rejects(s.subscribe({ name: 'other', ...settings }), { reason: 'INVALID_SETTING', message });

  await refused({ url: 'ftp://partner.test' }, /not a URL/);
  await refused({ url: 'partner.test/hook' }, /not a URL/);
  await refused({ url: URL, mail: 'ops@example.test' }, /only one/);
  await refused({ mail: 'a@example.test\r\nBcc: b@example.test' }, /not a mail address/);
  await refused({ url: 'https://me:12/ss@partner.test/' }, /^(?!.*12\/ss).*percent-encode/);
  await refused({ url: 'https://me:***@partner.test/' }, /real one/);
  t.match(await s.subscribe({ name: 'token', url: 'https://hush@partner.test/' }), {
    url: 'https://***@partner.test/',
  });
  await refused({ format: 'xml' }, /only for a subscription with a URL/);
  await refused({ url: URL, pushTimeoutMs: 1 }, /push-timeout/);
  await refused({ url: URL, durable: false }, /must be durable/);

  t.match(await s.subscribe({ url: 'https://me:hush@partner.test/' }), {
    url: 'https://***@partner.test/',
  });
  t.match((await s.member()).failure, { message: /pushed by the broker/ });
  t.match(await s.admin.testSubscription('orders', 'billing'), { delivered: false, status: null });

  await s.subscribe({ name: 'pulled' });
  await t.rejects(s.admin.alterSubscription({ topic: 'orders', name: 'pulled', url: URL }), {
    message: /cannot change its type/,
  });
  await t.rejects(s.admin.testSubscription('orders', 'pulled'), { reason: 'INVALID_ARGUMENT' });
  await t.rejects(s.admin.rotateSubscriptionSecret('orders', 'pulled'), { message: /no signing secret/ });
});

story('a retry does not queue behind a backlog that a rate holds up', {}, async (t, s) => {
  const calls = receive(s, ({ value, attempt }) => (value === '0' && attempt === 1 ? refusal : undefined));

  await s.subscribe({ url: URL, order: 'none', ratePerSecond: 5, retry: [100] });
  await s.send(numbers(3000));
  await s.cluster.until(() => triesOf(calls).includes('0/2'), 3000);
  t.ok(calls.length <= 15);
});

story('a mail subscription leaves connections for the others', {}, async (t, s) => {
  const mails = receive(s, never, 'ops@example.test');

  await s.subscribe({ mail: 'ops@example.test', order: 'none' });
  await s.send(numbers(100));
  await s.cluster.sleep(1000);
  t.equal(mails.length, 4);
});

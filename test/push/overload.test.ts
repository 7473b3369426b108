// A receiver that says it is overloaded slows its whole subscription.

import { test } from 'tap';
import { brokerWith } from '../cli/broker.js';
import { startReceiver } from '../host/receivers.js';
import { numbers, sorted, story } from '../subscription/stories.js';
import { receive, triesOf, URL } from './receiver.js';

const keyed = (count, from = 0) => numbers(count, from).map((key) => ({ key, value: key }));
const refusal = (status, retryAfterMs?) => ({ status, error: `It answered ${status}.`, retryAfterMs });

story('no key is posted during a Retry-After, and one alone spends an attempt', {}, async (t, s) => {
  let answer = refusal(429, 60_000);
  const calls = receive(s, () => answer);

  await s.subscribe({ url: URL, order: 'key' });
  await s.send(keyed(500));
  await s.cluster.sleep(59_000);
  t.equal(calls.length, 32, 'only those that were in flight');
  t.match((await s.describe()).partitions, [{ retrying: 1 }]);

  answer = undefined;
  await s.whenCaughtUp('billing', 3000);

  const accepted = calls.slice(32);

  t.strictSame(sorted(accepted.map(({ value }) => value)), sorted(numbers(500)));
  t.equal(accepted.filter(({ attempt }) => attempt > 1).length, 1);
});

story('the other nodes wait too, and so does a new leader', { partitions: 3 }, async (t, s) => {
  let answer = refusal(503, 30_000);
  const calls = receive(s, () => answer);
  const other = receive(s, undefined, `${URL}/other`);

  await s.subscribe({ url: URL });
  await s.subscribe({ name: 'other', url: `${URL}/other` });
  await s.send(['first'], 'orders', { partition: 0 });
  await s.cluster.sleep(100);
  await s.send(keyed(300));
  await s.cluster.sleep(1000);
  t.equal(other.length, 301, 'another subscription goes on');

  s.cluster.kill((await s.admin.describeTopic('orders')).partitions[0].leader);
  await s.cluster.sleep(28_000);
  t.strictSame(triesOf(calls), ['first/1']);

  answer = undefined;
  await s.whenCaughtUp();
  t.equal(calls.length, 302);
});

for (const [kind, status, target] of [
  ...[429, 502, 503, 504, 529].map((code) => ['url', code, URL]),
  ['mail', 421, 'ops@example.test'],
]) {
  story(`after a bare ${status}, single tries come at growing intervals`, {}, async (t, s) => {
    const waits = status === 429 ? [1, 2, 4, 8, 16, 30, 30] : [1, 2];
    let answer = refusal(status);
    const calls = receive(s, () => answer, target);

    await s.subscribe({ [kind]: target, order: 'key' });
    await s.send(keyed(200));
    await s.cluster.sleep(1000 * waits.reduce((sum, wait) => sum + wait, 2));

    const tries = calls.slice(kind === 'url' ? 31 : 3);

    t.strictSame(
      tries.slice(1).map(({ atMs }, at) => Math.round((atMs - tries[at].atMs) / 1000)),
      waits,
    );

    answer = undefined;
    await s.whenCaughtUp();
    t.strictSame(await s.deadLetters(), []);
  });
}

story(
  'a receiver with a rate limit gets every message, each key in order',
  { partitions: 3 },
  async (t, s) => {
    const acceptedBySecond = new Map();
    const accepted = [];

    const calls = receive(s, ({ value, atMs }) => {
      const second = Math.floor(atMs / 1000);

      acceptedBySecond.set(second, (acceptedBySecond.get(second) ?? 0) + 1);

      return acceptedBySecond.get(second) > 50 ? refusal(429) : void accepted.push(Number(value));
    });
    await s.subscribe({ url: URL });
    await s.send(numbers(1000).map((value) => ({ key: String(value % 100), value })));
    await s.whenCaughtUp('billing', 90_000);

    const byKey = (values) => values.toSorted((left, right) => (left % 100) - (right % 100));

    t.strictSame(byKey(accepted), byKey(numbers(1000).map(Number)));
    t.ok(calls.filter(({ attempt }) => attempt > 1).length < 100, 'few have spent an attempt');
  },
);

story('a message that is always refused so still ends as a dead letter', {}, async (t, s) => {
  const calls = receive(s, ({ value }) => (value === '7' ? refusal(503) : s.cluster.sleep(20)));

  await s.subscribe({ url: URL, order: 'key', retry: [100, 100] });
  await s.send(keyed(2000));
  await s.whenCaughtUp('billing', 10_000);
  t.match(await s.deadLetters(), { length: 1, 0: { attempts: 3 } });
  t.equal(calls.length, 2002);
});

story('another failure slows only its own key', {}, async (t, s) => {
  const calls = receive(s, ({ value }) => (value === '0' ? refusal(500, 60_000) : undefined));

  await s.subscribe({ url: URL, order: 'key' });
  await s.send(keyed(200));
  await s.cluster.sleep(500);
  t.equal(calls.length, 200);
});

story('a new URL, or a pause and a resumption, ends the wait', {}, async (t, s) => {
  const calls = receive(s, () => refusal(429, 3_600_000));
  const moved = receive(s, undefined, `${URL}/new`);
  const alter = (changes) => s.admin.alterSubscription({ topic: 'orders', name: 'billing', ...changes });

  await s.subscribe({ url: URL, order: 'key' });
  await s.send(keyed(1));
  await s.cluster.sleep(1000);
  await s.send(keyed(1, 1));
  await alter({ paused: true });
  await alter({ paused: false });
  await s.cluster.sleep(1000);
  await s.send(keyed(1, 2));
  await alter({ url: `${URL}/new` });
  await s.cluster.sleep(1000);
  t.strictSame([triesOf(calls), triesOf(moved)], [['0/1', '1/1'], ['2/1']]);
});

test("a test's clock moves through the wait", async (t) => {
  let status = 429;
  const receiver = await startReceiver(t, (response) =>
    response.writeHead(status, { 'retry-after': 600 }).end(),
  );
  const { broker, client } = await brokerWith(t, { name: 'orders' });

  await client.admin.createSubscription({ topic: 'orders', name: 'hook', url: receiver.url, order: 'key' });
  await client.producer().sendBatch('orders', keyed(100));
  await broker.clock.advance('9m');

  const refused = receiver.requests.length;

  t.ok(refused <= 32, `${refused} posts`);
  status = 200;
  await broker.clock.advance('2m');
  t.equal(receiver.requests.length - refused, 100);
});

// `towpath sub` against a real broker.

import { test } from 'tap';
import { eventually } from '../e2e/process-cluster.js';
import { brokerWith } from './broker.js';
import { failsWith } from './cli-process.js';

const BILLING = { topic: 'orders', name: 'billing' };

test('a subscription gets the settings given, and each later command changes only its own', async (t) => {
  const { towpath } = await brokerWith(t, { name: 'orders' });
  const json = async (commandLine) => JSON.parse((await towpath(`sub ${commandLine} --json`)).stdout);
  const kept = { ...BILLING, scope: 'tree', order: 'key', ackDeadlineMs: 90_000 };

  t.hasStrict(
    await json(
      'create orders billing --scope tree --filter-tag eu --order key --retry 1s,1m --ack-deadline 90s ' +
        '--expires 2999-01-01T00:00Z',
    ),
    {
      ...kept,
      filterTag: 'eu',
      retry: [1000, 60_000],
      expireTime: '2999-01-01T00:00:00.000Z',
      durable: true,
    },
  );
  t.hasStrict(await json('create orders billing --if-not-exists'), { ...kept, created: false });
  t.hasStrict(await json('alter orders billing --retry EXPONENTIAL_DECAY_RETRY'), {
    filterTag: 'eu',
    retry: 'decay',
  });

  const altered = await json('alter orders billing --no-filter-tag --retry none');

  t.strictSame([altered.filterTag, altered.retry], [null, []]);
  t.hasStrict(await json('pause orders billing'), { ...kept, state: 'paused' });
  t.match(await towpath('sub renew orders billing --expires never'), {
    code: 0,
    stderr: /never.*is paused/s,
  });
  t.hasStrict(await json('resume orders billing'), { ...kept, state: 'active', expireTime: null });
});

test('list narrows by prefix and topic, and delete needs --yes', async (t) => {
  const { towpath, client } = await brokerWith(t, { name: 'orders' }, { name: 'other' });

  for (const wanted of [BILLING, { ...BILLING, name: 'audit' }, { ...BILLING, topic: 'other' }]) {
    await client.admin.createSubscription(wanted);
  }

  failsWith(t, await towpath('sub delete orders billing', 'y\n'), 2, /--yes/);
  t.match((await towpath('sub list b --topic orders')).stdout, /^TOPIC .*\norders +billing +active .*\n$/);
  t.equal((await towpath('sub delete orders billing --yes')).code, 0);
  t.strictSame(
    JSON.parse((await towpath('sub list --json')).stdout).map(({ topic, name }) => `${topic} ${name}`),
    ['orders audit', 'other billing'],
  );
});

test('seek moves the cursor, unless it is a dry run', async (t) => {
  const { towpath, client } = await brokerWith(t, { name: 'orders' });

  await client.producer().sendBatch('orders', [{}, {}, {}]);
  await towpath('sub create orders billing');

  t.match((await towpath('sub seek orders billing --to start --dry-run')).stdout, /^orders +0 +3 +0$/m);
  t.strictSame(JSON.parse((await towpath('sub seek orders billing --to 1 -p 0 --json')).stdout), {
    dryRun: false,
    moves: [{ topic: 'orders', partition: 0, fromOffset: 3, toOffset: 1 }],
  });
  t.equal((await client.admin.describeSubscription('orders', 'billing')).lag, 2);
});

test("describe says what is stuck and why, and passes on no user's control characters", async (t) => {
  const { towpath, client } = await brokerWith(t, { name: 'orders' });
  const keys = ['o\u001b[2J17', Buffer.of(0xff)];

  await client.admin.createSubscription({ ...BILLING, order: 'key', retry: [3_600_000] });
  await client.producer().sendBatch(
    'orders',
    keys.map((key) => ({ key })),
  );
  void client
    .subscribe('orders', 'billing', { memberName: 'till\u00071' })
    .run({ eachMessage: () => Promise.reject(new Error('no\r\nfunds')) });
  await eventually(
    async () =>
      (await client.admin.describeSubscription('orders', 'billing')).partitions[0].stuck.length === 2,
  );

  const { stdout } = await towpath('sub describe orders billing');
  const { partitions } = JSON.parse((await towpath('sub describe orders billing --json')).stdout);

  t.notMatch(stdout, /(?!\n)\p{Control}/u);
  t.match(stdout, /^Lag +2 messages, the oldest from \d+s ago\nRetention left +2d23h /m);
  t.match(stdout, / active +1 +till 1$/m);
  t.match(stdout, /^orders +0 +Messages have failed/m);
  t.match(stdout, /^orders +0 +0 +o \[2J17 +1 +\S+ +no funds\norders +0 +1 +0xff /m);
  t.hasStrict(partitions[0].stuck, [{ key: keys[0], lastError: 'no\r\nfunds' }, { keyBase64: '/w==' }]);
});

test('a bad request names its cause', async (t) => {
  const { towpath } = await brokerWith(t, { name: 'orders' });

  failsWith(t, await towpath('sub create orders billing --retry 1s,soon'), 2, /list of waits/);
  failsWith(t, await towpath('sub create orders billing --scope all'), 2, /topic, children or tree/);
  failsWith(t, await towpath('sub alter orders billing'), 2, /Give a setting/);
  failsWith(t, await towpath('sub renew orders billing'), 2, /--expires/);
  failsWith(t, await towpath('sub describe orders billing'), 1, /no subscription "billing"/);
});

test('retry ends the waits that shorter delays leave as they are', async (t) => {
  const { towpath, client } = await brokerWith(t, { name: 'orders' });
  const attempts: number[] = [];

  await client.admin.createSubscription({ ...BILLING, retry: [3_600_000] });
  await client.producer().send('orders', { value: 'a' });

  const running = client.subscribe('orders', 'billing', { stopAtEnd: true }).run({
    eachMessage: (message) => {
      if (attempts.push(message.attempt) === 1) {
        message.nack('Not yet.');
      }
    },
  });

  await eventually(
    async () => (await client.admin.describeSubscription('orders', 'billing')).partitions[0].retrying,
  );
  t.match(
    (await towpath('sub alter orders billing --retry 1s')).stderr,
    /keep their delay.*towpath sub retry/,
  );
  t.match(await towpath('sub retry orders billing'), { code: 0, stderr: /Ended the wait of 1 message/ });
  await running;
  t.strictSame(attempts, [1, 2]);
  t.hasStrict(JSON.parse((await towpath('sub retry orders billing --json')).stdout), {
    ...BILLING,
    count: 0,
  });
});

test('an expired subscription says that what is published now will be skipped', async (t) => {
  const { towpath, client, broker } = await brokerWith(t, { name: 'orders' });

  await client.admin.createSubscription({ ...BILLING, expireTime: new Date(Date.now() + 60_000) });
  await broker.clock.advance('2m');
  await client.producer().send('orders', { value: 'late' });

  t.match((await towpath('sub describe orders billing')).stdout, /has expired.*later ones will be skipped/);
  t.match((await towpath('sub retry orders billing')).stderr, /has expired.*will be skipped/);
});

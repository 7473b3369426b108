// `towpath consume -g` against a real broker.

import { once } from 'node:events';
import { test } from 'tap';
import { eventually } from '../e2e/process-cluster.js';
import { brokerWith } from './broker.js';
import { failsWith, start } from './cli-process.js';

/** More than a pipe holds, so that a write of it lasts as long as nobody reads. */
const HUGE = { value: Buffer.alloc(4 * 2 ** 20, 'x') };

async function brokerHolding(t, records) {
  const broker = await brokerWith(t, { name: 'orders', maxMessageBytes: 8 * 2 ** 20 });

  await broker.client.producer().sendBatch('orders', records);

  const progress = async () =>
    (await broker.client.admin.describeSubscription('orders', 'billing')).partitions[0];

  async function startBlockedMember() {
    const member = start(t, ['consume', 'orders', '-g', 'billing', '-s', broker.address]);

    await new Promise((resolve) =>
      member.child.stdout.once('data', () => resolve(member.child.stdout.pause())),
    );

    return member;
  }

  return { ...broker, progress, startBlockedMember };
}

test('each read goes on where the last one stopped printing', async (t) => {
  const { towpath } = await brokerHolding(
    t,
    ['a', 'b', 'c', 'd'].map((value) => ({ value })),
  );

  t.hasStrict(await towpath('consume orders -g billing -o 1 -n 2'), {
    code: 0,
    stdout: 'b\nc\n',
    stderr: '',
  });
  t.match(await towpath('consume orders -g billing -o start -e'), {
    code: 0,
    stdout: /^d\n$/,
    stderr: /^warning: .*--offset is ignored.*sub seek.*\n$/,
  });
});

test('a count that ends within a batch leaves the rest of it', async (t) => {
  const { towpath, progress } = await brokerHolding(
    t,
    Array.from({ length: 5000 }, () => ({ value: 'x' })),
  );

  t.equal((await towpath('consume orders -g billing -n 2500')).stdout, 'x\n'.repeat(2500));
  t.hasStrict(await progress(), { cursor: 2500, lag: 2500, inFlight: 0, retrying: 0 });
});

test('a subscription keeps its own filter, and a paused one is warned of', async (t) => {
  const { towpath, client } = await brokerHolding(
    t,
    ['a', 'b'].map((tag) => ({ value: tag, tags: [tag] })),
  );

  t.hasStrict(await towpath('consume orders -g billing --tag a -e'), { code: 0, stdout: 'a\n', stderr: '' });
  await client.admin.pauseSubscription('orders', 'billing');
  t.match(await towpath('consume orders -g billing --tag b -e'), {
    code: 0,
    stdout: /^$/,
    stderr: /^warning: .*keeps its own scope and filter.*\nwarning: .*is paused.*\n$/,
  });

  failsWith(t, await towpath('consume orders -g billing -p 0'), 2, /--partition/);
  failsWith(t, await towpath('consume orders -g billing --local'), 2, /--local/);
  failsWith(t, await towpath('consume orders -g billing --tag a --tag b'), 2, /one tag/);
});

test('a message in hand costs an attempt after SIGKILL, but not after Ctrl-C or a closed pipe', async (t) => {
  const { towpath, progress, startBlockedMember } = await brokerHolding(t, [HUGE]);
  const untouched = { cursor: 0, inFlight: 0, retrying: 0 };

  const interrupted = await startBlockedMember();

  interrupted.child.kill('SIGINT');
  t.strictSame(await once(interrupted.child, 'exit'), [0, null]);
  t.hasStrict(await progress(), untouched);

  const cutOff = await startBlockedMember();

  cutOff.child.stdout.destroy();
  t.hasStrict(await cutOff.ended, { code: 0, stderr: '' });
  t.hasStrict(await progress(), untouched);

  const killed = await startBlockedMember();

  killed.child.kill('SIGKILL');
  await eventually(async () => (await progress()).retrying === 1);
  t.hasStrict(JSON.parse((await towpath('sub describe orders billing --json')).stdout).partitions, [
    { cursor: 0, stuck: [{ offset: 0, attempts: 1 }] },
  ]);
});

test('a reader of stdout may be slower than the deadline', async (t) => {
  const { client, progress, startBlockedMember } = await brokerHolding(t, [HUGE]);
  const wanted = { topic: 'orders', name: 'billing', from: 'start', ackDeadlineMs: 1000, retry: [] };

  await client.admin.createSubscription(wanted);

  const { child, ended } = await startBlockedMember();
  const { lagSeconds } = await progress();

  await eventually(async () => {
    const now = await progress();

    return now.lag === 0 || now.lagSeconds > lagSeconds + 1.5;
  });
  child.stdout.resume();
  await eventually(async () => (await progress()).cursor === 1);
  child.kill('SIGINT');

  t.hasStrict(await ended, { code: 0, stderr: '' });
  t.hasStrict(await progress(), { deadLettered: 0 });
});

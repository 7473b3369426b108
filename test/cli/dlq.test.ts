// `towpath dlq` against a real broker.

import { test } from 'tap';
import { brokerWith } from './broker.js';
import { failsWith, jsonLines } from './cli-process.js';

async function brokerWithDeadLetters(t, keys) {
  const broker = await brokerWith(t, { name: 'orders' });
  const records = keys.map((key) => ({ key, value: key }));
  const results = await broker.client.producer().sendBatch('orders', records);

  await broker.client
    .subscribe('orders', 'billing', { create: { retry: [] }, stopAtEnd: true })
    .run({ eachMessage: () => Promise.reject(new Error('no\u001bfunds')) });

  return { ...broker, ids: results.map(({ id }) => id) };
}

test('a dead letter is listed as its message and its fate, which produce can read', async (t) => {
  const { towpath, storedValues } = await brokerWithDeadLetters(t, ['a', 'b']);
  const { stdout } = await towpath('dlq list orders billing --json');
  const letters = jsonLines(stdout);

  t.strictSame(
    letters,
    jsonLines((await towpath('consume orders -e --json')).stdout).map((message, place) => ({
      ...message,
      attempts: 1,
      lastError: 'no\u001bfunds',
      deadTime: new Date(letters[place].deadTime).toISOString(),
    })),
  );
  t.match(
    (await towpath('dlq list orders billing --key b')).stdout,
    /^ID .*\n\S+ +orders +0 +1 +b +1 +\S+ +no funds\n$/,
  );

  await towpath('produce orders --input json', stdout);

  t.strictSame(await storedValues('orders'), ['a', 'b', 'a', 'b']);
});

test('redrive and purge take all, unless they are narrowed', async (t) => {
  const { towpath, ids } = await brokerWithDeadLetters(t, ['a', 'b', 'c', 'd']);
  const countOf = async (commandLine) =>
    JSON.parse((await towpath(`dlq ${commandLine} --json`)).stdout).count;

  failsWith(t, await towpath('dlq purge orders billing --key a'), 2, /with key "a".*--yes/);
  t.equal(await countOf('purge orders billing --before -1h --yes'), 0);
  t.equal(await countOf(`redrive orders billing --id ${ids[0]} --id ${ids[2]}`), 2);
  t.equal(await countOf('purge orders billing --yes'), 2);
  t.match(await towpath('dlq list orders billing'), { code: 0, stdout: /^$/, stderr: /no dead letters/ });
  t.equal((await towpath('consume orders -g billing -e')).stdout, 'a\nc\n');
});

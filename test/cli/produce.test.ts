// `towpath produce` against a real broker.

import { test } from 'tap';
import { brokerWith } from './broker.js';
import { failsWith, jsonLines, start } from './cli-process.js';

test('each line becomes a message with the key, headers and tags given', async (t) => {
  const { towpath, stored } = await brokerWith(t, { name: 'orders', partitions: 3 });
  const binary = Buffer.of(0xff, 0x00, 0xfe);
  const input = Buffer.concat([Buffer.from('\ufeffone\r\n\r\n'), binary]);
  const result = await towpath(
    'produce orders -k -self -H a=1=2 -H a= --tag x --tag y -p 2 --acks -1',
    input,
  );
  const shared = {
    partition: 2,
    key: Buffer.from('-self'),
    headers: [
      ['a', Buffer.from('1=2')],
      ['a', Buffer.alloc(0)],
    ],
    tags: ['x', 'y'],
  };

  t.has(result, { code: 0, stdout: '', stderr: '' });
  t.strictSame(
    (await stored('orders')).map(({ partition, key, value, headers, tags }) => ({
      partition,
      key,
      value,
      headers,
      tags,
    })),
    [Buffer.from('one'), binary].map((value) => ({ ...shared, value })),
  );
});

test('raw input is one message, byte for byte', async (t) => {
  const { towpath, stored } = await brokerWith(t, { name: 'files' });
  const input = Buffer.concat([Buffer.from('\ufeffa\r\n\n'), Buffer.alloc(200_000, 0xfe)]);

  await towpath('produce files --input raw', input);

  t.strictSame(
    (await stored('files')).map(({ value }) => value.equals(input)),
    [true],
  );
});

test('acknowledgements come in input order, across partitions and chunks', async (t) => {
  const { towpath, stored } = await brokerWith(t, { name: 'orders', partitions: 4 });
  const count = 50_000;
  const lines = Array.from({ length: count }, (_, order) => `{"key":"k${order % 97}","value":"${order}"}\n`);
  const acknowledgements = jsonLines(
    (await towpath('produce orders --input json --json', lines.join(''))).stdout,
  );
  const messages = await stored('orders');
  const misplaced = messages.filter(
    ({ id, partition, offset, value }) =>
      JSON.stringify(acknowledgements[Number(value)]) !==
      JSON.stringify({ id, partition, offset, duplicate: false }),
  );

  t.strictSame([acknowledgements.length, messages.length, misplaced.length], [count, count, 0]);
});

test('with acks 0 there is no id or offset to print, and the message still arrives', async (t) => {
  const { towpath, client } = await brokerWith(t, { name: 'orders' });
  const { stdout } = await towpath('produce orders --acks 0 --json', 'one\n');
  const first = await client
    .read('orders', { signal: AbortSignal.timeout(30_000) })
    .batches()
    .next();

  t.strictSame(jsonLines(stdout), [{ id: null, partition: 0, offset: null, duplicate: null }]);
  t.equal(String(first.value.messages[0].value), 'one');
});

test('a bad line is named, and exactly the lines before it are written', async (t) => {
  const { towpath, storedValues } = await brokerWith(
    t,
    { name: 'json' },
    { name: 'small', maxMessageBytes: 1024 },
  );

  failsWith(
    t,
    await towpath('produce json --input json', '{"value":"a"}\n\n{"value":\n{"value":"b"}\n'),
    1,
    /Line 3: It is not JSON.*\n1 message was acknowledged, up to line 1; the rest was not written/,
  );
  t.strictSame(await storedValues('json'), ['a']);

  failsWith(
    t,
    await towpath('produce small', `a\nb\n${'x'.repeat(1025)}\nc\n`),
    1,
    /Line 3: A record of 1025 bytes .* 1KiB.*\n2 messages were acknowledged/,
  );
  t.strictSame(await storedValues('small'), ['a', 'b']);
});

test('a missing topic or partition, or endless input, is refused', async (t) => {
  const { towpath, stored } = await brokerWith(t, { name: 'orders' });

  failsWith(t, await towpath('produce absent', 'a\n'), 1, /absent/);
  failsWith(t, await towpath('produce orders -p 1', 'a\n'), 1, /no partition 1.*\n.*nothing was written/);
  failsWith(t, await towpath('produce orders -p 9', ''), 1, /no partition 9/);
  failsWith(t, await towpath('produce orders --input raw', Buffer.alloc(9 * 2 ** 20)), 1, /over 8MiB/);
  t.strictSame(await stored('orders'), []);
});

test('a line is sent without waiting for more, and a failure ends the command while stdin is open', async (t) => {
  const { address, client } = await brokerWith(t, { name: 'orders' });
  const { child, printed, ended } = start(t, ['produce', 'orders', '--json', '-s', address]);

  child.stdin.write('one\n');
  await printed('stdout', /"offset":0/);
  await client.admin.deleteTopic('orders');
  child.stdin.write('two\n');

  failsWith(t, await ended, 1, /orders.*\n1 message was acknowledged, up to line 1/);
});

test('a signal stops the reading, and says how far it came', async (t) => {
  const { address, storedValues } = await brokerWith(t, { name: 'orders' });
  const { child, printed, ended } = start(t, ['produce', 'orders', '--json', '-s', address]);

  child.stdin.write('one\nhalf a li');
  await printed('stdout', /"offset":0/);
  child.kill('SIGTERM');

  failsWith(t, await ended, 1, /Interrupted by SIGTERM.\n1 message was acknowledged/);
  t.strictSame(await storedValues('orders'), ['one']);
});

test('a closed stdout ends the command quietly while stdin is open', async (t) => {
  const { address } = await brokerWith(t, { name: 'orders' });
  const { child, printed, ended } = start(t, ['produce', 'orders', '--json', '-s', address]);

  child.stdin.write('one\n');
  await printed('stdout', /"offset":0/);
  child.stdout.destroy();
  child.stdin.write('two\n');

  t.hasStrict(await ended, { code: 0, stderr: '' });
});

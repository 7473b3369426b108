// `towpath consume` against a real broker.

import { test } from 'tap';
import { brokerWith } from './broker.js';
import { failsWith, jsonLines, start } from './cli-process.js';

async function brokerHolding(t, records) {
  const broker = await brokerWith(t, { name: 'orders' });
  const producer = broker.client.producer();

  return { ...broker, producer, results: await producer.sendBatch('orders', records) };
}

function withValues(...values) {
  return values.map((value) => ({ value }));
}

test('a read begins and ends where it is told to', async (t) => {
  const { towpath } = await brokerHolding(t, withValues('a', 'b', 'c'));
  const expected = {
    '-e': 'a\nb\nc\n',
    '-n 2': 'a\nb\n',
    '-e -o 1 -p 0 --local': 'b\nc\n',
    '-e -o end': '',
    '-e -o @-15m': 'a\nb\nc\n',
    '-e -o @2999-01-01T00:00:00Z': '',
  };

  for (const [options, stdout] of Object.entries(expected)) {
    t.hasStrict(await towpath(`consume orders ${options}`), { code: 0, stdout, stderr: '' }, options);
  }
});

test('a read that stops at the end cannot begin behind an open transaction', async (t) => {
  const { towpath, producer } = await brokerHolding(t, withValues('a'));

  await producer.transaction(async (tx) => {
    await tx.sendBatch('orders', withValues('b', 'c'));
    failsWith(t, await towpath('consume orders -e -o 2'), 1, /past the end.*open transaction holds at 1/);
    t.hasStrict(await towpath('consume orders -e -o 1'), { code: 0, stdout: '' });
  });
});

test('a read takes a scope and tags', async (t) => {
  const { towpath, client } = await brokerWith(t, { name: 'shop' }, { name: 'shop.eu' });
  const tagged = ['a', 'b', 'c'].map((tag) => ({ value: tag, tags: [tag] }));

  await Promise.all(['shop', 'shop.eu'].map((topic) => client.producer().sendBatch(topic, tagged)));

  t.hasStrict(await towpath('consume shop -e --scope children --tag a --tag c -f %t:%v,'), {
    code: 0,
    stdout: 'shop.eu:a,shop.eu:c,',
  });
});

test('an offset, a partition or a topic that is not there is an error', async (t) => {
  const { towpath } = await brokerHolding(t, withValues('a'));

  failsWith(t, await towpath('consume orders -e -o 99'), 1, /99/);
  failsWith(t, await towpath('consume orders -e -p 4'), 1, /partition 4/);
  failsWith(t, await towpath('consume absent -e'), 1, /absent/);
});

test('a format prints the fields that it names, and bytes as they are', async (t) => {
  const record = {
    key: 'é',
    value: Buffer.of(0xff),
    headers: { a: '1', b: '2' },
    tags: ['x', 'y'],
    timestamp: 0,
  };
  const { towpath, results } = await brokerHolding(t, [record, {}]);
  const { bytes } = await towpath([
    'consume',
    'orders',
    '-e',
    '-f',
    '%t/%p/%o %i %K %v %h %g %T\\t%%\\xfe\\n',
  ]);

  t.equal(
    bytes.toString('latin1'),
    `orders/0/0 ${results[0].id} 2 \xff a=1,b=2 x,y 1970-01-01T00:00:00.000Z\t%\xfe\n` +
      `orders/0/1 ${results[1].id} -1    \t%\xfe\n`,
  );
  failsWith(t, await towpath('consume orders -f %q'), 2, /"%q" means nothing/);
});

test('JSON has every field, and pipes into produce without loss', async (t) => {
  const binary = Buffer.of(0xc3, 0x28);
  const { towpath, client, stored } = await brokerHolding(t, [
    {},
    { key: binary, value: binary, headers: [['h', binary]], tags: ['t'], timestamp: 1 },
    { key: '', value: '' },
    { key: '\ufeff', value: '\ufeff a\r\n\0\u2028😀 ', timestamp: -8.64e15 },
    { headers: ['1', '\ufeff', ''].map((value) => ['again', value]), timestamp: 8.64e15 },
  ]);
  const { stdout } = await towpath('consume orders -e --json');
  const originals = await stored('orders');
  const [first, second] = originals.map(({ id, offset, appendTime }) => ({
    id,
    topic: 'orders',
    partition: 0,
    offset,
    appendTime: appendTime.toISOString(),
  }));
  const contentOf = ({ key, value, headers, tags, timestamp }) => ({
    key,
    value,
    headers,
    tags,
    timestamp,
  });

  t.strictSame(jsonLines(stdout).slice(0, 2), [
    { ...first, timestamp: null, key: null, value: null, headers: [], tags: [] },
    {
      ...second,
      timestamp: '1970-01-01T00:00:00.001Z',
      keyBase64: 'wyg=',
      valueBase64: 'wyg=',
      headers: [['h', { base64: 'wyg=' }]],
      tags: ['t'],
    },
  ]);

  await client.admin.createTopic({ name: 'copy' });
  await towpath('produce copy --input json', stdout);

  t.strictSame((await stored('copy')).map(contentOf), originals.map(contentOf));
});

test('a read follows the topic until a signal, and then exits 0', async (t) => {
  const { address, producer } = await brokerHolding(t, withValues('old'));
  const { child, printed, ended } = start(t, ['consume', 'orders', '-s', address]);

  await printed('stdout', /old/);
  await producer.send('orders', { value: 'new' });
  await printed('stdout', /new/);
  child.kill('SIGINT');

  t.hasStrict(await ended, { code: 0, stdout: 'old\nnew\n', stderr: '' });
});

test('a closed pipe ends a read quietly', async (t) => {
  const { address } = await brokerHolding(t, withValues(...Array(5000).fill('x'.repeat(1000))));
  const { child, ended } = start(t, ['consume', 'orders', '-s', address]);

  child.stdout.once('data', () => child.stdout.destroy());

  t.hasStrict(await ended, { code: 0, stderr: '' });
});

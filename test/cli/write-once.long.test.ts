// Idempotency keys, scheduled messages, transactions and compaction on the command line, against one real broker.

import { test } from 'tap';
import { eventually } from '../e2e/process-cluster.js';
import { brokerWith } from './broker.js';
import { failsWith, jsonLines, start } from './cli-process.js';

const HOUR_MS = 3_600_000;

test('with a broker', async (t) => {
  const names = ['once', 'later', 'ledger', 'held'];
  const { towpath, address, broker, client, storedValues } = await brokerWith(
    t,
    ...names.map((name) => ({ name })),
  );

  await t.test('one idempotency key covers every line, so that the input can be sent again', async (t) => {
    const first = await towpath('produce once --idempotency-key k --json', 'a\n\nb\n');
    const second = await towpath('produce once --idempotency-key k', 'a\nb\nc\n');
    const own = await towpath('produce once --input json --json', '{"value":"x","idempotencyKey":"k#2"}\n');

    t.has(
      jsonLines(first.stdout),
      [0, 1].map((offset) => ({ offset, duplicate: false })),
    );
    t.match(second, { code: 0, stderr: /^2 duplicates not written/ });
    t.strictSame(jsonLines(own.stdout), [{ ...jsonLines(first.stdout)[1], duplicate: true }]);
    t.strictSame(await storedValues('once'), ['a', 'b', 'c']);
    failsWith(
      t,
      await towpath(`produce once --idempotency-key ${'k'.repeat(256)}`, 'd\ne\n'),
      1,
      /Line 2: With "#2".*\n1 message was/,
    );
  });

  await t.test(
    'a scheduled message is listed and counted, and enters its topic unless it is cancelled',
    async (t) => {
      const deliverAt = new Date(Date.now() + 2 * HOUR_MS).toISOString();
      const input = `{"key":"a","value":"own time","deliverAt":"${deliverAt}"}\n{"value":"\\u001b[2Jsoon"}\n`;
      const [late, soon] = jsonLines(
        (await towpath('produce later --input json --json --deliver-at +30m', input)).stdout,
      );

      t.hasStrict(late, { offset: null, duplicate: false, deliverAt });
      t.has(jsonLines((await towpath('scheduled list later --json')).stdout), [
        { id: soon.id },
        { id: late.id, key: 'a', value: 'own time', deliverAt },
      ]);
      t.match(
        (await towpath('scheduled list later')).stdout,
        /^ID .*\ns0-\S+ +0 +\S+Z +- +8 +\[2Jsoon\n.* own time\n$/,
      );
      t.match((await towpath('topic describe later')).stdout, /SCHEDULED\n0 +1 +1 +0 +0 +2\n$/);

      t.match(await towpath(`scheduled cancel later ${soon.id} --json`), {
        code: 0,
        stdout: /"cancelled":true/,
      });
      failsWith(t, await towpath(`scheduled cancel later ${soon.id}`), 1, /cancelled/);
      await broker.clock.advance('3h');
      t.strictSame(await storedValues('later'), ['own time']);
    },
  );

  await t.test('a transaction writes all of its lines or none', async (t) => {
    const aborted = await towpath(
      'produce ledger --transaction --input json --json',
      '{"value":"a"}\n{"value":"b","idempotencyKey":"k"}\n',
    );
    const committed = await towpath('produce ledger --transaction --json', 'c\nd\n');

    failsWith(t, aborted, 1, /Line 2: A message in a transaction cannot.*\n.*nothing was written/);
    t.equal(aborted.stdout, '');
    t.equal(jsonLines(committed.stdout).length, 2);
    t.has(
      await towpath('consume ledger -e'),
      { code: 0, stdout: 'c\nd\n' },
      'it ends in spite of the last marker',
    );
    t.has(await towpath('consume ledger -n 2'), { code: 0, stdout: 'c\nd\n' });
    t.has(await towpath('consume ledger -e -g audit -o start'), { code: 0, stdout: 'c\nd\n' });
    failsWith(t, await towpath('produce ledger --transaction --deliver-at +1h'), 2, /cannot have/);
    failsWith(t, await towpath('produce ledger --transaction --acks 1'), 2, /Leave out --acks/);
  });

  await t.test('describe names an open transaction, and a signal aborts it', async (t) => {
    const { child, ended } = start(t, ['produce', 'held', '--transaction', '-s', address]);
    const openTransaction = async () =>
      (await client.admin.describeTopic('held')).partitions[0].openTransaction;

    child.stdin.write('one\n');
    await eventually(openTransaction);

    const { transactionalId } = await openTransaction();

    t.match(
      (await towpath('topic describe held')).stdout,
      `Readers of partition 0 wait at offset 0 for the transaction "${transactionalId}"`,
    );
    child.kill('SIGINT');
    failsWith(t, await ended, 1, /Interrupted by SIGINT.\n.*nothing was written/);
    t.equal(await openTransaction(), null);
    t.strictSame(await storedValues('held'), []);
  });

  await t.test(
    'a compacted topic keeps the latest of each key, and a tombstone is not an empty value',
    async (t) => {
      const lines = [
        ['a', '1'],
        ['b', '1'],
        ['a', ''],
        ['b', null],
      ].map(([key, value]) => JSON.stringify({ key, value }));
      const consume = (...more) => towpath(['consume', 'users', '-e', '-f', '%o %k=%v;', ...more]);

      await towpath(
        'topic create users --cleanup compact --tombstone-retention 7d --dedupe-window 1h --min-compaction-lag 1s --max-compaction-lag 2h',
      );
      t.hasStrict(await client.admin.describeTopic('users'), {
        cleanup: 'compact',
        tombstoneRetentionMs: 168 * HOUR_MS,
        dedupeWindowMs: HOUR_MS,
        minCompactionLagMs: 1000,
        maxCompactionLagMs: 2 * HOUR_MS,
      });
      failsWith(
        t,
        await towpath('produce users --transaction --input json', `${lines[0]}\n{"value":"keyless"}`),
        1,
        /Line 2: .*key.*\n.*nothing was written/,
      );

      const [, , third, fourth] = jsonLines(
        (await towpath('produce users --input json --json', lines.join('\n'))).stdout,
      );

      t.has(await towpath('topic compact users --json'), {
        code: 0,
        stdout: '{"name":"users","compacted":true}\n',
      });
      t.has(await consume('--null', 'NULL'), {
        stdout: `${third.offset} a=;${fourth.offset} b=NULL;`,
        stderr: '',
      });
      t.match((await consume()).stderr, /^warning: A message without a value.*\n$/);
      t.hasStrict(jsonLines((await towpath('consume users -n 2 --json')).stdout), [
        { value: '' },
        { value: null },
      ]);
      failsWith(t, await towpath('topic compact once'), 1, /not compacted.*--cleanup compact/);
    },
  );
});

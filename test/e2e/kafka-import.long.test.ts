// A move between two clusters of real processes with TLS and SASL, while the source is in use and things are killed.

import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Kafka, logLevel } from 'kafkajs';
import { test } from 'tap';
import { start } from '../cli/cli-process.js';
import { AUTHORITY, guarded, PASSWORD } from './guarded-cluster.js';
import { eventually, ProcessCluster } from './process-cluster.js';

const PARTITIONS = 3;
const HISTORY_START_MS = Date.UTC(2020, 0);

/** One line for each message. */
async function contentsOf(client, topic): Promise<string[]> {
  const lines: string[] = [];

  for await (const { partition, offset, key, value, headers, timestamp, appendTime } of client.read(topic, {
    stopAtEnd: true,
  })) {
    lines.push(
      [
        partition,
        offset,
        key,
        value?.toString('hex') ?? 'null',
        JSON.stringify(headers),
        +(timestamp ?? appendTime),
      ].join(' '),
    );
  }

  return lines.sort();
}

async function endsOf({ admin }, topic = 'orders'): Promise<number> {
  return (await admin.describeTopic(topic)).partitions.reduce((total, { endOffset }) => total + endOffset, 0);
}

async function writeHistory(client): Promise<void> {
  await client.admin.createTopic({ name: 'orders', partitions: PARTITIONS, retentionMs: null });
  await client.admin.createTopic({ name: 'prices', partitions: 2, cleanup: 'compact' });

  for (const compression of ['none', 'zstd']) {
    const producer = client.producer({ compression });
    const orders = Array.from({ length: 1500 }, (_, number) => ({
      key: `o-${number}`,
      value: randomBytes(2000).toString('hex'),
      headers: { number: String(number), empty: '' },
      timestamp: new Date(HISTORY_START_MS + number),
    }));
    const prices = Array.from({ length: 2000 }, (_, number) => ({
      key: `p-${(number * number) % 1009}`,
      value: number % 7 === 0 ? null : `${compression} ${number}`,
    }));

    await Promise.all([producer.sendBatch('orders', orders), producer.sendBatch('prices', prices)]);
  }

  await client.admin.compactTopic('prices');
}

/** Commits two transactions of three. Resolves with a function that stops it. */
function keepWriting(client) {
  const producer = client.producer();
  let isStopped = false;

  const writing = (async () => {
    for (let number = 0; !isStopped; number += 1) {
      const value = number % 3 === 0 ? 'aborted' : `committed ${number}`;

      await producer
        .transaction(async (transaction) => {
          await transaction.sendBatch(
            'orders',
            'abcdef'.split('').map((key) => ({ key, value })),
          );
          await transaction.send('prices', { key: `new-${number}`, value });

          if (value === 'aborted') {
            throw new Error(value);
          }
        })
        .catch((error) => (error.message === 'aborted' ? undefined : Promise.reject(error)));
    }
  })();

  return () => ((isStopped = true), writing);
}

/** A stock consumer, which notes each record as `partition offset`. Resolves with a function that stops it. */
async function joinGroup(t, cluster, seen: string[]) {
  const consumer = new Kafka({
    brokers: cluster.ids.map((id) => cluster.address(id)),
    ssl: { ca: AUTHORITY.cert },
    sasl: { mechanism: 'plain', username: 'admin', password: PASSWORD },
    logLevel: logLevel.NOTHING,
  }).consumer({ groupId: 'billing', maxWaitTimeInMs: 100 });

  t.teardown(() => consumer.disconnect());
  await consumer.subscribe({ topic: 'orders', fromBeginning: true });
  await consumer.run({
    eachMessage: async ({ partition, message }) => void seen.push(`${partition} ${message.offset}`),
  });

  return () => consumer.disconnect();
}

test(
  'an import that is killed twice matches record for record, and its group goes on',
  { timeout: 300_000 },
  async (t) => {
    const options = guarded(t);
    const [source, target] = await Promise.all([
      ProcessCluster.start(t, options),
      ProcessCluster.start(t, options),
    ]);
    const [from, to] = await Promise.all([source.connect(), target.connect()]);
    const [ca, properties] = ['ca', 'properties'].map((name) => join(options.folder, name));
    const importing = (mechanism, ...more) =>
      start(
        t,
        [
          'kafka',
          'import',
          '--from',
          source.ids.map((id) => source.address(id)).join(),
          '--all',
          '-F',
          properties,
          '-X',
          `sasl.mechanism=${mechanism}`,
          ...more,
        ],
        {
          TOWPATH_SERVER: target.ids.map((id) => target.address(id)).join(),
          TOWPATH_TOKEN: options.credentials.token,
          TOWPATH_TLS_CA: ca,
        },
      );
    const seen: string[] = [];

    writeFileSync(
      properties,
      `security.protocol=sasl_ssl\nssl.ca.location=${ca}\nsasl.username=admin\nsasl.password=${PASSWORD}\n`,
    );
    await writeHistory(from);

    const refused = await importing('SCRAM-SHA-512', '-X', 'sasl.password=not this one').ended;

    t.match(refused, { code: 1, stderr: /refused the sign-in/ });
    t.notMatch(refused.stderr, /not this one/);

    // The first run is killed as soon as it has copied something, and the second while it follows.
    const first = importing('PLAIN', '--follow');

    await eventually(async () => (await endsOf(to)) > 0);
    first.child.kill('SIGKILL');

    const stopWriting = keepWriting(from);
    const stopReading = await joinGroup(t, source, seen);
    const second = importing('SCRAM-SHA-256', '--follow');

    await second.printed('stderr', /Caught up/);
    await eventually(async () => (await to.admin.describeGroup('billing')).partitions.length === PARTITIONS);
    await t.rejects(to.producer().send('orders', { value: 'too early' }), { reason: 'IMPORT_UNFINISHED' });
    second.child.kill('SIGKILL');

    // The consumer stops first, so that it has something left to read.
    await stopReading();

    const [readAtSource, endAtStop] = [seen.length, await endsOf(from)];

    await eventually(async () => (await endsOf(from)) > endAtStop + 40);
    await stopWriting();

    // Each side loses a leader while the third run follows.
    const third = importing('SCRAM-SHA-512', '--follow');

    await third.printed('stderr', /Caught up/);
    await Promise.all([source.stop(1), target.stop(2)]);

    for (let partition = 0; partition < PARTITIONS; partition += 1) {
      await from.producer().send('orders', { value: 'after the failover' }, { partition });
    }

    await eventually(async () => (await endsOf(to)) === (await endsOf(from)));
    third.child.kill('SIGINT');
    t.match(await third.ended, { code: 0, stderr: /stay closed/ });

    const last = await importing('SCRAM-SHA-512', '--json').ended;

    t.equal(last.code, 0, last.stderr);
    t.match(JSON.parse(last.stdout), {
      topics: [
        { name: 'orders', open: true },
        { name: 'prices', open: true },
      ],
      groups: ['billing'],
    });

    const [orders, prices] = [await contentsOf(from, 'orders'), await contentsOf(from, 'prices')];

    t.ok(prices.length < (await endsOf(from, 'prices')) - 3000, 'compaction has run');
    t.strictSame(await contentsOf(to, 'prices'), prices);
    t.ok((await contentsOf(to, 'orders')).join() === orders.join(), `all ${orders.length} orders match`);
    t.notOk(orders.some((line) => line.includes(Buffer.from('aborted').toString('hex'))));
    t.ok(readAtSource > 0 && readAtSource < orders.length, 'the group has read a part at the source');

    await joinGroup(t, target, seen);
    await eventually(() => seen.length >= orders.length);
    t.strictSame(seen.toSorted(), orders.map((line) => line.split(' ', 2).join(' ')).sort());
    await t.resolves(to.producer().send('orders', { value: 'own' }));
  },
);

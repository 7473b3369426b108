// `towpath kafka`, between two brokers in the test's process.

import { test } from 'tap';
import { Deferred } from '../../src/base/deferred.js';
import { brokerWith } from '../cli/broker.js';
import { failsWith, holdPort, start } from '../cli/cli-process.js';
import { eventually } from '../e2e/process-cluster.js';
import { kafkaAt } from '../kafka/socket.js';
import { at, Importer } from './rig.js';

async function pair(t, ...topics) {
  const [source, target] = await Promise.all([brokerWith(t, ...topics), brokerWith(t)]);
  const producer = source.client.producer();
  const args = (rest) => `kafka import --from ${source.address} ${rest}`;

  return {
    source,
    target,
    producer,
    send: (value, topic = 'orders', options = {}) => producer.send(topic, { value }, options),
    importing: (rest) => target.towpath(args(rest)),
    following: (rest) => start(t, args(`${rest} --follow -s ${target.address}`).split(' ')),
  };
}

test('a standby follows new records, partitions, topics and positions, and takes over', async (t) => {
  const { source, target, send, following } = await pair(t, { name: 'orders', retentionMs: null });
  const follower = following('--all --json');
  const count = async (topic) => (await target.storedValues(topic)).length;

  await follower.printed('stderr', /Caught up/);
  await source.client.admin.alterTopic({ name: 'orders', partitions: 2 });
  await source.client.admin.createTopic({ name: 'later' });
  await Promise.all([
    send('a', 'orders', { partition: 0 }),
    send('b', 'orders', { partition: 1 }),
    send('c', 'later'),
  ]);
  await source.client.admin.seekGroup('billing', { topic: 'orders', to: 'end' });
  await eventually(async () => (await count('orders')) === 2 && (await count('later')) === 1);
  await eventually(async () => (await target.client.admin.describeGroup('billing')).lag === 0);
  t.match(
    (await target.towpath('topic describe orders')).stdout,
    /Importing +from cluster .*closed to writers/,
  );

  await source.client.admin.deleteTopic('later');
  await follower.printed('stderr', /no longer has topic "later"/);
  follower.child.kill('SIGINT');

  const { code, stdout } = await follower.ended;

  t.equal(code, 0);
  t.match(JSON.parse(stdout), {
    topics: [{ name: 'orders', open: false, messageCount: 2, endOffsets: [1, 1] }],
    groups: ['billing'],
  });
  failsWith(t, await target.towpath('kafka open --all'), 2, /Pass --yes/);
  failsWith(t, await target.towpath('kafka open --yes --topic later nope'), 1, /no topic "nope"/);
  t.match(await target.towpath('kafka open --all --yes'), {
    code: 0,
    stderr: 'Opened "later", "orders" to writers.',
  });
  t.match(await target.client.producer().send('later', { value: 'own' }), { offset: 1 });
});

test('no topic is opened while the source has an open transaction, or is written to', async (t) => {
  const { target, producer, send, importing } = await pair(t, { name: 'orders' }, { name: 'busy' });
  const [begun, mayEnd] = [new Deferred(), new Deferred()];
  const transaction = producer.transaction(async (own) => {
    begun.resolve(await own.send('orders', { value: 'held' }));
    await mayEnd.promise;
  });
  let ended;

  await begun.promise;
  void importing('--topic orders --topic busy').then((result) => (ended = result));
  await eventually(async () => (await send('more', 'busy')) && ended);

  failsWith(t, ended, 1, /"orders" has an open transaction at offset 0, .*"busy" is still being written to/);
  t.match(await target.client.admin.listTopics(), [
    { import: { finished: false } },
    { import: { finished: false } },
  ]);

  mayEnd.resolve();
  await transaction;
  t.match(await importing('--topic orders'), {
    code: 0,
    stderr: /Copied 1 message of 1 topic.*open to writers/,
  });
  t.strictSame(await target.storedValues('orders'), ['held']);

  await send('too late');
  t.match(await importing('--topic orders'), { code: 1, stderr: /written to since it was opened/ });
  t.match(await importing('--topic orders --follow'), { code: 1, stderr: /nothing to follow/ });
});

test('a standby leaves behind a topic that cannot go on, and follows the others', async (t) => {
  const names = ['orders', 'deleted', 'expired'];
  const { source, target, producer, send, following } = await pair(t, ...names.map((name) => ({ name })));
  const follower = following(`--topic ${names.join(' ')}`);

  await follower.printed('stderr', /Caught up/);
  await source.client.admin.deleteTopic('deleted');
  await follower.printed('stderr', /no longer has topic "deleted"/);
  await producer.send('expired', { value: 'old', timestamp: new Date(Date.UTC(2020, 0)) });
  await follower.printed('stderr', /Topic "expired" is no longer followed/);
  await send('later');
  await eventually(async () => (await target.storedValues('orders')).length === 1);
  follower.child.kill('SIGINT');
  t.match(await follower.ended, { code: 1, stderr: /would expire on arrival[^\n]*\n?$/ });
});

test('no topic is opened while a group cannot get its positions', async (t) => {
  const { source, target, send, importing, following } = await pair(t, { name: 'orders' }, { name: 'other' });
  const seek = ({ client }, topic, to) => client.admin.seekGroup('billing', { topic, to });
  const follower = following('--all');

  for (const topic of ['orders', 'other']) {
    await Promise.all([send('a', topic), send('b', topic)]);
    await seek(source, topic, 1);
  }

  await eventually(async () => (await target.client.admin.describeGroup('billing')).lag === 2);
  follower.child.kill('SIGINT');
  await follower.ended;
  await Promise.all([seek(target, 'orders', 2), seek(target, 'other', 2)]);

  t.match(await importing('--all'), { code: 1, stderr: /No topic was opened.*positions: "billing"/ });
  t.match(await importing('--topic other --skip-groups'), { code: 0 });
  t.match(await target.client.admin.describeGroup('billing'), { lag: 0 });

  await target.client.admin.deleteGroup('billing');
  t.match(await importing('--topic orders'), { code: 0 });
  t.match(await target.client.admin.describeGroup('billing'), { lag: 1 });
});

test('a source that has removed, lost or replaced records is noticed', async (t) => {
  const names = ['expired', 'shorter', 'regrown', 'replaced'];
  const { source, target, send, importing, following } = await pair(t, ...names.map((name) => ({ name })));
  const follower = following('--all');

  await Promise.all(names.map((name) => send('first', name)));
  await eventually(
    async () => (await Promise.all(names.map(target.storedValues))).flat().length === names.length,
  );
  await source.client.admin.deleteTopic('replaced');
  await source.client.admin.createTopic({ name: 'replaced' });
  follower.child.kill('SIGKILL');
  await follower.ended;

  await send('second', 'expired');
  await kafkaAt(t, source.address).ask('DeleteRecords', { offset: 2 }, { topic: 'expired' });

  // The target gets a record that the source does not have, of an epoch that has ended there.
  for (const topic of ['shorter', 'regrown']) {
    const importer = new Importer(target.client);

    importer.topicId = (await target.client.admin.describeTopic(topic)).id;
    await importer.send(1, 2, [at(1, ['lost'], { leaderEpoch: 0 })], { topic });
  }

  await send('in its place', 'regrown');

  const results = await Promise.all(names.map((name) => importing(`--topic ${name}`)));

  failsWith(t, results[0], 1, /needs offsets 1 to 1, which the source has removed/);
  failsWith(t, results[1], 1, /has lost records of partition 0 of "shorter"/);
  failsWith(t, results[2], 1, /has lost records of partition 0 of "regrown"/);
  failsWith(t, results[3], 1, /"replaced" cannot be imported.*made it again/);
});

test('history that is past its retention is kept with --retention, or given up with --allow-expired', async (t) => {
  const { target, producer, importing, following } = await pair(t, { name: 'kept' }, { name: 'lost' });
  const old = { value: 'old', timestamp: new Date(Date.UTC(2020, 0)) };

  for (const topic of ['kept', 'lost']) {
    await producer.send(topic, old);
    await producer.send(topic, { value: 'new' });
  }

  failsWith(t, await importing('--all'), 1, /would expire on arrival/);
  await Promise.all(
    ['kept --retention forever', 'lost --allow-expired'].map((rest) =>
      following(`--topic ${rest}`).printed('stderr', /Caught up/),
    ),
  );

  t.strictSame(await target.storedValues('kept'), ['old', 'new']);
  t.strictSame(await target.storedValues('lost'), ['new']);
});

test('a wrong command changes nothing', async (t) => {
  const { target, importing } = await pair(t, { name: 'orders' });
  const { address: hangsUp } = await holdPort(t);
  const cases = [
    [importing('--follow'), 2, /--topic NAME, or --all/],
    [importing('--all -X acks=all'), 2, /not a property/],
    [importing('--topic orders a..b'), 1, /"a..b" is not a topic name/],
    [importing('--topic orders missing'), 1, /The source has no topic "missing"/],
    [importing('--all -X security.protocol=ssl'), 1, /Cannot use the source's broker.*security.protocol/],
    [target.towpath(`kafka import --all --follow --from ${hangsUp}`), 1, /Cannot use the source's broker/],
    [target.towpath('kafka open --topic orders'), 1, /There is no topic "orders"/],
  ];

  for (const [result, code, pattern] of cases) {
    failsWith(t, await result, code, pattern);
  }

  t.strictSame(await target.client.admin.listTopics(), []);
});

test('a standby that takes over masks what its primary did, and keeps the history as it was', async (t) => {
  const { source, target, send, following } = await pair(
    t,
    { name: 'pay' },
    { name: 'pay.eu' },
    { name: 'pay.test' },
  );
  const [before, card] = ['{"pan":"early"}', '{"pan":"1","cvv":"2"}'];
  const describe = (name) => target.client.admin.describeTopic(name);

  await send(before, 'pay');
  await source.client.admin.alterTopic({
    name: 'pay',
    sensitiveFields: ['pan'],
    exemptSubtopics: ['pay.test'],
  });

  const follower = following('--all');

  await follower.printed('stderr', /Caught up/);
  await source.client.admin.alterTopic({ name: 'pay.eu', sensitiveFields: ['cvv'] });

  // The pass that finds this topic began after the change.
  await source.client.admin.createTopic({ name: 'later' });
  await send('x', 'later');
  await eventually(async () => (await target.storedValues('later')).length === 1);
  follower.child.kill('SIGINT');
  await follower.ended;
  t.equal((await target.towpath('kafka open --all --yes')).code, 0);

  for (const topic of ['pay', 'pay.eu', 'pay.test']) {
    await target.client.producer().send(topic, { value: card });
  }

  t.strictSame(await target.storedValues('pay'), [before, '{"pan":"***","cvv":"2"}']);
  t.strictSame(await target.storedValues('pay.eu'), ['{"pan":"***","cvv":"***"}']);
  t.strictSame(await target.storedValues('pay.test'), [card]);
  t.strictSame((await describe('pay.eu')).sensitiveFields, ['cvv']);
});

test('a subtopic that is imported alone lists what it inherited, beside what was chosen for it', async (t) => {
  const { target, importing } = await pair(t, { name: 'pay', sensitiveFields: ['pan'] }, { name: 'pay.eu' });

  await target.client.admin.createTopic({ name: 'pay.eu', sensitiveFields: ['iban'] });
  t.equal((await importing('--topic pay.eu')).code, 0);
  t.strictSame((await target.client.admin.describeTopic('pay.eu')).sensitiveFields, ['iban', 'pan']);
});

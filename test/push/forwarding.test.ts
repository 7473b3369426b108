// Forwarding into another topic.

import { groupIdOf } from '../../src/base/ids.js';
import { partitionForKey } from '../../src/record/partitioner.js';
import { numbers, sorted, story } from '../subscription/stories.js';

async function messagesIn(s, topic) {
  const messages = [];

  for await (const message of s.client.read(topic, { stopAtEnd: true })) {
    messages.push(message);
  }

  return messages;
}

story('a forwarded message is whole, names its origin, and may be delivered in any way', {}, async (t, s) => {
  const record = {
    key: 'k',
    value: 'v',
    headers: { h: '1' },
    tags: ['t'],
    timestamp: new Date(5),
    onlyFor: 'topic',
  };

  await s.admin.createTopic({ name: 'queue' });
  await s.admin.createTopic({ name: 'archive' });
  await s.subscribe({ toTopic: 'queue' });
  await s.subscribe({ topic: 'queue', toTopic: 'archive' });
  await s.send([record]);
  await s.cluster.until(async () => (await messagesIn(s, 'archive')).length === 1);

  const [[first], [second], [third]] = await Promise.all(
    ['orders', 'queue', 'archive'].map((topic) => messagesIn(s, topic)),
  );
  const contentOf = ({ key, value, headers, tags, timestamp }) => ({ key, value, headers, tags, timestamp });

  t.strictSame(contentOf(third), contentOf(first));
  t.strictSame(
    [second.origin, third.origin, second.onlyFor],
    [{ id: first.id, topic: 'orders' }, { id: second.id, topic: 'queue' }, undefined],
  );
});

story(
  'nothing is forwarded twice or out of order while nodes are killed',
  { partitions: 2, segmentBytes: 4096 },
  async (t, s) => {
    const { cluster } = s;
    let sent = 0;

    await s.admin.createTopic({ name: 'queue', partitions: 3, segmentBytes: 4096 });
    await s.subscribe({ toTopic: 'queue' });

    for (let round = 0; round < 12; round += 1) {
      const victims = round % 4 === 3 ? cluster.ids : [cluster.random.pick(cluster.ids)];

      for (let burst = 0; burst < 3; burst += 1, sent += 20) {
        await s.send(numbers(20, sent).map((value) => ({ key: String(value % 7), value })));
      }

      await cluster.sleep(cluster.random.below(8));
      victims.forEach((id) => cluster.kill(id));
      await Promise.all(victims.map((id) => cluster.start(id)));
      await cluster.whenHealthy();
    }

    await s.whenCaughtUp();

    const forwarded = await messagesIn(s, 'queue');

    for (const key of numbers(7)) {
      t.strictSame(
        forwarded.filter((message) => String(message.key) === key).map(({ value }) => String(value)),
        numbers(sent).filter((value) => String(value % 7) === key),
      );
    }
  },
);

story('a seek forwards again, and more partitions lose nothing', {}, async (t, s) => {
  await s.admin.createTopic({ name: 'queue' });
  await s.subscribe({ toTopic: 'queue' });
  await s.send(numbers(10).map((key) => ({ key, value: key })));
  await s.whenCaughtUp();
  await s.admin.alterTopic({ name: 'queue', partitions: 3 });
  await s.send(numbers(10, 10).map((key) => ({ key, value: key })));
  await s.whenCaughtUp();
  await s.admin.seekSubscription('orders', 'billing', { to: 15 });
  await s.whenCaughtUp();

  t.strictSame(sorted(await s.cluster.valuesOn(1, 'queue')), sorted([...numbers(20), ...numbers(5, 15)]));
});

story(
  'a message that the target refuses becomes a dead letter alone, and can be redriven',
  {},
  async (t, s) => {
    const large = 'x'.repeat(2000);

    await s.admin.createTopic({ name: 'queue', maxMessageBytes: 1024 });
    await s.subscribe({ toTopic: 'queue', retry: [10] });
    await s.send(['a', large, 'b']);
    await s.whenCaughtUp();
    t.match(await s.deadLetters(), {
      length: 1,
      0: { offset: 1, attempts: 2, lastError: /over the topic's limit/ },
    });

    await s.admin.alterTopic({ name: 'queue', maxMessageBytes: 4096 });
    await s.admin.redriveDeadLetters('orders', 'billing');
    await s.whenCaughtUp();
    t.strictSame(await s.cluster.valuesOn(1, 'queue'), ['a', 'b', large]);
  },
);

story('a cycle is refused: direct, by several steps, through a scope or a log topic', {}, async (t, s) => {
  const refused = (change) => t.rejects(change, { reason: 'INVALID_SETTING', message: /go round for ever/ });

  for (const name of ['a', 'b', 'orders.copy']) {
    await s.admin.createTopic({ name });
  }

  await refused(s.subscribe({ toTopic: 'orders' }));
  await refused(s.subscribe({ toTopic: 'orders.copy', scope: 'tree' }));
  await s.subscribe({ toTopic: 'orders.copy' });
  await refused(s.admin.alterSubscription({ topic: 'orders', name: 'billing', scope: 'children' }));

  await s.subscribe({ topic: 'orders.copy', toTopic: 'a' });
  await refused(s.admin.alterTopic({ name: 'a', logTopic: 'orders' }));
  await s.admin.alterTopic({ name: 'a', logTopic: 'b' });
  await t.rejects(s.subscribe({ topic: 'b', toTopic: 'orders' }), {
    message: /"b" to "orders" to "orders.copy" to "a" to "b"/,
  });

  await t.rejects(s.subscribe({ name: 'other', toTopic: 'nowhere' }), { reason: 'TOPIC_NOT_FOUND' });
  await t.rejects(s.subscribe({ name: 'other', toTopic: 'b', order: 'key' }), {
    message: /always in partition order/,
  });
});

story('what one partition took is not sent again when another refuses its share', {}, async (t, s) => {
  const records = numbers(12).map((key) => ({ key, value: key === '0' ? 'x'.repeat(2000) : key }));

  await s.admin.createTopic({ name: 'queue', partitions: 2, maxMessageBytes: 1024 });
  await s.subscribe({ toTopic: 'queue', retry: [5000] });
  await s.send(records);
  await s.cluster.sleep(1000);
  await s.admin.alterTopic({ name: 'queue', partitions: 3 });
  await s.whenCaughtUp();
  t.strictSame(sorted(await s.cluster.valuesOn(1, 'queue')), sorted(numbers(11, 1)));
});

story('a new leader that has not heard of a seek forwards it all the same', {}, async (t, s) => {
  await s.admin.createTopic({ name: 'queue' });
  await s.subscribe({ toTopic: 'queue' });
  await s.send(numbers(10));
  await s.whenCaughtUp();

  const { leader } = (await s.admin.describeTopic('orders')).partitions[0];
  const states = s.cluster
    .others(leader)
    .map((id) => s.cluster.machine(id).process.node.foundations.metadata.state);
  const { stored } = states[0].subscriptionsById.get(1);

  await s.admin.pauseSubscription('orders', 'billing');
  await s.admin.seekSubscription('orders', 'billing', { to: 'start' });
  await s.cluster.sleep(500);

  // As if their metadata were behind their replicas of the partition.
  states.forEach((state) => state.putSubscription(stored));
  s.cluster.kill(leader);
  await s.whenCaughtUp();
  t.equal((await s.cluster.valuesOn(s.cluster.others(leader)[0], 'queue')).length, 20);
});

const CHANGES = {
  'more partitions in the target': (s, round) => s.admin.alterTopic({ name: 'queue', partitions: round + 2 }),
  'a new scope': (s, round) =>
    s.admin.alterSubscription({ topic: 'orders', name: 'billing', scope: round % 2 ? 'topic' : 'tree' }),
};

for (const [name, change] of Object.entries(CHANGES)) {
  story(`a failover that meets ${name} forwards nothing twice`, {}, async (t, s) => {
    const { cluster } = s;
    let sent = 0;

    await s.admin.createTopic({ name: 'orders.eu' });
    await s.admin.createTopic({ name: 'queue' });
    await s.subscribe({ toTopic: 'queue' });

    for (let round = 0; round < 8; round += 1) {
      const { leader } = (await s.admin.describeTopic('orders')).partitions[0];

      for (let burst = 0; burst < 3; burst += 1, sent += 20) {
        await s.send(numbers(20, sent).map((key) => ({ key, value: key })));
      }

      await cluster.sleep(cluster.random.below(20));
      cluster.kill(leader);
      await Promise.all([change(s, round), cluster.start(leader)]);
      await cluster.whenHealthy();
    }

    await s.whenCaughtUp();
    t.strictSame(sorted(await cluster.valuesOn(1, 'queue')), sorted(numbers(sent)));
  });
}

story('a share that fails is not passed over by one that a new count has refused', {}, async (t, s) => {
  const { cluster } = s;
  const keyIn = (before, after) =>
    numbers(200).find((key) => partitionForKey(key, 2) === before && partitionForKey(key, 3) === after);

  await s.admin.createTopic({ name: 'queue', partitions: 2, maxMessageBytes: 1024 });
  await s.subscribe({ toTopic: 'queue', retry: [10] });
  await s.whenCaughtUp();

  // The count rises between the two shares of one delivery.
  for (const id of cluster.ids) {
    const { appender } = cluster.machine(id).process.node.parts.replicas.get(groupIdOf(2, 1));
    const forward = appender.forward.bind(appender);

    appender.forward = async (...attempt) => {
      await s.admin.alterTopic({ name: 'queue', partitions: 3 });

      return forward(...attempt);
    };
  }

  await s.send([
    { key: keyIn(0, 2), value: 'first' },
    { key: keyIn(0, 0), value: 'x'.repeat(2000) },
    { key: keyIn(1, 2), value: 'last' },
  ]);
  await s.whenCaughtUp();
  t.strictSame(sorted(await cluster.valuesOn(1, 'queue')), sorted(['first', 'last']));
});

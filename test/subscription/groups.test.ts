// Members that join, leave, hang and crash, and brokers that fail under them.

import { freeze } from '../client/stories.js';
import { never, numbers, sorted, story } from './stories.js';

const ownedBy = (member) => member.assignments.at(-1).partitions.map(({ partition }) => partition);

async function fill(s, partitions, count) {
  for (let partition = 0; partition < partitions; partition += 1) {
    await s.send(numbers(count, 1000 * partition), 'orders', { partition });
  }
}

story('a join or a leave moves only the partitions that must move', { partitions: 6 }, async (t, s) => {
  const owners = async () => (await s.describe()).partitions.map(({ member, epoch }) => `${member} ${epoch}`);
  const moved = (before, after) => after.filter((owner, partition) => owner !== before[partition]).length;

  await s.subscribe();

  const members = [await s.member(), await s.member()];
  const ofTwo = await owners();

  members.push(await s.member());

  const ofThree = await owners();

  t.equal(moved(ofTwo, ofThree), 2);
  await members[0].client.close();
  t.equal(moved(ofThree, await owners()), 2);
  await s.cluster.until(() => members.slice(1).every((member) => ownedBy(member).length === 3));
});

story(
  'a second member joins while the first is slow: one hand-over, then both progress',
  { partitions: 2 },
  async (t, s) => {
    await s.subscribe();
    await fill(s, 2, 20);

    const handle = () => s.cluster.sleep(2000);
    const first = await s.member({ handle, concurrency: 2 });

    await s.cluster.sleep(3000);

    const second = await s.member({ handle });

    await s.whenCaughtUp();
    t.strictSame([first.assignments.length, second.assignments.length], [2, 1]);
    t.strictSame(
      sorted([...first.handled, ...second.handled]),
      sorted([...numbers(20), ...numbers(20, 1000)]),
      'nothing is repeated',
    );
    t.equal(second.handled.length, 18);
    t.ok(
      second.seen[0].atMs >= first.seen.find(({ value }) => value === '1001').atMs + 2000,
      'they do not overlap',
    );
  },
);

story('a slow handler keeps its partitions, and a hung one loses them', { partitions: 2 }, async (t, s) => {
  await s.subscribe({ ackDeadlineMs: 1000, retry: [100] });

  const hung = await s.member({ handle: never });
  const slow = await s.member({
    handle: (message) => {
      message.extend(10_000);

      return s.cluster.sleep(5000);
    },
  });

  await fill(s, 2, 3);
  await s.whenCaughtUp();
  t.strictSame(slow.seen.map(({ value }) => value).sort(), [...numbers(3), ...numbers(3, 1000)].sort());
  t.strictSame([ownedBy(hung), ownedBy(slow)], [[], [0, 1]]);
  t.match((await s.describe()).members, [{ stalled: true }, { stalled: false }]);
  t.equal(hung.seen.length, 1);
  t.ok(hung.seen[0].message.signal.aborted);
  t.equal(await hung.seen[0].message.ack(), false);
});

story('a late ack is refused, and shows that the member is back', {}, async (t, s) => {
  await s.subscribe({ ackDeadlineMs: 1000, retry: [60_000] });
  await s.send(['only']);

  const member = await s.thinMember();

  await s.cluster.until(() => member.recall.length > 0);
  t.match(member.recall, [{ deliveryId: member.delivery[0].id, deadlineMissed: true }]);
  await s.cluster.until(async () => (await s.describe()).members[0].stalled);

  await member.say('ack', { deliveryId: member.delivery[0].id });
  await s.cluster.until(async () => !(await s.describe()).members[0].stalled);
  t.match(member.confirmation, [{ error: { reason: 'DELIVERY_RECALLED' } }]);
  t.match((await s.describe()).partitions, [
    { cursor: 0, stuck: [{ attempts: 1, lastError: /missed the deadline of 1s/ }] },
  ]);
});

story('the only member gets another try after its handler hung', {}, async (t, s) => {
  await s.subscribe({ ackDeadlineMs: 1000, retry: [100] });
  await s.send(['only']);

  const member = await s.member({ handle: ({ attempt }) => attempt === 1 && never() });

  await s.whenCaughtUp();
  t.strictSame(
    member.seen.map(({ message }) => message.attempt),
    [1, 2],
  );
  await s.cluster.until(async () => !(await s.describe()).members[0].stalled);
});

story('messages that wait their turn in a member miss no deadline', { partitions: 4 }, async (t, s) => {
  await s.subscribe({ ackDeadlineMs: 1000 });
  await fill(s, 4, 5);

  const member = await s.member({ handle: () => s.cluster.sleep(600) });

  await s.whenCaughtUp();
  t.equal(member.seen.length, 20);
});

story('a member that leaves cleanly gives its messages back at once, uncharged', {}, async (t, s) => {
  await s.subscribe({ retry: [] });
  await s.send(['only']);

  const leaver = await s.thinMember();

  await s.cluster.until(() => leaver.delivery.length === 1);
  await leaver.say('leave');

  const heir = await s.member();

  await s.whenCaughtUp('billing', 500);
  t.match(heir.seen, [{ value: 'only', message: { attempt: 1 } }]);
  t.match(leaver, { hasEnded: true, failure: undefined });
});

story("a cut-off owner's ack does not count once the partition has another", {}, async (t, s) => {
  await s.subscribe();
  await s.send(['only']);

  const { leader } = (await s.admin.describeTopic('orders')).partitions[0];
  const stale = await s.thinMember({}, leader);

  await s.cluster.until(() => stale.delivery.length === 1);
  s.cluster.isolate(leader);
  await stale.say('ack', { deliveryId: stale.delivery[0].id, confirmationId: 1n });

  const heir = await s.thinMember({}, s.cluster.others(leader)[0]);

  await s.cluster.until(() => heir.delivery.length === 1);
  s.cluster.network.heal();
  await s.cluster.whenHealthy();
  t.match(stale.confirmation, [{ id: 1n, error: Object }]);
  t.match(stale.failure, { reason: 'UNAVAILABLE' });
  t.ok(heir.delivery[0].source.epoch > stale.delivery[0].source.epoch);
  t.match((await s.describe()).partitions, [{ cursor: 0 }]);
});

story('a window refuses a claim with an older epoch, also after a failover', {}, async (t, s) => {
  await s.subscribe();
  await (await s.member()).client.close();
  await s.member();
  await s.cluster.sleep(100);

  const { leader } = (await s.admin.describeTopic('orders')).partitions[0];
  const { subscriptions, replicas } = s.cluster.machine(s.cluster.others(leader)[0]).process.node.parts;
  const { group } = replicas.all()[0];

  s.cluster.kill(leader);
  await s.cluster.until(() => ![undefined, leader].includes(group.leader));
  await s.cluster.sleep(50);
  await t.rejects(
    subscriptions.atWindow(1, group.id, (calls, window) => calls.hold({ window, holdId: 'old', epoch: 1n })),
    { reason: 'DELIVERY_RECALLED' },
  );
});

story(
  'a subscriber that stops reading holds a bounded amount, and others go on',
  { partitions: 40 },
  async (t, s) => {
    const big = { value: Buffer.alloc(900_000) };

    await s.subscribe();
    await s.subscribe({ name: 'other' });

    for (let partition = 0; partition < 40; partition += 1) {
      await s.send([big], 'orders', { partition });
    }

    const stuck = await s.thinMember({ maxDeliveries: 1000 });

    await s.member({ name: 'other' });
    await s.whenCaughtUp('other');
    t.equal(stuck.delivery.length, Math.ceil((16 * 1024 * 1024) / 900_000));
  },
);

story(
  'brokers restart one by one under a caught-up group: no error, no jump, no repeat',
  { partitions: 3 },
  async (t, s) => {
    await fill(s, 3, 2);
    await s.subscribe();

    const members = [await s.member(), await s.member()];
    const sent = [];

    for (const id of [...s.cluster.ids, ...s.cluster.ids]) {
      await s.cluster.stop(id);
      sent.push(...numbers(6, 100 * sent.length + 100));
      await s.send(sent.slice(-6).map((key) => ({ key, value: key })));
      await s.whenCaughtUp();
      await s.cluster.start(id);
      await s.cluster.whenHealthy();
    }

    t.strictSame(sorted(members.flatMap(({ handled }) => handled)), sorted(sent));
    t.strictSame(
      members.map(({ failure }) => failure),
      [undefined, undefined],
    );
    t.equal((await s.describe()).members.length, 2);
  },
);

for (const fault of ['kill', 'freeze']) {
  story(
    `a member goes on through another node after a ${fault} of its own`,
    { partitions: 3 },
    async (t, s) => {
      await s.subscribe();

      const member = await s.member();
      const [{ node }] = (await s.describe()).members;

      (fault === 'kill' ? (cluster, id) => cluster.kill(id) : freeze)(s.cluster, node);
      await fill(s, 3, 2);
      await s.cluster.until(() => member.handled.length === 6, 15_000);
      t.equal((await s.describe()).members.length, 1);
    },
  );
}

story('the members of a node that is lost for good are removed', {}, async (t, s) => {
  await s.subscribe();
  await s.thinMember({}, 2);
  s.cluster.kill(2);
  await s.send(['only']);

  const heir = await s.member({ nodes: [1] });

  await s.whenCaughtUp('billing', 8000);
  t.strictSame(heir.handled, ['only']);
});

story('a stream that breaks the protocol is told how', {}, async (t, s) => {
  await s.subscribe();
  await s.send(['only']);
  t.match((await s.thinMember({ subscription: 'other' })).failure, { reason: 'SUBSCRIPTION_NOT_FOUND' });
  t.match((await s.thinMember({ maxRecords: 50_001 })).failure, { reason: 'INVALID_ARGUMENT' });

  const member = await s.thinMember();

  await s.cluster.until(() => member.delivery.length === 1);
  await member.say('ack', { deliveryId: 99n });
  await member.say('ack', { deliveryId: member.delivery[0].id, records: [{ start: 0, end: 2 }] });
  await s.cluster.until(() => member.confirmation.length === 2);
  await member.say('join');
  await s.cluster.until(() => member.hasEnded);
  t.strictSame(
    [...member.confirmation.map(({ error }) => error.reason), member.failure.reason],
    ['DELIVERY_RECALLED', 'INVALID_ARGUMENT', 'INVALID_ARGUMENT'],
  );
  t.match(await s.describe(), { lag: 1, members: { length: 0 } });
});

story(
  'every partition gets its turn, however many more there are than deliveries',
  { partitions: 24 },
  async (t, s) => {
    await s.subscribe();
    await fill(s, 24, 50);

    const member = await s.member({ batchSize: 1, handle: () => s.cluster.sleep(10) });

    await s.cluster.until(() => member.seen.length >= 60);
    t.equal(new Set(member.seen.map(({ message }) => message.partition)).size, 24);
  },
);

story("the redrive queue takes no partition's place", { partitions: 2 }, async (t, s) => {
  await s.subscribe({ retry: [] });
  await s.send(['bad']);
  await s.member({ handle: () => Promise.reject(new Error('No')) });
  await s.whenCaughtUp();
  await s.cluster.until(async () => (await s.describe()).partitions[2]?.member);
  await s.member();

  const { partitions } = await s.describe();

  t.not(partitions[0].member, partitions[1].member);
});

story(
  'a member that only waits for the end keeps nothing from a live one',
  { partitions: 2 },
  async (t, s) => {
    await s.subscribe({ retry: [100_000] });
    await s.send(['bad'], 'orders', { partition: 0 });

    const live = await s.member({
      handle: ({ offset, partition }) => partition + offset === 0 && Promise.reject(new Error('No')),
    });

    await s.member({ stopAtEnd: true });
    await s.send(['later'], 'orders', { partition: 1 });
    await s.cluster.until(() => live.handled.length > 0, 2000);
    t.strictSame(live.handled, ['later']);
  },
);

story('a stalled member is told so, and can say that it is back', {}, async (t, s) => {
  await s.subscribe({ ackDeadlineMs: 1000 });
  await s.send(['only']);

  const member = await s.thinMember();

  await s.cluster.until(() => member.membership.at(-1).stalled);
  await member.say('readiness', { stalled: false });
  await s.cluster.until(() => !member.membership.at(-1).stalled, 500);
  t.equal(member.recall.length, 1);
});

story('ranges that overlap settle each record once', {}, async (t, s) => {
  await s.subscribe();
  await s.send(numbers(20_000));

  const member = await s.thinMember({ maxRecords: 20_000 });

  await s.cluster.until(() => member.delivery.length === 1);

  const deliveryId = member.delivery[0].id;

  await member.say('ack', {
    deliveryId,
    records: numbers(1000).map((half) => ({ start: 2 * half, end: 2 * half + 1 })),
  });
  await member.say('ack', {
    deliveryId,
    confirmationId: 1n,
    records: numbers(20_000).map(() => ({ start: 0, end: 2000 })),
  });
  await s.cluster.until(() => member.confirmation.length === 1);
  t.match((await s.describe()).partitions, [{ cursor: 2000 }]);
});

story('records that were written one by one are delivered in full batches', {}, async (t, s) => {
  const sizes = [];

  for (const value of numbers(400)) {
    await s.send([value.padEnd(100)]);
  }

  await s.subscribe({ order: 'none', from: 'start' });
  await s.member({ batchSize: 50, eachBatch: ({ messages }) => void sizes.push(messages.length) });
  await s.whenCaughtUp();

  t.strictSame(sizes, Array(8).fill(50));
});

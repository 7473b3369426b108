// Wall clocks that jump: a minority's decides nothing, and a jump that no one contradicts must last before it deletes.

import { test } from 'tap';
import { DAY_MS, MINUTE_MS } from '../../src/base/units.js';
import { receive, URL } from '../push/receiver.js';
import { leaderOf, numbers, SimCluster } from '../sim/sim-cluster.js';
import { failOn, Story } from '../subscription/stories.js';

const JUMP_MS = 8 * DAY_MS;

function story(name, options, tell) {
  void test(name, async (t) => {
    const cluster = new SimCluster(options);

    async function begin() {
      await Promise.all(cluster.ids.map((id) => cluster.start(id)));
      await cluster.whenHealthy();

      const s = new Story(cluster, await cluster.connect());

      await s.admin.createTopic({ name: 'orders', segmentBytes: 1024 });
      await cluster.whenHealthy();
      await tell(t, s, cluster);
    }

    await cluster.clock.run(begin(), 60 * MINUTE_MS);
  });
}

/** Sends a message, and resolves with how far its append time is from the true time. */
async function appendErrorMs(s, value = 'probe') {
  const { offset } = await s.client.producer().send('orders', { value });

  for await (const { appendTime } of s.client.read('orders', { from: offset, stopAtEnd: true })) {
    return appendTime.getTime() - s.cluster.clock.wallMs();
  }
}

const isOnTime = async (s, value?) => Math.abs(await appendErrorMs(s, value)) < 5000;

async function problemsSeenBy(cluster, id) {
  const { problems } = await cluster.call(id, 'getCluster', {});

  return problems.map(({ kind, node }) => `${kind} ${node}`);
}

async function restart(cluster, id) {
  cluster.kill(id);
  await cluster.start(id);
}

for (const skewMs of [JUMP_MS, -JUMP_MS]) {
  const way = skewMs > 0 ? 'ahead' : 'behind';

  story(
    `a leader whose clock is days ${way} loses nothing, stamps the true time, and is named`,
    {},
    async (t, s, cluster) => {
      const leader = await leaderOf(s.client, 'orders');

      await s.subscribe();
      await s.send(numbers(300));
      cluster.machine(leader).skewMs = skewMs;
      await cluster.sleep(14_000);
      t.ok(await isOnTime(s));

      for (const id of cluster.ids) {
        t.strictSame(await problemsSeenBy(cluster, id), [`CLOCK_SKEWED ${leader}`]);
      }

      t.match((await s.admin.describeCluster()).problems[0].message, `about 8d ${way}`);
      cluster.machine(leader).skewMs = 0;
      await cluster.whenHealthy();

      const member = await s.member();

      await s.whenCaughtUp();
      t.strictSame(member.handled, [...numbers(300), 'probe']);

      for (const id of cluster.ids) {
        t.equal((await cluster.valuesOn(id, 'orders')).length, 301);
      }
    },
  );

  story(
    `a clock that is days ${way} decides nothing with one of the others down, even after a restart`,
    {},
    async (t, s, cluster) => {
      const wrong = await leaderOf(s.client, 'orders');

      await s.send(['kept']);
      cluster.kill(cluster.others(wrong)[0]);
      cluster.machine(wrong).skewMs = skewMs;
      await cluster.sleep(3000);
      t.ok(await isOnTime(s));

      await restart(cluster, wrong);
      await cluster.until(async () => (await leaderOf(s.client, 'orders')) === wrong);
      t.ok(await isOnTime(s));
      t.strictSame(await cluster.valuesOn(wrong, 'orders'), ['kept', 'probe', 'probe']);
    },
  );

  story(
    `two nodes that start with one clock days ${way} lose nothing, and recover once the third decides`,
    {},
    async (t, s, cluster) => {
      await s.send(['kept']);
      cluster.ids.forEach((id) => cluster.kill(id));
      cluster.machine(1).skewMs = skewMs;
      await Promise.all([cluster.start(1), cluster.start(2)]);
      await s.send(['in doubt']);
      await cluster.sleep(14_000);
      await cluster.start(3);
      await cluster.sleep(14_000);
      t.ok(await isOnTime(s));
      t.strictSame(await cluster.valuesOn(1, 'orders'), ['kept', 'in doubt', 'probe']);
    },
  );

  for (const nodes of [1, 3]) {
    for (const restarts of [false, true]) {
      const when = restarts ? 'across a restart' : 'while running';

      story(
        `${nodes} of ${nodes} clocks jump days ${way} ${when}: nothing is deleted, and append times recover`,
        { nodes },
        async (t, s, cluster) => {
          await s.subscribe();
          await s.send(['before']);
          cluster.machines.forEach((machine) => (machine.skewMs = skewMs));
          await Promise.all(cluster.ids.map((id) => restarts && restart(cluster, id)));
          await cluster.sleep(14_000);
          await s.send(['during']);
          t.strictSame(await problemsSeenBy(cluster, 1), restarts ? [] : ['CLOCK_JUMPED 1']);
          cluster.machines.forEach((machine) => (machine.skewMs = 0));
          await cluster.sleep(14_000);
          t.ok(await isOnTime(s, 'after'));
          await cluster.sleep(1000);

          const from = new Date(cluster.clock.wallMs() - 500);
          const member = await s.member();

          await s.send(['last']);
          await s.whenCaughtUp();
          t.strictSame(member.handled, ['before', 'during', 'after', 'last']);
          t.strictSame(await cluster.valuesOn(1, 'orders', { from }), ['last']);
        },
      );
    }
  }
}

story(
  'a node that has heard no peer since its start stamps nothing early when its clock is set back',
  {},
  async (t, s, cluster) => {
    await cluster.sleep(20_000);
    cluster.ids.forEach((id) => cluster.kill(id));
    await cluster.sleep(20_000);
    await cluster.start(1);
    await cluster.sleep(3000);
    cluster.machine(1).skewMs = -JUMP_MS;

    const stampMs = cluster.machine(1).process.node.foundations.clock.latestMs();

    t.ok(Math.abs(stampMs - cluster.clock.wallMs()) < 100);
  },
);

story('a wrong clock brings on no retry and no expiry, and signs no post', {}, async (t, s, cluster) => {
  const calls = receive(s);

  await s.subscribe({ retry: [60_000], expireTime: new Date(cluster.clock.wallMs() + DAY_MS) });
  await s.subscribe({ name: 'hook', url: URL });
  await s.send(['bad']);

  const member = await s.member({ handle: failOn('bad') });

  for (const machine of cluster.machines.values()) {
    machine.skewMs = JUMP_MS;
    await cluster.sleep(3000);
    await s.send(['more']);
    await cluster.sleep(100);
    t.equal(
      (await cluster.call(machine.id, 'getSubscription', { topic: 'orders', name: 'billing' })).subscription
        .state,
      1,
    );
    t.ok(Math.abs(calls.at(-1).headers['webhook-timestamp'] - cluster.clock.wallMs() / 1000) < 2);
    machine.skewMs = 0;
    await cluster.sleep(3000);
  }

  t.equal(member.seen.length, 1);
});

story(
  'a clock that is wrong on the first node to be upgraded does not spread to the others',
  { supportedLevel: 1 },
  async (t, s, cluster) => {
    await s.send(['kept']);
    await cluster.sleep(2000);
    await cluster.stop(1);
    cluster.machine(1).skewMs = JUMP_MS;
    cluster.machine(1).disk.damage('time', () => Buffer.alloc(0));

    for (const id of cluster.ids) {
      await cluster.install(id);
      await cluster.sleep(14_000);
    }

    t.strictSame(await problemsSeenBy(cluster, 2), ['CLOCK_SKEWED 1']);

    for (const id of cluster.ids) {
      t.strictSame(await cluster.valuesOn(id, 'orders'), ['kept']);
    }
  },
);

story('retention goes on while only one node is upgraded', { supportedLevel: 1 }, async (t, s, cluster) => {
  await s.admin.alterTopic({ name: 'orders', retentionMs: 5000 });
  await cluster.install(1);
  await s.send(['expires']);
  await cluster.sleep(7000);
  t.strictSame(await cluster.valuesOn(1, 'orders'), []);
});

story(
  'a lone node that has no stored time notices a jump by its records',
  { nodes: 1 },
  async (t, s, cluster) => {
    await s.send(['kept']);
    await cluster.stop(1);
    cluster.machine(1).disk.damage('time', () => Buffer.alloc(0));
    cluster.machine(1).skewMs = JUMP_MS;
    await cluster.start(1);
    await cluster.sleep(14_000);
    t.strictSame(await cluster.valuesOn(1, 'orders'), ['kept']);
  },
);

story('a renewal during a jump skips nothing', { nodes: 1 }, async (t, s, cluster) => {
  await s.subscribe({ expireTime: new Date(cluster.clock.wallMs() + DAY_MS) });
  cluster.machine(1).skewMs = JUMP_MS;
  await cluster.sleep(2000);
  await s.send(['due']);
  await s.admin.renewSubscription('orders', 'billing', null);
  t.equal((await s.describe()).lag, 1);
});

story(
  'a clock that is behind at a start does not take the time back, with or without a peer',
  {},
  async (t, _s, cluster) => {
    const errorMs = () => cluster.machine(1).process.node.foundations.clock.wallMs() - cluster.clock.wallMs();

    cluster.ids.forEach((id) => cluster.kill(id));
    cluster.machine(1).skewMs = -JUMP_MS;
    await cluster.start(1);
    t.ok(Math.abs(errorMs()) < MINUTE_MS);

    cluster.kill(1);
    cluster.clock.jumpWall(2 * DAY_MS);
    await Promise.all([cluster.start(1), cluster.start(2)]);
    await cluster.sleep(3000);
    t.ok(Math.abs(errorMs()) < 1000);
    t.match(await problemsSeenBy(cluster, 2), { length: 2, 1: 'CLOCK_SKEWED 1' });
  },
);

story('a wrong clock ends no session', { adminPassword: 'correct horse' }, async (t, _s, cluster) => {
  const { token } = await cluster.call(1, 'signIn', { name: 'admin', password: 'correct horse' });

  cluster.machine(2).skewMs = JUMP_MS;
  await cluster.sleep(3000);
  t.match(await cluster.call(2, 'getCaller', {}, undefined, token), { name: 'admin' });
});

story('a jump that lasts counts after ten minutes', { nodes: 1 }, async (t, s, cluster) => {
  await s.send(['old']);
  cluster.machine(1).skewMs = JUMP_MS;
  await cluster.sleep(2000);
  await s.send(['new']);
  await cluster.sleep(9.9 * MINUTE_MS);
  t.strictSame(await cluster.valuesOn(1, 'orders'), ['old', 'new']);
  await cluster.sleep(0.1 * MINUTE_MS);
  t.strictSame(await cluster.valuesOn(1, 'orders'), ['new']);
  t.strictSame(await problemsSeenBy(cluster, 1), []);
});

story(
  'records that a clock stamped ahead expire with those that follow',
  { nodes: 1 },
  async (t, s, cluster) => {
    await s.admin.alterTopic({ name: 'orders', retentionMs: 20_000 });
    cluster.machine(1).skewMs = JUMP_MS;
    await cluster.sleep(2000);
    await s.send(['ahead']);
    cluster.machine(1).skewMs = 0;
    await cluster.sleep(2000);
    await s.send(['after']);
    await cluster.sleep(15_000);
    t.strictSame(await cluster.valuesOn(1, 'orders'), ['ahead', 'after']);
    await cluster.sleep(15_000);
    t.strictSame(await cluster.valuesOn(1, 'orders'), []);
    t.notOk(cluster.segmentsOn(1).some((path) => cluster.machine(1).disk.bytesOf(path).includes('ahead')));
  },
);

story(
  'records that a clock stamped behind for long are kept as long as those before them',
  { nodes: 1 },
  async (t, s, cluster) => {
    await s.send(['before']);
    cluster.machine(1).skewMs = -JUMP_MS;
    await cluster.sleep(10.1 * MINUTE_MS);
    t.ok((await appendErrorMs(s, 'behind')) < -7 * DAY_MS);
    cluster.machine(1).skewMs = 0;
    await cluster.sleep(10.2 * MINUTE_MS);
    t.strictSame(await cluster.valuesOn(1, 'orders'), ['before', 'behind']);
    t.strictSame(await cluster.valuesOn(1, 'orders', { from: 1 }), ['behind']);
  },
);

story('a node that was down for long takes the time from its peers at once', {}, async (t, s, cluster) => {
  await s.admin.alterTopic({ name: 'orders', retentionMs: MINUTE_MS, segmentBytes: 1_000_000 });
  await s.send(['expired']);
  await cluster.stop(3);
  await cluster.sleep(6 * MINUTE_MS);
  await cluster.start(3);
  await cluster.whenHealthy();
  t.ok(
    Math.abs(cluster.machine(3).process.node.foundations.clock.earliestMs() - cluster.clock.wallMs()) < 200,
  );
});

story(
  'a cluster that was stopped for long shows readers nothing that expired meanwhile',
  {},
  async (t, s, cluster) => {
    await s.subscribe();
    await s.send(['expired']);
    cluster.machines.forEach((machine) => (machine.skewMs = JUMP_MS));
    await Promise.all(cluster.ids.map((id) => restart(cluster, id)));
    await s.send(['fresh']);
    await cluster.sleep(2000);

    for (const id of cluster.ids) {
      t.strictSame(await cluster.valuesOn(id, 'orders'), ['fresh']);
    }

    t.equal((await s.describe()).lag, 2, 'nothing is given up while the clocks could be wrong');
  },
);

test('a node that joins during a jump back does not make that count', (t) =>
  SimCluster.run({ nodes: 1, spares: 1 }, async (cluster) => {
    await cluster.sleep(2000);
    cluster.machine(1).skewMs = -JUMP_MS;
    await cluster.sleep(2000);
    await cluster.join(2);
    await cluster.sleep(5000);
    cluster.machine(1).skewMs = 0;
    await cluster.sleep(10_000);
    t.strictSame(await problemsSeenBy(cluster, 1), []);
  }));

test('a node that joins is no witness to a time that its own clock does not show', (t) =>
  SimCluster.run({ nodes: 1, spares: 1 }, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders' });
    await client
      .producer()
      .sendBatch('orders', [
        { value: 'kept' },
        { value: 'tomorrow', deliverAt: cluster.clock.wallMs() + DAY_MS },
      ]);
    cluster.machine(1).skewMs = JUMP_MS;
    await restart(cluster, 1);
    await cluster.join(2);
    await cluster.sleep(14_000);
    t.strictSame(await cluster.valuesOn(1, 'orders'), ['kept']);
  }));

import { test } from 'tap';
import { WAKE_AFTER_TICKS } from '../../src/raft/context.js';
import { ledCluster, REST_AFTER_TICKS } from './cluster.js';

const resting = (cluster) => cluster.running.filter(({ raft }) => raft.isResting).map(({ id }) => id);

function restingCluster(options?) {
  const cluster = ledCluster(options);

  cluster.tick(REST_AFTER_TICKS);

  return cluster;
}

test('a group rests once only heartbeats have passed for a while, and stays so', async (t) => {
  const cluster = ledCluster();

  cluster.tick(REST_AFTER_TICKS - 1);
  t.same(resting(cluster), []);

  for (let tick = 0; tick < 100; tick += 1) {
    cluster.tick();
    t.same(resting(cluster), [1, 2, 3]);
  }
});

test('a write wakes the leader at once, and each follower as it arrives', async (t) => {
  const cluster = restingCluster();

  cluster.replicas[0].propose('paid');
  t.same(resting(cluster), [2, 3]);
  cluster.settle();
  t.same(resting(cluster), []);
  cluster.tick(REST_AFTER_TICKS);
  t.same(resting(cluster), [1, 2, 3]);
});

test('where writes may be prompt, one ends no rest, and one that drags on does', async (t) => {
  const cluster = restingCluster({ tuning: { promptTicks: 3 } });
  const [a, , c] = cluster.replicas;

  cluster.replicate(a, 'prompt');
  t.same(resting(cluster), [1, 2, 3]);

  cluster.lose({ to: c, type: 'append' });
  cluster.replicate(a, 'slow');

  for (const expected of [[2, 3], [2, 3], [2, 3], []]) {
    a.raft.tick();
    cluster.settle();
    t.same(resting(cluster), expected);
  }
});

test('a leader that turns calm during a write tells its followers before it rests', async (t) => {
  const cluster = ledCluster({ tuning: { promptTicks: 3 } });

  cluster.tick(REST_AFTER_TICKS - 1);
  cluster.replicas[0].propose('paid');
  cluster.replicas[0].raft.tick();
  cluster.settle();
  t.same(resting(cluster), [1, 2, 3]);
});

test('a write wakes a leader that has no followers, whose host has its commit to store', async (t) => {
  const cluster = ledCluster({ voters: 1 });

  cluster.tick(REST_AFTER_TICKS);
  t.same(resting(cluster), [1]);
  cluster.replicate(cluster.replicas[0], 'paid');
  t.same(resting(cluster), []);
});

test('a read on any replica wakes the group', async (t) => {
  for (const position of [0, 1]) {
    const cluster = restingCluster();

    cluster.read(cluster.replicas[position]);
    cluster.settle();
    t.same(resting(cluster), []);
  }
});

test('a group does not rest while a follower is behind, silent or gone', async (t) => {
  const faults = {
    behind(cluster, [a, , c]) {
      cluster.lose({ to: c, type: 'append' });
      cluster.replicate(a, 'paid');
    },
    silent: (cluster, [, , c]) => cluster.lose({ from: c }),
    gone: (cluster, [, , c]) => cluster.crash(c),
  };

  for (const [name, strike] of Object.entries(faults)) {
    const cluster = restingCluster();

    strike(cluster, cluster.replicas);
    cluster.tick(WAKE_AFTER_TICKS);
    t.same(resting(cluster), [], name);
    cluster.tick(2 * REST_AFTER_TICKS);
    t.same(resting(cluster), [], `still ${name}`);
  }
});

test('followers that are told nothing wake by themselves', async (t) => {
  const cluster = restingCluster();

  cluster.isolate(cluster.replicas[0]);
  cluster.tick(WAKE_AFTER_TICKS - 1);
  t.same(resting(cluster), [1, 2, 3]);
  cluster.tick();
  t.same(resting(cluster), []);
});

test('a closed connection replaces a resting leader without a tick', async (t) => {
  const cluster = restingCluster();

  cluster.crash(cluster.replicas[0]);
  cluster.settle();
  t.equal(cluster.leaders.length, 1);
  t.same(resting(cluster), []);
});

test('a pre-vote wakes the leader, and one from the leader wakes its followers', async (t) => {
  const preVote = { type: 'pre-vote', term: 1, lastIndex: 1, lastTerm: 1 };
  const cluster = restingCluster();
  const [a, b, c] = cluster.replicas;

  cluster.deliver({ from: c, to: b, message: preVote });
  t.same(resting(cluster), [1, 2, 3]);
  cluster.deliver({ from: c, to: a, message: preVote });
  t.same(resting(cluster), [2, 3]);
  cluster.deliver({ from: a, to: b, message: preVote });
  t.same(resting(cluster), [3]);
});

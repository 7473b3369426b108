// Catching up a follower that needs entries from before the start of the leader's log.

import { test } from 'tap';
import { Cluster, ledCluster } from './cluster.js';

/** The third replica has missed 'x', 'y' and 'z', and the leader has compacted the first two. */
function clusterWithLaggard(options = {}) {
  const cluster = ledCluster(options);
  const [a, , c] = cluster.replicas;

  cluster.crash(c);
  cluster.replicate(a, 'x', 'y', 'z');
  a.compact(3);
  cluster.restart(c);

  return cluster;
}

function installsOf(replica) {
  return replica.history.writes.flatMap((write) => write.snapshot?.index ?? []);
}

test('a follower behind the log start gets the state at the log start, then streams', async (t) => {
  const cluster = clusterWithLaggard();
  const [a, , c] = cluster.replicas;

  a.hold('loads');
  cluster.tick();
  t.equal(a.raft.follower(c.id).mode, 'snapshot');
  t.same(a.pending.loads, [{ kind: 'snapshot', peer: c.id }]);

  a.release('loads');
  cluster.settle();
  t.same(installsOf(c), [3]);
  t.same(c.values, ['x', 'y', 'z']);
  t.match(a.raft.follower(c.id), { mode: 'stream', matchIndex: 4 });
});

test('a follower exactly at the log start needs no snapshot', async (t) => {
  const cluster = ledCluster();
  const [a, , c] = cluster.replicas;

  cluster.replicate(a, 'x');
  cluster.crash(c);
  cluster.replicate(a, 'y');
  a.compact(2);
  cluster.restart(c);
  cluster.tick();

  t.same(cluster.sent({ type: 'snapshot' }), []);
  t.same(c.values, ['x', 'y']);
});

test('a snapshot is acknowledged only once it is on disk, and is not sent again meanwhile', async (t) => {
  const cluster = clusterWithLaggard();
  const [a, , c] = cluster.replicas;

  c.hold('writes');
  cluster.tick(5);
  t.equal(a.raft.follower(c.id).matchIndex, 0);
  t.equal(cluster.sent({ type: 'snapshot' }).length, 1);

  c.release('writes');
  cluster.settle();
  t.equal(a.raft.follower(c.id).matchIndex, 4);
});

test('a snapshot replaces a longer log that conflicts with it', async (t) => {
  const cluster = new Cluster({ term: 2, logs: [[2], [2], [1, 1, 1, 1]] });
  const [a, , c] = cluster.replicas;

  cluster.isolate(c);
  cluster.elect(a);
  a.compact();
  cluster.heal();
  cluster.tick();

  t.same(installsOf(c), [2]);
  t.same(c.storedTerms, []);
});

test('a write from before a snapshot marks nothing durable', async (t) => {
  const cluster = ledCluster();
  const [a, b, c] = cluster.replicas;

  a.hold('writes');
  cluster.isolate(a);
  cluster.replicate(a, 'doomed', 'doomed', 'doomed');
  cluster.elect(b);
  b.compact();
  cluster.heal();
  cluster.tick(1, [b, c]);
  t.same(installsOf(a), [2]);

  a.completeWrites();
  cluster.settle();
  t.equal(b.raft.follower(a.id).matchIndex, 0);
});

test('a stale snapshot is ignored', async (t) => {
  const cluster = clusterWithLaggard();
  const [a, , c] = cluster.replicas;

  cluster.tick();
  c.compact();
  cluster.ask(a, c, cluster.sent({ type: 'snapshot' })[0]);

  t.same(installsOf(c), [3]);
  t.same(c.values, ['x', 'y', 'z']);
});

test('a snapshot of entries that the follower has only commits them', async (t) => {
  const cluster = ledCluster();
  const [a, , c] = cluster.replicas;

  cluster.lose({ to: c, type: 'commit' });
  cluster.replicate(a, 'x', 'y');
  cluster.ask(a, c, { type: 'snapshot', term: 1, snapshot: a.log.snapshotAt(2) });

  t.same(c.values, ['x']);
  t.same(installsOf(c), []);
  t.equal(c.raft.lastIndex, 3);
});

test('a late append from before the log start is harmless', async (t) => {
  const cluster = ledCluster();
  const [a, b] = cluster.replicas;

  cluster.replicate(a, 'x', 'y', 'z');
  b.compact();

  const late = cluster.sent({ to: b, type: 'append' }).at(-1);

  t.same(cluster.ask(a, b, late), [{ type: 'accepted', term: 1, index: 4 }]);
  t.same(b.values, ['x', 'y', 'z']);
});

test('a lost snapshot is sent again', async (t) => {
  const cluster = clusterWithLaggard();
  const [, , c] = cluster.replicas;

  cluster.lose({ type: 'snapshot' });
  cluster.tick();
  t.equal(cluster.sent({ type: 'snapshot' }).length, 1);

  cluster.heal();
  cluster.tick();
  t.same(c.values, ['x', 'y', 'z']);
});

test('a snapshot that a crash kept from the disk is sent again', async (t) => {
  const cluster = clusterWithLaggard();
  const [, , c] = cluster.replicas;

  c.hold('writes');
  cluster.tick();
  cluster.restart(c);
  t.equal(c.raft.lastIndex, 1);

  cluster.tick();
  t.same(installsOf(c), [3, 3]);
  t.same(c.values, ['x', 'y', 'z']);
});

test('a snapshot that compaction overtakes is followed by a newer one', async (t) => {
  const cluster = clusterWithLaggard();
  const [a, , c] = cluster.replicas;

  cluster.delay({ type: 'snapshot' });
  cluster.tick();
  a.compact();
  cluster.heal();
  cluster.settle();

  t.same(installsOf(c), [3, 4]);
  t.same(c.values, ['x', 'y', 'z']);
});

test('a snapshot brings its configuration', async (t) => {
  const cluster = clusterWithLaggard({ outsiders: 1 });
  const [a, , c, d] = cluster.replicas;

  a.raft.changeMembership({ kind: 'add-learner', node: d.id });
  cluster.settle();
  a.compact();
  cluster.tick();

  t.same(installsOf(c), [5]);
  t.same(c.raft.configuration, { voters: [1, 2, 3], learners: [4], epoch: 0 });
});

test('a replica can restart from nothing but a snapshot, and lead', async (t) => {
  const cluster = ledCluster();
  const [a, b, c] = cluster.replicas;

  cluster.replicate(a, 'x');
  c.compact();
  cluster.restart(c);
  cluster.elect(c);
  cluster.replicate(c, 'y');

  t.same(b.values, ['x', 'y']);
});

// Read indexes, and handing the leadership to a chosen voter.

import { test } from 'tap';
import { Cluster, ELECTION_TICKS, ledCluster } from './cluster.js';

test('a read index needs a quorum', async (t) => {
  const cluster = ledCluster({ voters: 5, learners: 1 });
  const [a, b, c, , , learner] = cluster.replicas;

  cluster.replicate(a, 'x');
  cluster.delay({ type: 'heartbeat-reply' });

  const id = cluster.read(a);

  cluster.settle();
  cluster.deliver(...cluster.take({ from: b }), ...cluster.take({ from: learner }));
  cluster.settle();
  t.same(a.history.reads, []);

  cluster.deliver(...cluster.take({ from: c }));
  cluster.settle();
  t.same(a.history.reads, [{ id, index: 2 }]);
});

test('a lone voter confirms a read by itself', async (t) => {
  const cluster = ledCluster({ voters: 1 });
  const [a] = cluster.replicas;
  const id = cluster.read(a);

  cluster.collect();

  t.same(a.history.reads, [{ id, index: 1 }]);
});

test('a read index needs a commit in the current term', async (t) => {
  const cluster = new Cluster({ voters: 2, term: 1, logs: [[1], [1]] });
  const [a, b] = cluster.replicas;

  b.hold('writes');
  cluster.elect(a);

  const id = cluster.read(a);

  cluster.tick();
  t.same(a.history.reads, []);

  b.release('writes');
  cluster.settle();
  t.same(a.history.reads, [{ id, index: 2 }]);
});

test('a deposed leader confirms no read, even with heartbeat replies from before it', async (t) => {
  const cluster = ledCluster();
  const [a, b] = cluster.replicas;

  cluster.delay({ to: a });
  cluster.tick();

  const oldReplies = cluster.take({ to: a, type: 'heartbeat-reply' });

  cluster.isolate(a);
  cluster.elect(b);
  cluster.replicate(b, 'x');
  cluster.read(a);
  cluster.settle();
  cluster.deliver(...oldReplies);
  cluster.settle();

  t.equal(oldReplies.length, 2);
  t.equal(a.role, 'leader');
  t.same(a.history.reads, []);
});

test('reads that gather between two turns share one round of heartbeats', async (t) => {
  const cluster = ledCluster();
  const [a, b] = cluster.replicas;
  const ids = [cluster.read(a), cluster.read(a), cluster.read(a)];

  cluster.settle();

  t.same(
    a.history.reads.map(({ id }) => id),
    ids,
  );
  t.equal(cluster.sent({ to: b, type: 'heartbeat' }).length, 1);
});

test("a follower's read gets the leader's commit index, not its own", async (t) => {
  const cluster = ledCluster();
  const [a, , c] = cluster.replicas;

  cluster.lose({ to: c, type: 'append' });
  cluster.replicate(a, 'x');

  const id = cluster.read(c);

  cluster.settle();

  t.equal(c.raft.commitIndex, 1);
  t.same(c.history.reads, [{ id, index: 2 }]);
});

test("a follower's read dies with its connection", async (t) => {
  const cluster = ledCluster();
  const [a, b, c] = cluster.replicas;

  cluster.delay({ type: 'heartbeat-reply' });
  cluster.read(b);
  cluster.read(c);
  cluster.settle();
  cluster.restart(c);
  cluster.heal();
  cluster.tick();

  t.equal(cluster.sent({ from: a, to: b, type: 'read-reply' }).length, 1);
  t.same(cluster.sent({ from: a, to: c, type: 'read-reply' }), []);
});

test('a transfer elects its target with no pre-vote and no tick', async (t) => {
  const cluster = ledCluster();
  const [a, , c] = cluster.replicas;

  t.equal(a.raft.transferLeadership(c.id), true);
  cluster.settle();

  t.same(
    cluster.replicas.map(({ raft }) => raft.leader),
    [3, 3, 3],
  );
  t.same(cluster.sent({ from: c, type: 'pre-vote' }), []);
});

test('a transfer pauses proposals, and waits for its target to catch up', async (t) => {
  const cluster = ledCluster();
  const [a, b, c] = cluster.replicas;

  c.hold('writes');
  cluster.replicate(a, 'x');
  a.raft.transferLeadership(c.id);
  cluster.tick();
  t.same(a.propose('y'), ['transferring']);
  t.equal(a.raft.changeMembership({ kind: 'remove', node: b.id }), 'transferring');
  t.same(cluster.sent({ type: 'take-over' }), []);

  c.release('writes');
  cluster.settle();
  t.equal(c.role, 'leader');
  t.same(c.values, ['x']);
});

test('a transfer waits until the writes in flight are committed', async (t) => {
  const cluster = ledCluster({ voters: 2 });
  const [a, b] = cluster.replicas;

  a.hold('writes');
  a.propose('x');
  a.raft.transferLeadership(b.id);
  cluster.settle();
  t.equal(a.role, 'leader');

  a.completeWrites();
  t.same(a.values, ['x']);

  cluster.settle();
  t.equal(b.role, 'leader');
});

test('a transfer times out, and proposals resume', async (t) => {
  const cluster = ledCluster();
  const [a, b] = cluster.replicas;

  cluster.lose({ type: 'take-over' });
  a.raft.transferLeadership(b.id);
  cluster.tick(ELECTION_TICKS - 1);
  t.equal(a.raft.refusal, 'transferring');

  cluster.tick();
  cluster.replicate(a, 'x');
  t.same(b.values, ['x']);
});

test('a transfer ends when the connection to its target closes', async (t) => {
  const cluster = ledCluster();
  const [a, b] = cluster.replicas;

  a.raft.transferLeadership(b.id);
  cluster.crash(b);

  t.equal(a.raft.refusal, undefined);
});

test('only a leader transfers, only to another voter, and to one at a time', async (t) => {
  const [a, b, c, learner, outsider] = ledCluster({ learners: 1, outsiders: 1 }).replicas;

  t.equal(b.raft.transferLeadership(c.id), false);
  t.same(
    [a, learner, outsider, b, c].map((target) => a.raft.transferLeadership(target.id)),
    [false, false, false, true, false],
  );
});

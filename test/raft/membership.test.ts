// Adding, promoting and removing members. A configuration counts from the moment that it is appended.

import { test } from 'tap';
import { Cluster, ELECTION_TICKS, ledCluster } from './cluster.js';

function change(leader, kind, member) {
  return leader.raft.changeMembership({ kind, node: member.id });
}

test('a member is replaced by adding a learner, promoting it, and then removing', async (t) => {
  const cluster = ledCluster({ outsiders: 1 });
  const [a, b, c, d] = cluster.replicas;

  cluster.replicate(a, 'x');
  change(a, 'add-learner', d);
  cluster.settle();
  t.same(d.raft.configuration, { voters: [1, 2, 3], learners: [4], epoch: 0 });
  t.same(d.values, ['x']);

  change(a, 'promote', d);
  cluster.settle();
  change(a, 'remove', c);
  cluster.settle();
  t.same(d.raft.configuration, { voters: [1, 2, 4], learners: [], epoch: 0 });

  cluster.crash(b);
  cluster.replicate(a, 'y');
  t.same(d.values, ['x', 'y']);
  t.same(c.values, ['x']);
});

test('one change is made at a time', async (t) => {
  const cluster = ledCluster({ outsiders: 2 });
  const [a, , , d, e] = cluster.replicas;

  t.equal(change(a, 'add-learner', d), undefined);
  t.equal(change(a, 'add-learner', e), 'change-pending');

  cluster.settle();
  t.equal(change(a, 'add-learner', e), undefined);
});

test("a change is made only after a commit in the leader's term", async (t) => {
  const cluster = new Cluster();
  const [a, , c] = cluster.replicas;

  cluster.delay({ type: 'accepted' });
  cluster.elect(a);
  t.equal(change(a, 'remove', c), 'change-pending');

  cluster.heal();
  cluster.settle();
  t.equal(change(a, 'remove', c), undefined);
});

test('a change that makes no sense is refused', async (t) => {
  const [a, learner, outsider] = ledCluster({ voters: 1, learners: 1, outsiders: 1 }).replicas;

  const refusals = [
    change(a, 'add-learner', a),
    change(a, 'add-learner', learner),
    change(a, 'promote', a),
    change(a, 'promote', outsider),
    change(a, 'remove', outsider),
    change(a, 'remove', a),
  ];

  t.same(refusals, Array(6).fill('not-applicable'));
  t.equal(change(learner, 'promote', learner), 'not-leader');
  t.equal(a.raft.lastIndex, 1);
});

test('a demoted voter gets the log and no longer counts, and a reorder keeps the voters', async (t) => {
  const cluster = ledCluster();
  const [a, b, c] = cluster.replicas;

  t.equal(a.raft.changeMembership({ kind: 'reorder', voters: [b.id, a.id] }), 'not-applicable');
  t.equal(change(a, 'demote', c), undefined);
  cluster.settle();
  t.equal(a.raft.changeMembership({ kind: 'reorder', voters: [b.id, a.id] }, 7), undefined);
  cluster.settle();
  t.same(c.raft.configuration, { voters: [b.id, a.id], learners: [c.id], epoch: 7 });

  cluster.isolate(b);
  cluster.replicate(a, 'x');
  t.same([c.raft.lastIndex, a.values], [a.raft.lastIndex, []]);
});

test('learners count neither for a commit nor for keeping a leader in office', async (t) => {
  const cluster = ledCluster({ voters: 2, learners: 2 });
  const [a, b, c] = cluster.replicas;

  cluster.isolate(b);
  cluster.replicate(a, 'x');
  t.equal(a.raft.follower(c.id).matchIndex, 2);
  t.same(a.values, []);

  cluster.tick(2 * ELECTION_TICKS);
  t.equal(a.role, 'leaderless');
});

test('a configuration counts from its append, so a promotion needs the new majority', async (t) => {
  const cluster = ledCluster({ voters: 1, learners: 1 });
  const [a, b] = cluster.replicas;

  b.hold('writes');
  change(a, 'promote', b);
  cluster.settle();
  t.same(b.raft.configuration.voters, [1, 2]);
  t.equal(a.raft.commitIndex, 1);

  b.release('writes');
  cluster.settle();
  t.equal(a.raft.commitIndex, 2);
});

test('an uncommitted configuration survives a restart, and stops counting when it is cut', async (t) => {
  const cluster = ledCluster({ learners: 1 });
  const [a, b, , d] = cluster.replicas;

  cluster.isolate(a);
  change(a, 'promote', d);
  cluster.settle();
  cluster.restart(a);
  t.same(a.raft.configuration.voters, [1, 2, 3, 4]);

  cluster.elect(b);
  cluster.heal();
  cluster.tick();
  t.same(a.raft.configuration, { voters: [1, 2, 3], learners: [4] });
});

test('a removed leader does not count itself, and steps down when its removal commits', async (t) => {
  const cluster = ledCluster();
  const [a, b, c] = cluster.replicas;

  c.hold('writes');
  change(a, 'remove', a);
  cluster.settle();
  t.equal(a.role, 'leader');
  t.equal(a.raft.commitIndex, 1);

  c.release('writes');
  cluster.settle();
  t.equal(a.role, 'leaderless');
  t.equal(b.raft.commitIndex, 2, 'it announced the commit first');

  cluster.tick(2 * ELECTION_TICKS);
  t.equal(b.role, 'leader');
  t.equal(a.role, 'leaderless');
});

test('a voter whose removal is not committed still campaigns, since only its log can win', async (t) => {
  const cluster = ledCluster({ voters: 2 });
  const [a, b] = cluster.replicas;

  cluster.isolate(a);
  change(a, 'remove', a);
  cluster.settle();
  cluster.restart(a);
  cluster.heal();
  cluster.tick(5 * ELECTION_TICKS);

  t.equal(b.role, 'leader');
  t.same(b.raft.configuration.voters, [b.id]);
});

test('a voter being removed campaigns even if its commit index is from before its promotion', async (t) => {
  const cluster = ledCluster({ voters: 1, learners: 1 });
  const [a, b] = cluster.replicas;

  change(a, 'promote', b);
  cluster.settle();
  cluster.elect(b);
  cluster.isolate(b);
  change(b, 'remove', b);
  cluster.settle();
  cluster.restart(b);
  t.equal(b.raft.commitIndex, 0);

  cluster.heal();
  cluster.tick(5 * ELECTION_TICKS);
  t.equal(a.role, 'leader');
  t.same(a.raft.configuration.voters, [a.id]);
});

test('a removed voter that was never told cannot disturb the group', async (t) => {
  const cluster = ledCluster();
  const [a, , c] = cluster.replicas;

  change(a, 'remove', c);
  cluster.tick(5 * ELECTION_TICKS);

  t.equal(c.role, 'pre-candidate');
  t.equal(a.role, 'leader');
  t.equal(a.raft.term, 1);
});

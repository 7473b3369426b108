// Replicas that may have lost what they acknowledged.

import { test } from 'tap';
import { EMPTY_LOG } from '../../src/base/log-end.js';
import { Cluster, ELECTION_TICKS, ledCluster } from './cluster.js';

const MANY_TIMEOUTS = 10 * ELECTION_TICKS;

function restartAsSuspect(cluster, replica, floor = EMPTY_LOG) {
  replica.stop();
  cluster.replicas
    .filter((other) => other !== replica)
    .forEach((other) => cluster.disconnect(replica, other));
  replica.disk.vote = { ...replica.disk.vote, floor };
  replica.start();
}

test("a majority that needs a suspect's vote elects no one, however long it waits", (t) => {
  const cluster = new Cluster({ logs: [[1], [1], [1]], term: 1 });
  const [a, b, c] = cluster.replicas;

  restartAsSuspect(cluster, b);
  c.stop();
  cluster.tick(MANY_TIMEOUTS);
  t.same([cluster.leaders, a.raft.term], [[], 1]);

  b.stop();
  c.start();
  cluster.tick(MANY_TIMEOUTS);
  t.equal(cluster.leaders.length, 1, 'a majority of sound replicas does');
  t.end();
});

test('suspects that all vote elect the best log, and are all cleared', (t) => {
  const cluster = new Cluster({ logs: [[1], [1, 1], [1]], term: 1 });

  cluster.replicas.forEach((replica) => restartAsSuspect(cluster, replica));
  cluster.tick(MANY_TIMEOUTS);
  t.same(
    cluster.leaders.map(({ id }) => id),
    [2],
  );
  t.same(
    cluster.replicas.map(({ disk }) => disk.vote.floor),
    [undefined, undefined, undefined],
  );
  t.end();
});

test("a suspect is cleared by the leader's last index on its disk, not by the commit index", (t) => {
  const cluster = ledCluster();
  const [a, b, c] = cluster.replicas;

  restartAsSuspect(cluster, b);
  [b, c].forEach((replica) => replica.hold('writes'));
  cluster.replicate(a, 'uncommitted');
  cluster.tick(3);
  t.same([b.raft.commitIndex, b.raft.standing], [a.raft.commitIndex, 'suspect']);

  b.release('writes');
  cluster.settle();
  t.equal(b.raft.standing, 'sound');
  t.end();
});

test('no log is backed that ends before a floor, until the loss is accepted', (t) => {
  const cluster = new Cluster({ logs: [[1], [1, 1], [1]], term: 1 });

  cluster.replicas.forEach((replica) => restartAsSuspect(cluster, replica, { lastIndex: 3, lastTerm: 1 }));
  cluster.tick(MANY_TIMEOUTS);
  t.same([cluster.leaders, cluster.replicas[1].raft.standing], [[], 'incomplete']);

  t.same(
    cluster.replicas.map(({ raft }) => raft.fence(2)),
    [true, true, true],
  );
  cluster.tick(MANY_TIMEOUTS);
  t.same(cluster.leaders, [], 'a fence alone lets no one win');
  t.notOk(cluster.replicas[0].raft.fence(2), 'a term serves one attempt');

  t.ok(cluster.replicas[1].raft.force(2, { voters: [1, 2, 3], learners: [], epoch: 1 }));
  cluster.tick(MANY_TIMEOUTS);
  t.same(
    cluster.leaders.map(({ id }) => id),
    [2],
  );
  t.end();
});

test('a replica that had its term restored gives no vote in that term', (t) => {
  const cluster = new Cluster();
  const [a, b] = cluster.replicas;
  const vote = (term) => cluster.ask(a, b, { type: 'vote', term, lastIndex: 0, lastTerm: 0 });

  b.raft.restoreTerm(5);
  t.match(vote(5), [{ granted: false }]);
  t.match(vote(6), [{ granted: true, isSuspect: true }]);
  t.end();
});

test('a leader steps down when only its own disk hangs, and not when all are as slow', (t) => {
  const cluster = ledCluster();
  const [a, b, c] = cluster.replicas;

  cluster.replicas.forEach((replica) => replica.hold('writes'));
  cluster.replicate(a, 'slow');
  cluster.tick(MANY_TIMEOUTS);
  t.equal(a.role, 'leader');

  [b, c].forEach((replica) => replica.release('writes'));
  cluster.tick(MANY_TIMEOUTS);
  t.same(
    cluster.leaders.map(({ id }) => id),
    [2],
  );
  t.end();
});

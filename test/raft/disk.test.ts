// What the core may do while its writes are pending, and how it gets old entries back.

import { test } from 'tap';
import { Cluster, ledCluster } from './cluster.js';
import { ENTRY_BYTES, entryOf } from './entry-list.js';

/** An append from a leader of `term`, of entries with these terms, after one of term 1. */
function append(term, previousIndex, ...terms) {
  const entries = terms.map((entryTerm, position) => entryOf(previousIndex + 1 + position, entryTerm));

  return { type: 'append', term, previousIndex, previousTerm: 1, commitIndex: 0, entries };
}

/** The third replica has missed three entries, which the leader no longer holds in memory. */
function clusterAwaitingLoad(tuning = {}) {
  const cluster = ledCluster({ tuning });
  const [a, , c] = cluster.replicas;

  cluster.crash(c);
  cluster.replicate(a, 'x', 'y', 'z');
  a.hold('loads');
  cluster.restart(c);
  cluster.tick();

  return cluster;
}

test('the leader sends while it writes, and counts itself only when the write completes', async (t) => {
  const cluster = ledCluster({ voters: 2 });
  const [a, b] = cluster.replicas;

  a.hold('writes');
  cluster.replicate(a, 'x');
  t.equal(a.raft.follower(b.id).matchIndex, 2);
  t.same(a.values, []);

  a.completeWrites();
  t.same(a.values, ['x']);
});

test("followers can commit without the leader's disk, and the leader holds the entry meanwhile", async (t) => {
  const cluster = ledCluster();
  const [a] = cluster.replicas;

  a.hold('writes');
  cluster.replicate(a, 'x');
  t.same(a.values, ['x']);
  t.equal(a.raft.heldBytes, ENTRY_BYTES);

  a.completeWrites();
  t.equal(a.raft.heldBytes, 0);
});

test('several writes may be pending, and a follower acknowledges only the completed ones', async (t) => {
  const cluster = ledCluster({ voters: 2 });
  const [a, b] = cluster.replicas;

  b.hold('writes');
  cluster.replicate(a, 'x');
  cluster.replicate(a, 'y');
  cluster.replicate(a, 'z');
  t.equal(b.pending.writes.length, 3);
  t.same(a.values, []);

  b.completeWrites();
  cluster.settle();
  t.same(a.values, ['x']);

  b.completeWrites(2);
  cluster.settle();
  t.same(a.values, ['x', 'y', 'z'], 'one completion stands for those before it');
});

test('a completion from before a truncation marks only what is before the cut', async (t) => {
  const cluster = new Cluster({ term: 1, logs: [[], [], [1]] });
  const [a, b, c] = cluster.replicas;

  c.hold('writes');
  cluster.ask(a, c, append(1, 1, 1, 1));
  cluster.ask(b, c, append(2, 2, 2));
  c.completeWrites();
  t.equal(c.raft.durableIndex, 2);

  c.completeWrites();
  t.equal(c.raft.durableIndex, 3);
  t.same(c.storedTerms, [1, 1, 2]);
});

test('a write from before a truncation proves nothing about what comes after the cut', async (t) => {
  const cluster = new Cluster({ term: 1, logs: [[], [], [1, 1, 1, 1]] });
  const [a, b, c] = cluster.replicas;
  const acknowledged = () => cluster.sent({ type: 'accepted' }).map(({ index }) => index);

  c.hold('writes');

  // 1. Write A stores entry 5 of term 1.
  cluster.ask(a, c, append(1, 4, 1));

  // 2. A leader of term 2 replaces it. Write B will truncate.
  cluster.ask(b, c, append(2, 4, 2));

  // 3. A leader of term 3 brings entry 5 of term 1 back. Write C will store it again.
  cluster.ask(a, c, append(3, 4, 1));

  // 4. A completes. The entry is the same, but B is about to remove it from the disk.
  c.completeWrites();
  cluster.settle();
  t.same(c.storedTerms, [1, 1, 1, 1, 1]);
  t.equal(c.raft.durableIndex, 4);

  c.completeWrites();
  cluster.settle();
  t.same(c.storedTerms, [1, 1, 1, 1, 2]);
  t.equal(Math.max(...acknowledged()), 4);

  c.completeWrites();
  cluster.settle();
  t.same(c.storedTerms, [1, 1, 1, 1, 1]);
  t.equal(acknowledged().at(-1), 5);
});

test('entries that are replaced before the host is given them never reach the disk', async (t) => {
  const cluster = new Cluster({ term: 1, logs: [[], [], [1]] });
  const [a, b, c] = cluster.replicas;

  cluster.deliver({ from: a, to: c, message: append(1, 1, 1, 1) });
  cluster.ask(b, c, append(2, 2, 2));

  t.same(c.history.writes, [
    { id: 1, snapshot: undefined, truncateFrom: undefined, entries: [entryOf(2, 1), entryOf(3, 2)] },
  ]);
});

test('a replica whose log is ahead of its vote starts in the term of its last entry', async (t) => {
  const cluster = new Cluster({ term: 1, logs: [[1, 3]] });
  const [a] = cluster.replicas;

  cluster.settle();

  t.strictSame(a.disk.vote, { term: 3, votedFor: undefined });
});

test('a replica learns of no commit in a term that a crash could make it forget', async (t) => {
  const cluster = new Cluster({ voters: 5, term: 1, logs: [[1], [1], [], [], []] });
  const [a, b, c, d, e] = cluster.replicas;

  // 1. E wins term 2 and is cut off. Its entry 1 is a rival to the one that A and B have.
  cluster.isolate(b);
  cluster.lose({ from: e, type: 'append' });
  cluster.elect(e);

  // 2. A wins term 3, and commits its entry 1 with C and D.
  cluster.heal();
  cluster.isolate(a, c, d);
  cluster.lose({ from: a, type: 'append' });
  cluster.elect(a);
  cluster.heal();
  cluster.isolate(a, c, d);
  cluster.tick(1, [a]);
  t.equal(a.raft.commitIndex, 2);

  // 3. A reaches B, which is slow to store term 3. B's host records its commit index, and crashes.
  cluster.heal();
  cluster.isolate(e);
  b.hold('votes');
  cluster.tick(1, [a]);
  b.storeCommit();
  cluster.restart(b);

  // 4. B is back in an earlier term, so it must still be free to let E replace entry 1.
  cluster.heal();
  cluster.isolate(b, e);
  cluster.tick(1, [e]);
  t.same(b.storedTerms, [2]);
});

test('the core asks its host for old entries, one bounded load at a time', async (t) => {
  const cluster = clusterAwaitingLoad({ maxAppendBytes: 2 * ENTRY_BYTES });
  const [a, , c] = cluster.replicas;

  cluster.tick(3);
  t.same(a.pending.loads, [{ kind: 'entries', peer: c.id, fromIndex: 2, lastIndex: 4, maxBytes: 20 }]);

  a.completeLoad();
  cluster.settle();
  t.same(c.values, ['x', 'y']);

  a.completeLoad();
  cluster.settle();
  t.same(c.values, ['x', 'y', 'z']);
});

test('a load that was asked for on an earlier connection is ignored', async (t) => {
  const cluster = clusterAwaitingLoad();
  const [a, , c] = cluster.replicas;

  cluster.disconnect(a, c);
  cluster.tick();
  a.completeLoad();
  t.same(cluster.take({ to: c }), []);

  a.completeLoad();
  cluster.settle();
  t.same(c.values, ['x', 'y', 'z']);
});

test('entries that are compacted while they load are replaced by a snapshot', async (t) => {
  const cluster = clusterAwaitingLoad();
  const [a, , c] = cluster.replicas;

  a.compact();
  a.release('loads');
  cluster.settle();

  t.same(
    a.history.loads.map((load) => load.kind),
    ['entries', 'snapshot'],
  );
  t.same(c.values, ['x', 'y', 'z']);
});

test('a group that crashes as a whole keeps what was committed, and loses what was unwritten', async (t) => {
  const cluster = ledCluster();
  const [a] = cluster.replicas;

  cluster.replicate(a, 'kept');
  cluster.replicas.forEach((replica) => replica.hold('writes'));
  cluster.replicate(a, 'lost');
  cluster.replicas.forEach((replica) => cluster.restart(replica));
  cluster.elect(a);

  t.same(
    cluster.replicas.map((replica) => replica.values),
    Array(3).fill(['kept']),
  );
});

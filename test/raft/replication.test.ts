// Finding where logs match, streaming entries, and deciding what is committed.
// The figures are those of "In Search of an Understandable Consensus Algorithm", by Ongaro and Ousterhout.

import { test } from 'tap';
import { Cluster, ledCluster } from './cluster.js';
import { ENTRY_BYTES } from './entry-list.js';

const FIGURE_7_LEADER = [1, 1, 1, 4, 4, 5, 5, 6, 6, 6];

/** Each follower's log, and the index at which it must be cut. */
const FIGURE_7_FOLLOWERS = {
  a: { terms: [1, 1, 1, 4, 4, 5, 5, 6, 6], cuts: [] },
  b: { terms: [1, 1, 1, 4], cuts: [] },
  c: { terms: [1, 1, 1, 4, 4, 5, 5, 6, 6, 6, 6], cuts: [11] },
  d: { terms: [1, 1, 1, 4, 4, 5, 5, 6, 6, 6, 7, 7], cuts: [11] },
  e: { terms: [1, 1, 1, 4, 4, 4, 4], cuts: [6] },
  f: { terms: [1, 1, 1, 2, 2, 2, 3, 3, 3, 3, 3], cuts: [4] },
};

function cutsOf(replica) {
  return replica.history.writes.flatMap((write) => write.truncateFrom ?? []);
}

function valuesSent(cluster, to) {
  return cluster
    .sent({ to, type: 'append' })
    .map(({ entries }) => entries.flatMap((entry) => entry.value ?? []))
    .filter((values) => values.length > 0);
}

/** Step (c) of figure 8: S1 leads term 4, and its entry of term 2 has just reached a majority. */
function figure8() {
  const logs = [[1, 2], [1, 2], [1], [1], [1, 3]];
  const cluster = new Cluster({ voters: 5, term: 3, logs, tuning: { maxAppendBytes: 1 } });
  const [s1, s2, s3] = cluster.replicas;

  cluster.isolate(s1, s2, s3);
  cluster.lose(({ message }) => message.entries?.[0]?.term === 4);
  cluster.elect(s1);

  return cluster;
}

test('a proposal is committed everywhere without waiting for a tick', async (t) => {
  const cluster = ledCluster();

  cluster.replicate(cluster.replicas[0], 'x', 'y');

  t.same(
    cluster.replicas.map((replica) => replica.values),
    Array(3).fill(['x', 'y']),
  );
});

test('only a leader takes proposals', async (t) => {
  const [, b] = ledCluster().replicas;

  t.same(b.propose('x'), ['not-leader']);
  t.equal(b.raft.lastIndex, 1);
});

test('a follower is probed with one empty append, and then streamed to', async (t) => {
  const cluster = new Cluster();
  const [a, b] = cluster.replicas;

  cluster.delay({ from: b, type: 'accepted' });
  cluster.elect(a);
  cluster.replicate(a, 'x');
  t.equal(a.raft.follower(b.id).mode, 'probe');
  t.same(
    cluster.sent({ to: b, type: 'append' }).map(({ entries }) => entries),
    [[]],
  );

  cluster.deliver(...cluster.take({ from: b }));
  cluster.settle();
  cluster.replicate(a, 'y');
  cluster.replicate(a, 'z');
  t.match(a.raft.follower(b.id), { mode: 'stream', matchIndex: 0 });
  t.same(valuesSent(cluster, b), [['x'], ['y'], ['z']], 'a stream does not wait for replies');
});

test('proposals that gather between two turns share appends, up to the size limit', async (t) => {
  const cluster = ledCluster({ tuning: { maxAppendBytes: 2 * ENTRY_BYTES } });
  const [a, b] = cluster.replicas;

  cluster.replicate(a, 1, 2, 3, 4, 5);

  t.same(valuesSent(cluster, b), [[1, 2], [3, 4], [5]]);
});

for (const [name, { terms, cuts }] of Object.entries(FIGURE_7_FOLLOWERS)) {
  test(`log (${name}) of figure 7 converges, and is cut only where it conflicts`, async (t) => {
    const cluster = new Cluster({ term: 7, logs: [FIGURE_7_LEADER, terms, FIGURE_7_LEADER] });
    const [a, b] = cluster.replicas;

    cluster.elect(a);

    t.same(b.storedTerms, [...FIGURE_7_LEADER, 8]);
    t.equal(b.raft.commitIndex, 11);
    t.same(cutsOf(b), cuts);
  });
}

test('a rejection skips a term at a time', async (t) => {
  const runsOf = (...terms) => terms.flatMap((term) => Array(20).fill(term));
  const cluster = new Cluster({ term: 7, logs: [runsOf(1, 3, 5, 7), runsOf(1, 2, 4, 6)] });
  const [a, b] = cluster.replicas;

  cluster.elect(a);

  t.same(
    cluster.sent({ from: b, type: 'rejected' }).map((reply) => reply.previousIndex),
    [80, 60, 40],
  );
  t.same(b.storedTerms, a.storedTerms);
});

test('a late, short append does not cut the log', async (t) => {
  const cluster = ledCluster();
  const [a, b, c] = cluster.replicas;

  cluster.isolate(c);
  cluster.lose({ from: b });
  cluster.replicate(a, 'x');

  const [short] = cluster.sent({ to: b, type: 'append' }).slice(-1);

  cluster.replicate(a, 'y', 'z');

  t.same(cluster.ask(a, b, short), [{ type: 'accepted', term: 1, index: 4 }]);
  t.same(b.disk.log.valuesUpTo(4), ['x', 'y', 'z']);
  t.same(cutsOf(b), []);
});

for (const tuning of [{ windowAppends: 2 }, { windowBytes: 2 * ENTRY_BYTES }]) {
  test(`a full window (${Object.keys(tuning)[0]}) pauses a follower until it acknowledges`, async (t) => {
    const cluster = ledCluster({ tuning: { ...tuning, maxAppendBytes: 1 } });
    const [a, b] = cluster.replicas;

    b.hold('writes');
    cluster.replicate(a, 1, 2, 3, 4, 5);
    t.same(valuesSent(cluster, b), [[1], [2]]);
    t.same(a.values, [1, 2, 3, 4, 5], 'the other follower goes on');

    b.completeWrites();
    cluster.settle();
    t.same(valuesSent(cluster, b), [[1], [2], [3]]);
  });
}

for (const lost of ['append', 'accepted']) {
  test(`a heartbeat reply unsticks a full window after each "${lost}" was lost`, async (t) => {
    const cluster = ledCluster({ voters: 2, tuning: { windowAppends: 2, maxAppendBytes: 1 } });
    const [a, b] = cluster.replicas;

    cluster.lose({ type: lost });
    cluster.replicate(a, 1, 2, 3);
    cluster.heal();
    cluster.settle();
    t.same(b.values, []);

    cluster.tick();
    t.same(b.values, [1, 2, 3]);
  });
}

test('a lost probe is repeated after a heartbeat reply', async (t) => {
  const cluster = new Cluster({ voters: 2 });
  const [a, b] = cluster.replicas;

  cluster.lose({ type: 'append' });
  cluster.elect(a);
  cluster.heal();
  cluster.tick();

  t.equal(b.raft.commitIndex, 1);
});

test('reordered replies move nothing back', async (t) => {
  const cluster = new Cluster({ voters: 2, term: 1, logs: [[1, 1, 1], [1]], tuning: { maxAppendBytes: 1 } });
  const [a, b] = cluster.replicas;

  cluster.elect(a);

  const replies = cluster.sent({ from: b }).filter(({ type }) => type === 'accepted' || type === 'rejected');
  const reactions = replies.toReversed().flatMap((reply) => cluster.ask(b, a, reply));

  t.same(new Set(replies.map(({ type }) => type)), new Set(['rejected', 'accepted']));
  t.same(reactions, []);
  t.match(a.raft.follower(b.id), { mode: 'stream', matchIndex: 4 });
});

test('figure 8 (d): an entry of an earlier term is not committed by counting, and can be replaced', async (t) => {
  const cluster = figure8();
  const [s1, s2, s3, , s5] = cluster.replicas;

  t.same(
    [s1.raft.durableIndex, s1.raft.follower(s2.id).matchIndex, s1.raft.follower(s3.id).matchIndex],
    [3, 2, 2],
  );
  t.equal(s1.raft.commitIndex, 0);

  cluster.crash(s1);
  cluster.heal();
  cluster.stand(s5);
  cluster.settle();
  cluster.elect(s5);
  t.same(s3.storedTerms, [1, 3, 5]);
});

test('figure 8 (e): an entry of the current term commits all before it, for good', async (t) => {
  const cluster = figure8();
  const [s1, s2, s3, , s5] = cluster.replicas;

  cluster.heal();
  cluster.isolate(s1, s2, s3);
  cluster.tick(1, [s1]);
  t.equal(s1.raft.commitIndex, 3);

  cluster.crash(s1);
  cluster.heal();
  cluster.stand(s5);
  cluster.settle();
  t.throws(() => cluster.elect(s5), { message: 'Replica 5 lost the election of term 5' });
});

test("a heartbeat never advertises a commit beyond that follower's match", async (t) => {
  const cluster = new Cluster({ term: 2, logs: [[2], [2], [1, 1]] });
  const [a, b, c] = cluster.replicas;
  const advertisedTo = (to) => cluster.sent({ to, type: 'heartbeat' }).map((beat) => beat.commitIndex);

  cluster.lose({ to: c, type: 'append' });
  cluster.elect(a);
  cluster.tick();

  t.same([advertisedTo(b), advertisedTo(c)], [[2], [0]]);
  t.equal(c.raft.commitIndex, 0);
});

test('an append commits nothing beyond its own last entry', async (t) => {
  const cluster = new Cluster({
    term: 2,
    logs: [
      [1, 2],
      [1, 2],
      [1, 1, 1],
    ],
  });
  const [a, , c] = cluster.replicas;

  cluster.isolate(c);
  cluster.elect(a);
  cluster.ask(a, c, {
    type: 'append',
    term: 3,
    previousIndex: 1,
    previousTerm: 1,
    commitIndex: 3,
    entries: [],
  });

  t.equal(c.raft.commitIndex, 1);
});

test('a new leader names the entry that must be applied before it decides anything', async (t) => {
  const cluster = ledCluster();
  const [a, b, c] = cluster.replicas;

  // The old leader commits an entry, and dies before it can say so.
  cluster.lose({ type: 'commit' });
  cluster.replicate(a, 'x');
  c.hold('writes');
  cluster.crash(a);
  cluster.settle();
  t.equal(b.raft.termStartIndex, 3);
  t.equal(c.raft.termStartIndex, undefined);
  t.same(b.values, []);

  c.release('writes');
  cluster.settle();
  t.equal(b.raft.commitIndex, 3);
  t.same(b.values, ['x']);
});

test('uncommitted bytes are capped', async (t) => {
  const cluster = ledCluster({ voters: 2, tuning: { maxHeldBytes: 2 * ENTRY_BYTES } });
  const [a, b] = cluster.replicas;

  b.hold('writes');
  t.strictSame(a.propose(1, 2, 3), [undefined, undefined, 'log-full']);

  cluster.settle();
  t.equal(a.raft.refusal, 'log-full');

  b.release('writes');
  cluster.settle();
  t.equal(a.raft.heldBytes, 0);

  cluster.replicate(a, 4);
  t.same(a.values, [1, 2, 4]);
});

// Terms, votes, pre-votes and timeouts.

import { test } from 'tap';
import { Cluster, ELECTION_TICKS, ledCluster } from './cluster.js';

const WAYS_INTO_ROLE = {
  leaderless: () => {},
  follower: (cluster, a, b) => cluster.elect(b),
  leader: (cluster, a) => cluster.elect(a),
  'pre-candidate': (cluster, a) => a.raft.campaign(),
  candidate: (cluster, a) => cluster.stand(a),
};

function voteRequest(term, lastIndex = 0, lastTerm = 0) {
  return { type: 'vote', term, lastIndex, lastTerm };
}

function heartbeat(term) {
  return { type: 'heartbeat', term, commitIndex: 0, round: 0 };
}

test('the first replica to time out is elected, and heartbeats keep it in office', async (t) => {
  const cluster = new Cluster();

  cluster.tick(10 * ELECTION_TICKS);

  t.same(
    cluster.replicas.map(({ raft }) => [raft.roleName, raft.leader, raft.term, raft.commitIndex]),
    [
      ['leader', 1, 1, 1],
      ['follower', 1, 1, 1],
      ['follower', 1, 1, 1],
    ],
  );
});

for (const [role, enterRole] of Object.entries(WAYS_INTO_ROLE)) {
  test(`a ${role} replica follows a higher term`, async (t) => {
    const cluster = new Cluster();
    const [a, b, c] = cluster.replicas;

    enterRole(cluster, a, b);
    cluster.isolate(a);
    t.equal(a.role, role);

    cluster.ask(c, a, heartbeat(7));
    t.equal(a.role, 'follower');
    t.equal(a.raft.leader, c.id);
    t.strictSame(a.disk.vote, { term: 7, votedFor: undefined });
  });
}

test('a request from a stale term changes nothing, but gets a reply', async (t) => {
  const cluster = ledCluster({ term: 4 });
  const [a, b, c] = cluster.replicas;
  const before = [b.history.votes.length, b.history.writes.length];

  const requests = [
    voteRequest(4, 9, 4),
    { ...voteRequest(4, 9, 4), type: 'pre-vote' },
    heartbeat(4),
    { type: 'append', term: 4, previousIndex: 0, previousTerm: 0, commitIndex: 0, entries: [] },
    { type: 'snapshot', term: 4, snapshot: { ...b.log.snapshot, index: 9, term: 4 } },
  ];

  t.same(
    requests.map((request) => cluster.ask(c, b, request)),
    requests.map(() => [{ type: 'stale-term', term: 5 }]),
  );

  t.same([b.history.votes.length, b.history.writes.length], before);
  t.equal(b.raft.leader, a.id);
});

test('a deposed leader learns of the new term from the reply to its heartbeat', async (t) => {
  const cluster = ledCluster();
  const [a, b] = cluster.replicas;

  cluster.isolate(a);
  cluster.elect(b);
  cluster.heal();
  cluster.tick(1, [a]);

  t.equal(a.role, 'leaderless');
  t.equal(a.raft.term, 2);
});

test('a replica gives one vote a term, also across a restart', async (t) => {
  const cluster = new Cluster();
  const [a, b, c] = cluster.replicas;
  const grants = (candidate, term) => cluster.ask(candidate, c, voteRequest(term))[0].granted;

  t.equal(grants(a, 1), true);
  t.equal(grants(b, 1), false);

  cluster.restart(c);
  t.equal(grants(b, 1), false);
  t.equal(grants(a, 1), true, 'the same candidate may ask again');
  t.equal(grants(b, 2), true);
});

for (const type of ['vote', 'pre-vote']) {
  test(`a ${type} goes only to a log that is at least as recent`, async (t) => {
    const grants = (lastIndex, lastTerm) => {
      const cluster = new Cluster({ term: 3, logs: [[], [1, 2, 2]] });
      const [a, b] = cluster.replicas;

      return cluster.ask(a, b, { type, term: 4, lastIndex, lastTerm })[0].granted;
    };

    t.equal(grants(9, 1), false, 'longer, but ends in an earlier term');
    t.equal(grants(2, 2), false, 'shorter');
    t.equal(grants(3, 2), true, 'the same');
    t.equal(grants(4, 2), true, 'longer');
    t.equal(grants(1, 3), true, 'shorter, but ends in a later term');
  });
}

test('each timeout is drawn anew from the injected source', async (t) => {
  let draw = 3;
  const bounds = new Set();

  const below = (bound) => {
    bounds.add(bound);

    return draw;
  };

  // Its timeouts show as new terms, because it wins each pre-vote but its vote is never stored.
  const [a] = new Cluster({ voters: 1, random: { below } }).replicas;

  const ticksToTimeout = (nextDraw) => {
    const { term } = a.raft;
    let ticks = 0;

    draw = nextDraw;

    for (; a.raft.term === term && ticks < 100; ticks += 1) {
      a.raft.tick();
    }

    return ticks;
  };

  t.same([9, 0, 0].map(ticksToTimeout), [ELECTION_TICKS + 3, ELECTION_TICKS + 9, ELECTION_TICKS]);
  t.same([...bounds], [ELECTION_TICKS]);
});

test('a lone voter elects itself only after its vote is on disk', async (t) => {
  const cluster = new Cluster({ voters: 1 });
  const [a] = cluster.replicas;

  a.hold('votes');
  cluster.tick(ELECTION_TICKS);
  t.equal(a.role, 'candidate');

  a.completeVote();
  t.equal(a.role, 'leader');
});

test('a self-vote that completes after a term change is ignored', async (t) => {
  const cluster = new Cluster({ voters: 1 });
  const [a] = cluster.replicas;

  a.hold('votes');
  cluster.tick(2 * ELECTION_TICKS);
  t.same(
    a.pending.votes.map((vote) => vote.term),
    [1, 2],
  );

  a.completeVote();
  t.equal(a.role, 'candidate');

  a.completeVote();
  t.equal(a.role, 'leader');
});

test('a vote is neither asked for nor given until it is on disk', async (t) => {
  const cluster = new Cluster({ voters: 2 });
  const [a, b] = cluster.replicas;

  a.hold('votes');
  b.hold('votes');
  cluster.tick(ELECTION_TICKS);
  t.same(cluster.sent({ type: 'vote' }), []);

  a.completeVote();
  cluster.settle();
  t.equal(b.raft.term, 1);
  t.same(cluster.sent({ type: 'vote-reply' }), []);

  b.completeVote();
  cluster.settle();
  t.equal(a.role, 'leader');
});

test('a late pre-vote reply does not count as a vote', async (t) => {
  const cluster = new Cluster();
  const [a, b] = cluster.replicas;

  cluster.isolate(a);
  cluster.stand(a);
  cluster.ask(b, a, { type: 'pre-vote-reply', term: a.raft.term, granted: true });

  t.equal(a.role, 'candidate');
});

test('a candidate asks again on each tick, but only those that have not agreed', async (t) => {
  const cluster = new Cluster({ voters: 5 });
  const [a, b] = cluster.replicas;

  cluster.isolate(a, b);
  cluster.stand(a);
  cluster.settle();
  cluster.heal();
  cluster.tick(1, [a]);

  t.equal(a.role, 'leader');
  t.equal(cluster.sent({ to: b, type: 'vote' }).length, 1);
});

test("a pre-candidate that grants a rival's pre-vote gives up its own", async (t) => {
  const cluster = new Cluster();
  const [a, b, c] = cluster.replicas;

  c.raft.campaign();

  const requests = cluster.take({ from: c, to: b });

  a.raft.campaign();
  cluster.deliver(...cluster.take({ from: a, to: c }), ...requests);
  cluster.deliver(...cluster.take({ from: b, to: c }));

  t.match(cluster.sent({ from: b, to: c }), [{ type: 'pre-vote-reply', granted: true }]);
  t.equal(c.role, 'leaderless');
});

test('a pre-vote changes no stored state, on either side', async (t) => {
  const cluster = new Cluster({ voters: 5, term: 3 });
  const [a, b, c] = cluster.replicas;

  cluster.isolate(a, b);
  cluster.tick(5 * ELECTION_TICKS, [a]);
  t.match(cluster.sent({ from: b }).at(0), { type: 'pre-vote-reply', granted: true });

  cluster.ask(c, b, { type: 'pre-vote', term: 9, lastIndex: 0, lastTerm: 0 });
  t.same([a.raft.term, b.raft.term], [3, 3]);
  t.same([...a.history.votes, ...b.history.votes], []);
});

test('a pre-vote is refused while a leader is being heard', async (t) => {
  const cluster = ledCluster();
  const [a, b, c] = cluster.replicas;
  const grants = (voter) =>
    cluster.ask(c, voter, { type: 'pre-vote', term: 1, lastIndex: 1, lastTerm: 1 })[0].granted;

  t.equal(grants(a), false);

  cluster.tick(ELECTION_TICKS - 1, [b]);
  t.equal(grants(b), false);

  cluster.tick(1, [b]);
  t.equal(b.role, 'follower');
  t.equal(grants(b), true);
});

test('a replica that returns from a partition does not depose the leader', async (t) => {
  const cluster = ledCluster();
  const [a, , c] = cluster.replicas;

  cluster.isolate(c);
  cluster.tick(5 * ELECTION_TICKS);
  cluster.heal();
  cluster.tick(1, [c]);
  cluster.tick();

  t.equal(c.raft.leader, a.id);
  t.equal(a.raft.term, 1);
});

test('a leader that hears no majority steps down', async (t) => {
  const cluster = ledCluster();
  const [a, b, c] = cluster.replicas;

  cluster.lose({ from: c });
  cluster.tick(5 * ELECTION_TICKS);
  t.equal(a.role, 'leader', 'one follower of two is enough');

  cluster.lose({ from: b });
  cluster.tick(2 * ELECTION_TICKS - 1);
  t.equal(a.role, 'leader');

  cluster.tick();
  t.equal(a.role, 'leaderless');
});

test('a learner never campaigns', async (t) => {
  const cluster = ledCluster({ voters: 1, learners: 1 });
  const [a, b] = cluster.replicas;
  const start = cluster.history.length;

  cluster.deliver({ from: a, to: b, message: { type: 'take-over', term: 1 } });
  cluster.crash(a);
  cluster.tick(5 * ELECTION_TICKS);

  t.equal(b.role, 'leaderless');
  t.same(cluster.sent({ from: b }, start), []);
});

test('a replica that is unaware of its own promotion still votes', async (t) => {
  const cluster = ledCluster({ voters: 2, learners: 1 });
  const [a, b, c] = cluster.replicas;

  cluster.isolate(c);
  a.raft.changeMembership({ kind: 'promote', node: c.id });
  cluster.settle();
  t.same(c.raft.configuration.learners, [c.id]);

  cluster.crash(a);
  cluster.heal();
  cluster.settle();
  t.equal(b.role, 'leader');
  t.same(c.disk.vote, { term: 2, votedFor: b.id });
});

// What a closed connection means: a fast failover, and the end of all that was said over it.

import { test } from 'tap';
import { Cluster, ELECTION_TICKS, ledCluster } from './cluster.js';

/**
 * Kills the leader of three. Then each choice picks what happens next: a survivor notices, a packet arrives, or a
 * vote is stored. Returns the cluster, and the number of things that could happen after the last choice.
 */
function failOver(prepare, choices) {
  const cluster = ledCluster();
  const [a, ...survivors] = cluster.replicas;
  const unaware = new Set(survivors);

  prepare(cluster);
  cluster.heal();
  a.stop();

  const notice = (survivor) => {
    unaware.delete(survivor);
    cluster.disconnect(a, survivor);
  };

  const possibleEvents = () => [
    ...[...unaware].map((survivor) => () => notice(survivor)),
    ...cluster.inFlight.map((_, position) => () => cluster.deliver(...cluster.inFlight.splice(position, 1))),
    ...survivors.filter(({ pending }) => pending.votes.length > 0).map((each) => () => each.completeVote()),
  ];

  for (const choice of choices) {
    possibleEvents()[choice]();
    cluster.collect();
  }

  return { cluster, eventCount: cluster.leaders.length > 0 ? 0 : possibleEvents().length };
}

/** The cluster at the end of every possible order of events. */
function everyFailOver(prepare, choices = []) {
  const { cluster, eventCount } = failOver(prepare, choices);

  if (eventCount === 0) {
    return [cluster];
  }

  return Array.from({ length: eventCount }, (_, choice) =>
    everyFailOver(prepare, [...choices, choice]),
  ).flat();
}

function leaveBehind(id) {
  return (cluster) => {
    cluster.isolate(cluster.replicas[id - 1]);
    cluster.replicate(cluster.replicas[0], 'x');
  };
}

test('a closed connection to the leader starts the pre-vote at once', async (t) => {
  const cluster = ledCluster();
  const [a, b, c] = cluster.replicas;

  cluster.disconnect(b, c);
  t.equal(b.role, 'follower', 'one to another follower does not');

  cluster.disconnect(a, b);
  t.equal(b.role, 'pre-candidate');
  t.equal(cluster.take({ from: b, to: c, type: 'pre-vote' }).length, 1);
});

test('the survivors of a crashed leader elect another without a tick', async (t) => {
  const cluster = ledCluster();
  const [a, b] = cluster.replicas;

  cluster.crash(a);
  cluster.settle();

  t.equal(b.role, 'leader');
});

for (const { logs, prepare, winner } of [
  { logs: 'equal logs', prepare: () => {}, winner: 2 },
  { logs: 'the preferred one behind', prepare: leaveBehind(2), winner: 3 },
  { logs: 'the other one behind', prepare: leaveBehind(3), winner: 2 },
]) {
  test(`two survivors never split the vote, in any order of delivery, with ${logs}`, async (t) => {
    const clusters = everyFailOver(prepare);

    const outcomes = clusters.map((cluster) => {
      // A pre-vote that arrived before its receiver noticed the loss was refused. One tick repeats it.
      cluster.tick();

      const candidates = cluster.history.filter(({ message }) => message.type === 'vote' && message.term > 1);

      return JSON.stringify({
        candidates: [...new Set(candidates.map(({ from }) => from.id))],
        leaders: cluster.leaders.map(({ id, raft }) => ({ id, term: raft.term })),
      });
    });

    t.ok(clusters.length > 20, `${clusters.length} orders were tried`);
    t.same(
      [...new Set(outcomes)].map((outcome) => JSON.parse(outcome)),
      [{ candidates: [winner], leaders: [{ id: winner, term: 2 }] }],
    );
  });
}

test('a preferred survivor that cannot win soon gives way', async (t) => {
  const cluster = ledCluster();
  const [a, b, c] = cluster.replicas;

  cluster.lose({ from: b, type: 'pre-vote' });
  cluster.crash(a);
  cluster.tick(2);
  t.same(cluster.leaders, []);

  cluster.tick();
  t.equal(c.role, 'leader');
});

test('a leader steps down at once when a disconnect costs it the majority', async (t) => {
  const cluster = ledCluster();
  const [a, b, c] = cluster.replicas;

  cluster.crash(b);
  t.equal(a.role, 'leader');

  cluster.crash(c);
  t.equal(a.role, 'leaderless');
});

test('a connection that closes and opens again does not depose the leader', async (t) => {
  const cluster = ledCluster();
  const [a, b] = cluster.replicas;

  cluster.disconnect(a, b);
  cluster.replicate(a, 'x');
  cluster.tick();

  t.equal(a.raft.term, 1);
  t.same(b.values, ['x']);
});

test('an acknowledgement stops counting when its connection closes', async (t) => {
  const cluster = ledCluster();
  const [a, b, c] = cluster.replicas;

  a.hold('writes');
  c.hold('writes');
  cluster.replicate(a, 'x');
  t.equal(a.raft.follower(b.id).matchIndex, 2);

  cluster.disconnect(a, b);
  a.completeWrites();
  t.match(a.raft.follower(b.id), { mode: 'probe', matchIndex: 0 });
  t.equal(a.raft.commitIndex, 1);
});

test("messages that wait for the vote's fsync die with their connection", async (t) => {
  const cluster = new Cluster();
  const [a, b, c] = cluster.replicas;

  a.hold('votes');
  cluster.stand(a);
  cluster.settle();
  cluster.disconnect(a, b);
  a.completeVote();
  cluster.settle();

  t.same(cluster.sent({ to: b, type: 'vote' }), []);
  t.equal(cluster.sent({ to: c, type: 'vote' }).length, 1);
});

test("only so many messages wait for the vote's fsync, and the newest are kept", async (t) => {
  const cluster = new Cluster();
  const [a, b] = cluster.replicas;

  b.hold('votes');

  for (let round = 1; round <= 200; round += 1) {
    cluster.ask(a, b, { type: 'heartbeat', term: 1, commitIndex: 0, round });
  }

  b.completeVote();

  const replies = cluster.take({ from: b });

  t.equal(replies.length, 64);
  t.equal(replies.at(-1).message.round, 200);
});

test('a follower that timed out and then hears the same leader again still learns commits', async (t) => {
  const cluster = ledCluster();
  const [a, b, c] = cluster.replicas;

  a.hold('writes');
  c.hold('writes');
  cluster.replicate(a, 'x');
  cluster.tick(2 * ELECTION_TICKS, [b]);
  t.equal(b.role, 'pre-candidate');

  // The leader knows that this follower has the entry, so no append will tell it of the commit.
  cluster.isolate(b);
  a.completeWrites();
  cluster.settle();
  t.same(b.values, []);

  cluster.heal();
  cluster.tick(1, [a]);
  t.same(b.values, ['x']);
});

test('a follower that timed out during a write still acknowledges it to the same leader', async (t) => {
  const cluster = ledCluster({ voters: 2 });
  const [a, b] = cluster.replicas;

  b.hold('writes');
  cluster.replicate(a, 'x');
  cluster.tick(2 * ELECTION_TICKS, [b]);
  b.release('writes');
  cluster.tick(1, [a]);

  t.same([a.values, b.values], [['x'], ['x']]);
});

// One seeded run: a group under random faults, then a healed one that must make progress.
// The seed also picks the tuning and how common each fault is, since some faults hide others.

import { deepStrictEqual, ok } from 'node:assert';
import { membersOf } from '../../src/raft/configuration.js';
import { Cluster } from './cluster.js';

const ELECTION_TICKS = 6;
const MAX_HEALING_TICKS = 40 * ELECTION_TICKS;

/** A counter passed through an integer hash, so that neighbouring seeds give unrelated runs. */
function seededRandom(seed) {
  let counter = Math.imul(seed, 0x2c1b3c6d);

  return {
    below(bound) {
      counter = (counter + 0x9e3779b9) | 0;

      let mixed = Math.imul(counter ^ (counter >>> 16), 0x85ebca6b);

      mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);

      return ((mixed ^ (mixed >>> 16)) >>> 0) % bound;
    },
  };
}

export class RandomWalk {
  random;
  cluster;
  proposals = 0;
  lostWrites = 0;

  constructor(seed, voters) {
    this.random = seededRandom(seed);

    const tuning = {
      electionTicks: ELECTION_TICKS,
      restAfterTicks: 2,
      promptTicks: seed % 2,
      maxAppendBytes: this.pick([1, 30, 1000]),
      windowBytes: this.pick([20, 1000]),
      windowAppends: this.pick([1, 3, 16]),
      maxHeldBytes: this.pick([60, 1000]),
    };

    this.cluster = new Cluster({ voters, outsiders: this.pick([0, 1, 2, 2]), tuning, random: this.random });
  }

  /** Throws at the first breach. Returns how often each rare thing happened. */
  run(stepCount) {
    const actions = this.weightedActions();

    for (let step = 0; step < stepCount; step += 1) {
      const replica = this.pick(this.cluster.replicas);

      if (replica.isUp) {
        this.pick(actions)(replica);
      } else if (this.oneIn(15)) {
        replica.start();
      }

      // A host takes the effects only now and then, so several inputs can share one write.
      this.cluster.collect(this.cluster.running.filter(() => this.oneIn(2)));
    }

    const reached = this.countReached();

    this.requireProgress();

    return reached;
  }

  pick(items) {
    return items[this.random.below(items.length)];
  }

  oneIn(count) {
    return this.random.below(count) === 0;
  }

  weightedActions() {
    const { cluster } = this;
    const anyReplica = () => this.pick(cluster.replicas);
    const toggle = (replica, kind) => (this.oneIn(4) ? replica.hold(kind) : replica.release(kind));

    const weightsAndActions = [
      [[500], () => this.deliver()],
      [[80, 250], (replica) => this.work(replica)],
      [[40, 80], (replica) => replica.raft.tick()],
      [[20, 80], (replica) => replica.propose(++this.proposals)],
      [[10], (replica) => cluster.read(replica)],
      [[0, 5], (replica) => this.checkpoint(replica)],
      [[0, 5, 20], (replica) => this.compact(replica)],
      [[0, 10, 40], () => cluster.inFlight.splice(this.random.below(cluster.inFlight.length + 1), 1)],
      [[0, 20], () => this.duplicate()],
      [[0, 2, 5], (replica) => this.disconnect(replica, anyReplica())],
      [[0, 1, 4], (replica) => this.crash(replica)],
      [[0, 3, 8], (replica) => this.changeNetwork(replica, anyReplica())],
      [[0, 10], (replica) => toggle(replica, this.pick(['votes', 'writes', 'loads']))],
      [[0, 5], (replica) => replica.raft.campaign()],
      [[0, 3, 10], (replica) => this.depose(replica)],
      [[0, 2, 8], (replica) => replica.raft.transferLeadership(anyReplica().id)],
      [[0, 15, 80], (replica) => this.changeMembership(cluster.leaders[0] ?? replica, anyReplica())],
    ];

    return weightsAndActions.flatMap(([weights, action]) => Array(this.pick(weights)).fill(action));
  }

  /** Mostly one of the oldest packets, sometimes any. */
  deliver() {
    const { inFlight } = this.cluster;

    if (inFlight.length > 0) {
      const reach = this.oneIn(4) ? inFlight.length : Math.min(inFlight.length, 2);

      this.cluster.deliver(...inFlight.splice(this.random.below(reach), 1));
    }
  }

  duplicate() {
    const { inFlight } = this.cluster;

    if (inFlight.length > 0) {
      inFlight.push(this.pick(inFlight));
    }
  }

  work(replica) {
    const kinds = Object.keys(replica.pending);
    const kind = this.pick(
      kinds.filter((each) => replica.pending[each].length > 0 && !replica.held.has(each)),
    );

    if (kind === 'votes') {
      replica.completeVote();
    } else if (kind === 'writes') {
      replica.completeWrites(1 + this.random.below(replica.pending.writes.length));
    } else if (kind === 'loads') {
      replica.completeLoad(this.random.below(replica.pending.loads.length));
    }
  }

  /** A host acts on a commit only after it has taken the effects that came with it. */
  checkpoint(replica) {
    this.cluster.collect([replica]);
    replica.storeCommit();
  }

  compact(replica) {
    this.checkpoint(replica);
    replica.compact(replica.settledIndex - this.random.below(3));
  }

  disconnect(replica, peer) {
    if (replica !== peer) {
      this.cluster.disconnect(replica, peer);
    }
  }

  crash(replica) {
    const { votes, writes } = replica.pending;

    // Work may have reached the disk without the core having heard so.
    if (votes.length > 0 && this.oneIn(2)) {
      replica.disk.vote = this.pick(votes);
    }

    if (writes.length > 0) {
      replica.tearWrite(this.random.below(3));
      this.lostWrites += 1;
    }

    this.cluster.crash(replica);
  }

  changeNetwork(replica, peer) {
    const { cluster } = this;
    const leader = cluster.leaders[0] ?? replica;

    const faults = [
      () => cluster.isolate(replica),
      () => cluster.isolate(leader),
      () => cluster.isolate(leader, peer),
      () => cluster.lose({ from: replica, to: peer }),
    ];

    cluster.heal();

    if (!this.oneIn(3)) {
      this.pick(faults)();
    }
  }

  /** Safety does not rest on the pre-vote, and skipping it brings the rival leaders that try it hardest. */
  depose(replica) {
    if (replica.role !== 'leader') {
      this.cluster.stand(replica);
    }
  }

  /** Favours growth, or most groups would soon be down to one voter. */
  changeMembership({ raft }, { id }) {
    const growth = raft.configuration.learners.includes(id) ? 'promote' : 'add-learner';

    raft.changeMembership({ kind: this.oneIn(5) ? (this.oneIn(3) ? 'demote' : 'remove') : growth, node: id });
  }

  countReached() {
    const { replicas, safety } = this.cluster;
    const all = (kind) => replicas.flatMap((replica) => replica.history[kind]);
    const voterCounts = [safety.committed.snapshot, ...safety.committed.entries].flatMap(
      ({ configuration }) => configuration?.voters.length ?? [],
    );

    // A transfer worked if its target led the next term.
    const transfers = this.cluster.history.filter(
      ({ to, message }) => message.type === 'take-over' && safety.leaderOf(message.term + 1) === to.id,
    );

    return {
      commits: safety.committed.lastIndex,
      elections: safety.leaders.size,
      truncations: all('writes').filter((write) => write.truncateFrom !== undefined).length,
      snapshotInstalls: all('writes').filter((write) => write.snapshot !== undefined).length,
      entryLoads: all('loads').filter((load) => load.kind === 'entries').length,
      reads: all('reads').length,
      lostWrites: this.lostWrites,
      transfers: transfers.length,
      promotions: voterCounts.filter((count, position) => count > voterCounts[position - 1]).length,
      removals: voterCounts.filter((count, position) => count < voterCounts[position - 1]).length,
    };
  }

  /** With the faults gone, every member must learn of a new commit and get a read confirmed. */
  requireProgress() {
    const { cluster } = this;

    cluster.heal();

    for (const replica of cluster.replicas) {
      replica.held.clear();

      if (!replica.isUp) {
        replica.start();
      }
    }

    for (let ticks = 0; !this.servesEveryMember(); ticks += 1) {
      ok(ticks < MAX_HEALING_TICKS, 'a healed group makes progress');
      cluster.tick();
    }
  }

  servesEveryMember() {
    const { cluster } = this;
    const [leader] = cluster.leaders;
    const value = ++this.proposals;

    if (leader === undefined) {
      return false;
    }

    cluster.replicate(leader, value);

    const members = membersOf(leader.raft.configuration).map((id) => cluster.replicas[id - 1]);
    const reads = members.map((member) => cluster.read(member));

    cluster.settle();

    const isServed = (member, position) =>
      member.values.includes(value) && member.history.reads.some(({ id }) => id === reads[position]);

    if (!members.every(isServed)) {
      return false;
    }

    for (const { disk } of members) {
      deepStrictEqual(disk.log.valuesUpTo(Infinity), cluster.safety.committed.valuesUpTo(Infinity));
    }

    return true;
  }
}

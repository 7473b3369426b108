// A Raft group for tests: replicas, and a network in which nothing moves until it is told to.
// Every effect passes through the safety checks, so each scenario is also a test of those.
//
// A pattern picks packets: `{ from, to, type }` with any part left out, or a function of the packet.

import { EntryList } from './entry-list.js';
import { Replica } from './replica.js';
import { Safety } from './safety.js';

export const ELECTION_TICKS = 10;
export const REST_AFTER_TICKS = 20;

const MAX_SETTLE_STEPS = 10_000;

const DEFAULT_TUNING = {
  electionTicks: ELECTION_TICKS,
  restAfterTicks: REST_AFTER_TICKS,
  promptTicks: 0,
  maxAppendBytes: 100,
  windowBytes: 1000,
  windowAppends: 8,
  maxHeldBytes: 10_000,
};

function matches(pattern, packet) {
  if (typeof pattern === 'function') {
    return pattern(packet);
  }

  const { from = packet.from, to = packet.to, type = packet.message.type } = pattern;

  return from === packet.from && to === packet.to && type === packet.message.type;
}

/** A group whose first replica leads term 1, with that term's first entry committed everywhere. */
export function ledCluster(options = {}) {
  const cluster = new Cluster(options);

  cluster.elect(cluster.replicas[0]);

  return cluster;
}

export class Cluster {
  /** Their ids count from 1: first the voters, then the learners, then the outsiders. */
  replicas = [];
  safety;

  /** Packets on their way, oldest first. */
  inFlight = [];

  /** Every packet that a core has let go of, whatever became of it. */
  history = [];
  losses = [];
  delays = [];

  /** `logs` gives each replica's entries by their terms. Without `random`, lower ids time out first. */
  constructor({ voters = 3, learners = 0, outsiders = 0, logs = [], term = 0, tuning = {}, random } = {}) {
    const ids = Array.from({ length: voters + learners + outsiders }, (_, position) => position + 1);
    const configuration = { voters: ids.slice(0, voters), learners: ids.slice(voters, voters + learners) };

    for (const id of ids) {
      const options = {
        id,
        tuning: { ...DEFAULT_TUNING, ...tuning },
        random: random ?? { below: (bound) => (2 * (id - 1)) % bound },
      };

      const log = EntryList.of(configuration, logs[id - 1]);

      this.replicas.push(new Replica(options, { term, votedFor: undefined }, log));
    }

    this.safety = new Safety(this.replicas);
  }

  get running() {
    return this.replicas.filter((replica) => replica.isUp);
  }

  get leaders() {
    return this.replicas.filter((replica) => replica.role === 'leader');
  }

  /** Takes the effects of these replicas, and puts their messages in flight. */
  collect(replicas = this.running) {
    for (const replica of replicas) {
      const effects = replica.takeEffects();

      this.safety.check(replica, effects);

      for (const { to, message } of effects.messages) {
        const packet = { from: replica, to: this.replicas[to - 1], message };

        this.history.push(packet);

        if (packet.to.isUp && !this.losses.some((pattern) => matches(pattern, packet))) {
          this.inFlight.push(packet);
        }
      }
    }
  }

  /** Runs disks and network, in order and without ticks, until only held work and delayed packets are left. */
  settle() {
    for (let step = 0; step < MAX_SETTLE_STEPS; step += 1) {
      this.collect();

      if (this.running.some((replica) => replica.work())) {
        continue;
      }

      const next = this.inFlight.findIndex((packet) => !this.delays.some((delay) => matches(delay, packet)));

      if (next === -1) {
        return;
      }

      this.deliver(...this.inFlight.splice(next, 1));
    }

    throw new Error('The group never comes to rest');
  }

  /** Settles before and after each tick. */
  tick(count = 1, replicas = this.running) {
    this.settle();

    for (let done = 0; done < count; done += 1) {
      for (const replica of replicas) {
        replica.raft.tick();
      }

      this.settle();
    }
  }

  /** Makes a replica a candidate as if it had won its pre-vote, and nobody else had begun one. */
  stand(replica) {
    const { raft } = replica;
    const { term } = raft;

    raft.campaign();
    this.take({ type: 'pre-vote' });

    for (const voter of raft.configuration.voters) {
      raft.receive(voter, { type: 'pre-vote-reply', term, granted: true });
    }
  }

  elect(replica) {
    this.stand(replica);
    this.settle();

    if (replica.role !== 'leader') {
      throw new Error(`Replica ${replica.id} lost the election of term ${replica.raft.term}`);
    }
  }

  /** Proposes, and settles. */
  replicate(leader, ...values) {
    leader.propose(...values);
    this.settle();
  }

  /** Requests a read, and returns its id. */
  read(replica) {
    const id = this.safety.beginRead();

    replica.raft.requestRead(id);

    return id;
  }

  deliver(...packets) {
    for (const { from, to, message } of packets) {
      to.raft.receive(from.id, message);
    }
  }

  /** Hands a replica one message, settles, and returns the messages that it sent back meanwhile. */
  ask(from, to, message) {
    const start = this.history.length;

    this.deliver({ from, to, message });
    this.settle();

    return this.sent({ from: to, to: from }, start);
  }

  /** Removes packets from the network and returns them, to be dropped or delivered in any order. */
  take(pattern = {}) {
    this.collect();

    const taken = this.inFlight.filter((packet) => matches(pattern, packet));

    this.inFlight = this.inFlight.filter((packet) => !taken.includes(packet));

    return taken;
  }

  /** The messages of the history, from a position in it. */
  sent(pattern, start = 0) {
    return this.history
      .slice(start)
      .filter((packet) => matches(pattern, packet))
      .map((packet) => packet.message);
  }

  /** From now on such packets vanish, and nobody is told. */
  lose(pattern) {
    this.losses.push(pattern);
  }

  /** From now on such packets stay in flight. */
  delay(pattern) {
    this.delays.push(pattern);
  }

  /** Loses all packets between these replicas and the rest. */
  isolate(...replicas) {
    this.lose(({ from, to }) => replicas.includes(from) !== replicas.includes(to));
  }

  heal() {
    this.losses = [];
    this.delays = [];
  }

  /** Closes a connection: its packets die and both ends are told. The next packet opens a new one. */
  disconnect(left, right) {
    const ends = [left, right];

    this.inFlight = this.inFlight.filter(({ from, to }) => !ends.includes(from) || !ends.includes(to));
    left.raft?.peerDisconnected(right.id);
    right.raft?.peerDisconnected(left.id);
  }

  /** Its pending votes and writes are lost, and its connections close. */
  crash(replica) {
    replica.stop();

    for (const peer of this.running) {
      this.disconnect(replica, peer);
    }
  }

  restart(replica) {
    if (replica.isUp) {
      this.crash(replica);
    }

    replica.start();
  }
}

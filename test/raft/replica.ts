// One Raft core with the smallest possible host: a disk in memory, whose work waits until a test completes it.

import { Raft } from '../../src/raft/raft.js';
import { entryOf, kit } from './entry-list.js';

export class Replica {
  /** Nothing while the replica is down. */
  raft;

  /** All that survives a crash. */
  disk;

  /** The log as it will be once the pending writes are made. */
  log;

  pending;

  /** The kinds of pending work that `work` leaves alone: 'votes', 'writes' or 'loads'. */
  held = new Set();

  /** Everything that the core has asked for, oldest first. */
  history = { votes: [], writes: [], loads: [], reads: [] };

  id;
  options;

  constructor(options, vote, log) {
    this.id = options.id;
    this.options = options;
    this.disk = { vote, log, commitIndex: 0 };
    this.start();
  }

  get isUp() {
    return this.raft !== undefined;
  }

  get role() {
    return this.raft?.roleName;
  }

  /** The proposed values that this replica knows to be committed. */
  get values() {
    return this.log.valuesUpTo(this.raft.commitIndex);
  }

  /** The term of each entry on its disk. */
  get storedTerms() {
    return this.disk.log.entries.map((entry) => entry.term);
  }

  /** How far a host may record the commit, or compact. */
  get settledIndex() {
    return Math.min(this.raft.commitIndex, this.raft.durableIndex);
  }

  start() {
    const { vote, log, commitIndex } = this.disk;

    this.log = log.copy();
    this.pending = { votes: [], writes: [], loads: [] };
    this.raft = new Raft({ ...this.options, kit, vote, log: log.describe(commitIndex) });
  }

  stop() {
    this.raft = undefined;
    this.held.clear();
  }

  /** Returns the answer to each proposal: nothing, or why it was refused. */
  propose(...values) {
    const { raft } = this;

    return values.map((value) => raft.propose(entryOf(raft.lastIndex + 1, raft.term, { value })));
  }

  hold(kind) {
    this.held.add(kind);
  }

  release(kind) {
    this.held.delete(kind);
  }

  /** Queues the disk's share of the core's effects, and returns them all. */
  takeEffects() {
    const effects = this.raft.takeEffects();
    const { vote, write, loads, reads } = effects;

    for (const list of [this.pending, this.history]) {
      list.votes.push(...(vote ? [vote] : []));
      list.writes.push(...(write ? [write] : []));
      list.loads.push(...loads);
    }

    if (write !== undefined) {
      this.log.apply(write);
    }

    this.history.reads.push(...reads);

    return effects;
  }

  /** Completes the oldest pending work that is not held. Returns whether there was any. */
  work() {
    const isReady = (kind) => this.pending[kind].length > 0 && !this.held.has(kind);

    if (isReady('votes')) {
      this.completeVote();
    } else if (isReady('writes')) {
      this.completeWrites();
    } else if (isReady('loads')) {
      this.completeLoad();
    } else {
      return false;
    }

    return true;
  }

  completeVote() {
    this.disk.vote = this.pending.votes.shift();
    this.raft.voteStored(this.disk.vote);
  }

  /** Makes the oldest writes, and reports only the last of them. */
  completeWrites(count = 1) {
    const writes = this.pending.writes.splice(0, count);

    for (const write of writes) {
      this.disk.log.apply(write);
    }

    this.raft.written(writes.at(-1).id);
  }

  /** Makes the first steps of the oldest write, as a crash in the middle of it would leave them. */
  tearWrite(stepCount) {
    const { snapshot, truncateFrom, entries } = this.pending.writes[0];
    const steps = [
      ...(snapshot === undefined ? [] : [{ snapshot }]),
      ...(truncateFrom === undefined ? [] : [{ truncateFrom }]),
      ...entries.map((entry) => ({ entries: [entry] })),
    ];

    for (const step of steps.slice(0, stepCount)) {
      this.disk.log.apply({ entries: [], ...step });
    }
  }

  completeLoad(position = 0) {
    const [load] = this.pending.loads.splice(position, 1);
    const { log } = this.disk;

    if (load.kind === 'snapshot') {
      this.raft.snapshotLoaded(load, log.snapshot);

      return;
    }

    const entries = [];
    let bytes = 0;

    for (let index = load.fromIndex; index <= load.lastIndex && log.at(index); index += 1) {
      if (bytes < load.maxBytes) {
        entries.push(log.at(index));
        bytes += log.at(index).weight;
      }
    }

    this.raft.entriesLoaded(load, entries);
  }

  storeCommit() {
    this.disk.commitIndex = Math.max(this.disk.commitIndex, this.settledIndex);
  }

  compact(index = this.settledIndex) {
    if (index > this.log.baseIndex) {
      this.raft.compactTo(index);
      this.log.compactTo(index);
      this.disk.log.compactTo(index);
    }
  }
}

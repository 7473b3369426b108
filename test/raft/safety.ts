// Raft's safety properties, checked against every effect of every replica. The first breach throws.

import { deepStrictEqual, ok } from 'node:assert';
import { isMajority } from '../../src/raft/configuration.js';

export class Safety {
  replicas;

  /** Every entry that any replica has called committed. */
  committed;

  /** For each committed index, the term in which that became known. */
  commitTerms = new Map();
  leaders = new Map();

  /** For each read, the highest commit index from before its request. */
  readFloors = new Map();

  /** What each core showed when it was last looked at. */
  seen = new WeakMap();

  constructor(replicas) {
    this.replicas = replicas;
    this.committed = replicas[0].log.copy();
    this.committed.entries = [];
  }

  leaderOf(term) {
    return this.leaders.get(term);
  }

  /** Returns the id for a read that is about to be requested. */
  beginRead() {
    const id = this.readFloors.size + 1;
    const commitIndexes = this.replicas.map(({ raft }) => raft?.commitIndex ?? 0);

    this.readFloors.set(id, Math.max(this.committed.lastIndex, ...commitIndexes));

    return id;
  }

  check(replica, { write, messages, reads }) {
    const { raft } = replica;
    const before = this.seen.get(raft) ?? { commitIndex: 0, configuration: raft.configuration };

    ok(raft.lastIndex === replica.log.lastIndex, 'the writes add up to the log that the core describes');
    ok(raft.commitIndex >= before.commitIndex, 'a commit index never goes back');
    ok((write?.truncateFrom ?? Infinity) > before.commitIndex, 'a committed entry is never cut');

    this.checkCommits(replica, before);
    this.checkLeader(replica);

    if (write !== undefined) {
      ok(raft.configuration === replica.log.configuration, 'the latest configuration in the log counts');
    }

    if (write?.snapshot !== undefined) {
      deepStrictEqual(write.snapshot, this.committed.snapshotAt(write.snapshot.index));
    }

    for (const envelope of messages) {
      this.checkMessage(replica, envelope);
    }

    for (const { id, index } of reads) {
      ok(index >= this.readFloors.get(id), 'a read index covers every commit from before the request');
    }

    this.seen.set(raft, { commitIndex: raft.commitIndex, configuration: raft.configuration });
  }

  checkCommits({ raft, log }, before) {
    for (let index = Math.max(before.commitIndex, log.baseIndex) + 1; index <= raft.commitIndex; index += 1) {
      const entry = log.at(index);

      if (index > this.committed.lastIndex) {
        const isStored = (voter) => this.replicas[voter - 1].disk.log.covers(entry);

        // The core may have changed its configuration just before or just after this commit.
        ok(
          isMajority(before.configuration, isStored) || isMajority(raft.configuration, isStored),
          'a committed entry is on the disks of a majority',
        );

        this.committed.apply({ entries: [entry] });
        this.commitTerms.set(index, raft.term);
      }

      const { term, value } = this.committed.at(index);

      ok(entry.term === term && entry.value === value, 'committed entries are the same everywhere');
    }
  }

  checkLeader({ id, raft, log }) {
    if (raft.roleName !== 'leader' || this.leaderOf(raft.term) === id) {
      return;
    }

    ok(!this.leaders.has(raft.term), 'a term has one leader');
    this.leaders.set(raft.term, id);

    ok(
      this.committed.entries.every(
        (entry) => this.commitTerms.get(entry.index) >= raft.term || log.covers(entry),
      ),
      'a leader has all that was committed in earlier terms',
    );
  }

  checkMessage({ id, disk }, { to, message }) {
    const { term, votedFor } = disk.vote;

    if (message.type !== 'pre-vote-reply') {
      ok(message.term <= term, 'a term is stored before it is spoken in');
    }

    if (message.type === 'vote' || (message.type === 'vote-reply' && message.granted)) {
      const choice = message.type === 'vote' ? id : to;

      ok(message.term < term || votedFor === choice, 'a vote is stored before it is sent');
    }
  }
}

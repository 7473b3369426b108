// The follower's role: taking one leader's log, in one term, over one connection.

import { assert, present } from '../base/assert.js';
import type { NodeId } from '../base/ids.js';
import type { Context } from './context.js';
import type { Entry, Snapshot } from './entry.js';
import type { Append, FromLeader, TakeOver } from './message.js';

export class Follower<E extends Entry> {
  readonly kind = 'follower';

  /** Whether the leader last said that it rests. */
  leaderRests = false;

  /** This log is known to be the same as the leader's up to here. */
  private matchedIndex = 0;
  private acknowledgedIndex = 0;
  private owesReply = false;

  /** The leader's last index as of its first append. A suspect is cleared once its disk holds that much. */
  private clearingIndex: number | undefined;

  constructor(
    private readonly context: Context<E>,
    private readonly term: number,
    readonly leader: NodeId,
  ) {}

  /** Only an append can carry a commit index beyond what this replica has acknowledged. */
  receive(message: Exclude<FromLeader<E>, TakeOver>): void {
    if (message.type === 'heartbeat' || this.context.tuning.promptTicks === 0) {
      this.leaderRests = message.type === 'heartbeat' && message.isResting;
    }

    switch (message.type) {
      case 'append':
        this.append(message);
        break;
      case 'snapshot':
        this.install(message.snapshot);
        break;
      case 'heartbeat':
        this.context.log.commitTo(message.commitIndex);
        this.context.send(this.leader, {
          type: 'heartbeat-reply',
          term: this.term,
          round: message.round,
          isSuspect: this.context.hardState.isSuspect,
        });
        break;
      case 'commit':
        this.context.log.commitTo(message.commitIndex);
        break;
      case 'read-reply':
        this.context.confirmRead({ id: message.id, index: message.index });
        break;
    }
  }

  /** Acknowledges what has reached the disk since the last call. */
  flush(): void {
    const index = Math.min(this.matchedIndex, this.context.log.durableIndex);

    if (index >= (this.clearingIndex ?? Infinity)) {
      this.context.hardState.clearSuspect();
    }

    if (index > this.acknowledgedIndex || this.owesReply) {
      this.acknowledgedIndex = index;
      this.owesReply = false;
      this.context.send(this.leader, { type: 'accepted', term: this.term, index });
    }
  }

  private append({ previousIndex, previousTerm, entries, commitIndex, lastIndex }: Append<E>): void {
    const { log } = this.context;

    this.clearingIndex ??= lastIndex;

    // Committed entries are the same in every log, also those that are compacted and cannot be compared.
    if (previousIndex > log.commitIndex && log.termAt(previousIndex) !== previousTerm) {
      const hintIndex = log.lastIndexWithin(previousIndex, previousTerm);
      const hintTerm = present(log.termAt(hintIndex), 'the logs match at the commit index');

      this.context.send(this.leader, {
        type: 'rejected',
        term: this.term,
        previousIndex,
        hintIndex,
        hintTerm,
      });

      return;
    }

    for (const entry of entries) {
      if (entry.index < log.baseIndex || log.termAt(entry.index) === entry.term) {
        continue;
      }

      // Only a real conflict cuts the log. A late, short append must not undo a longer one.
      if (entry.index <= log.lastIndex) {
        assert(entry.index > this.matchedIndex, 'a leader never changes its own log');
        log.truncateFrom(entry.index);
      }

      log.append(entry);
    }

    this.matchUpTo(previousIndex + entries.length);
    log.commitTo(Math.min(commitIndex, this.matchedIndex));
  }

  private install(snapshot: Snapshot): void {
    const { log } = this.context;

    if (snapshot.index > log.commitIndex && log.termAt(snapshot.index) !== snapshot.term) {
      log.install(snapshot);
    }

    this.matchUpTo(snapshot.index);
    log.commitTo(snapshot.index);
  }

  private matchUpTo(index: number): void {
    const { log } = this.context;

    assert(index <= log.lastIndex, 'a follower matches only entries that it has');
    this.matchedIndex = Math.max(this.matchedIndex, index);

    // If the disk is behind, the write's completion will prompt the reply.
    this.owesReply ||= index <= log.durableIndex;
  }
}

// Writes what running groups must not forget to the node's vote table.

import type { GroupId } from '../base/ids.js';
import type { LogEnd } from '../base/log-end.js';
import type { Disk } from '../env/disk.js';
import type { Vote } from '../raft/effects.js';
import { unmarkFloor } from '../storage/floor-mark.js';
import { discardSetAside, keepSetAside } from '../storage/set-aside.js';
import type { VoteStore } from '../storage/vote-store.js';
import type { DiskGroup } from './disk-effects.js';

export class VoteKeeper {
  constructor(
    private readonly disk: Disk,
    private readonly votes: VoteStore,
  ) {}

  async storeVote({ id, path, logger }: DiskGroup, { term, votedFor, floor }: Vote): Promise<void> {
    const hadFloor = (this.votes.get(id).floor?.lastIndex ?? 0) > 0;

    this.votes.update(id, { term, votedFor, floor });
    await this.votes.flush();

    if (hadFloor && !floor?.lastIndex) {
      await unmarkFloor(this.disk, path);
    }

    // Only a fence takes a floor's index away without clearing it.
    if (hadFloor && floor?.lastIndex === 0) {
      await keepSetAside(this.disk, path);
    } else if (hadFloor && floor === undefined) {
      discardSetAside(this.disk, path).then(
        (wasDamaged) => wasDamaged && logger.info({}, 'A damaged replica is whole again'),
        (error: unknown) => logger.warn({ err: error }, 'Damaged files cannot be removed'),
      );
    }
  }

  noteSkippedFlush(group: GroupId): Promise<void> {
    this.votes.update(group, { skipsFlush: true });

    return this.votes.flush();
  }

  storeCommitHint(group: GroupId, commitHint: LogEnd): Promise<void> {
    this.noteCommitHint(group, commitHint);

    return this.votes.flush();
  }

  noteCommitHint(group: GroupId, commitHint: LogEnd): void {
    if (commitHint.lastIndex > this.votes.get(group).commitHint.lastIndex) {
      this.votes.update(group, { commitHint });
    }
  }
}

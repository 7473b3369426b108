// Opens a replica's log whatever has happened to it. If anything may be missing, the replica is durably a suspect
// before a byte is cut, and so before it says a word to a peer.

import { messageOf } from '../base/error.js';
import { type GroupId, METADATA_GROUP } from '../base/ids.js';
import { EMPTY_LOG } from '../base/log-end.js';
import type { Logger } from '../env/logger.js';
import { damaged, isDamage } from '../storage/block.js';
import type { Checkpoint } from '../storage/checkpoint.js';
import { markedFloor, markFloor, unmarkFloor } from '../storage/floor-mark.js';
import type { FlushMarks } from '../storage/flush-marks.js';
import type { Journal } from '../storage/journal/journal.js';
import { type RecoveredLog, recoverLog } from '../storage/recovery.js';
import type { StorageResources } from '../storage/resources.js';
import { Salvager } from '../storage/salvage.js';
import { awaitsRefill } from '../storage/set-aside.js';
import type { VoteStore } from '../storage/vote-store.js';
import type { NodeStorage } from './node-storage.js';
import { extentOf } from './stored-forms.js';

export interface LogSpec {
  readonly id: GroupId;
  readonly path: string;
  readonly logger: Logger;
  readonly initial: Checkpoint;
  readonly checksAll: boolean | undefined;
  readonly hintsBeforeApplying: boolean;

  /** Whether another replica has just been heard leading, and so holds all that this one acknowledged. */
  readonly canRefill: boolean;

  /** Damage that was found while the replica ran. It may lie in a segment that recovery does not read. */
  readonly knownDamage: unknown;
}

/** A sector that cannot be read is given up only where it can be fetched again, as the error may yet pass. */
function isLoss({ canRefill }: LogSpec, error: unknown): boolean {
  const { code, syscall } = (error ?? {}) as NodeJS.ErrnoException;

  return isDamage(error) || (canRefill && code === 'EIO' && syscall === 'read');
}

export class LogOpener {
  private readonly votes: VoteStore;
  private readonly marks: FlushMarks;
  private readonly journal: Journal;

  constructor(
    private readonly resources: StorageResources,
    { votes, marks, journal }: NodeStorage,
  ) {
    this.votes = votes;
    this.marks = marks;
    this.journal = journal;
  }

  async open(spec: LogSpec): Promise<RecoveredLog> {
    const salvageAndRecover = async (fault: unknown): Promise<RecoveredLog> => {
      if (!isLoss(spec, fault)) {
        throw fault;
      }

      await this.salvage(spec, fault);

      return this.recover(spec);
    };

    const hasLostVotes = !this.votes.isComplete || !this.votes.has(spec.id);

    if (spec.id !== METADATA_GROUP) {
      await this.catchUp(spec.id, hasLostVotes);
      await this.restoreFloor(spec);
    }

    const hasLostFloor = hasLostVotes && (await awaitsRefill(this.resources.disk, spec.path));
    const recovered = isLoss(spec, spec.knownDamage)
      ? await salvageAndRecover(spec.knownDamage)
      : await this.recover(spec).catch(salvageAndRecover);

    // The floor went with the votes. What was set aside still shows that the log once went further.
    if (hasLostFloor) {
      const { terms, lastIndex } = extentOf(recovered);

      this.votes.suspect(spec.id, { lastIndex: lastIndex + 1, lastTerm: terms.at(-1)?.term ?? 0 });
    }

    // Recovery has flushed all that there is.
    this.votes.update(spec.id, { skipsFlush: false, mayBeTorn: false });

    return recovered;
  }

  /** A partition's segments are behind the journal, and its hint in the vote table is behind that in its mark. */
  private async catchUp(id: GroupId, hasLostVotes: boolean): Promise<void> {
    const { end, commitHint } = this.marks.get(id);

    // A log without a mark may be about to be made anew.
    await (end.lastIndex > 0 ? this.journal.drain(id) : this.journal.release(id));

    if (!hasLostVotes && commitHint.lastIndex > this.votes.get(id).commitHint.lastIndex) {
      this.votes.update(id, { commitHint });
    }
  }

  /**
   * Votes that were lost may have been restored from peers that knew no floor. The replica's log may still name it as
   * the only voter, and it would then elect itself.
   */
  private async restoreFloor({ id, path }: LogSpec): Promise<void> {
    const { disk } = this.resources;
    const marked = await markedFloor(disk, path);
    const { floor = EMPTY_LOG } = this.votes.get(id);
    const isFenced = floor.lastIndex === 0 && floor.lastTerm > 0;

    if (marked.lastIndex > 0 && isFenced) {
      await unmarkFloor(disk, path);
    } else if (marked.lastIndex > 0) {
      this.votes.suspect(id, marked);
    }
  }

  /** Must come before the log shrinks. */
  private async leaveJournal(id: GroupId): Promise<void> {
    if (id !== METADATA_GROUP) {
      await this.journal.release(id);
    }
  }

  private recover({ id, path, logger, initial, checksAll }: LogSpec): Promise<RecoveredLog> {
    const { commitHint, mayBeTorn } = this.votes.get(id);

    return recoverLog(this.resources, {
      path,
      logger,
      initial,
      checksAll,
      flushedIndex: Math.max(commitHint.lastIndex, this.marks.get(id).end.lastIndex),

      // A killed process leaves a short tail, never a wrong one, and a power cut can leave either. But so can
      // damage to flushed entries, so whatever is cut may have been acknowledged.
      beforeCut: async (tail) => {
        if (!tail.isCutShort && !mayBeTorn) {
          throw damaged(tail.path, tail.fault);
        }

        await this.leaveJournal(id);
        this.votes.suspect(id);
        await this.votes.flush();
      },
    });
  }

  private async salvage(spec: LogSpec, damage: unknown): Promise<void> {
    const { id, path, initial, logger } = spec;

    await this.leaveJournal(id);

    const { votes } = this;
    const { commitHint, mayBeTorn } = votes.get(id);
    const salvager = new Salvager(this.resources.disk, {
      path,
      initial,
      isLoss: (error) => isLoss(spec, error),
    });
    const survey = await salvager.survey();
    const { lastIndex, lastTerm } = survey.reached;

    // A hint that went with the votes says nothing.
    const hintCoversAll = spec.hintsBeforeApplying && commitHint.lastIndex > 0;

    votes.suspect(id, commitHint);

    if (!hintCoversAll) {
      votes.suspect(id, this.marks.get(id).end);
      votes.suspect(id, { lastTerm, lastIndex: lastIndex + Number(survey.endsInDamage && !mayBeTorn) });
    }

    await votes.flush();

    if (id !== METADATA_GROUP) {
      await markFloor(this.resources.disk, path, votes.get(id).floor);
    }

    logger.error(
      { cause: messageOf(damage), reached: votes.get(id).floor?.lastIndex },
      'A log is damaged. What follows the damage is set aside, to be fetched again from the other replicas',
    );
    await salvager.salvage();

    votes.update(id, { commitHint: EMPTY_LOG });
    await votes.flush();
    await this.marks.clear(id);
  }
}

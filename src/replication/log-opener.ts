// Opens a replica's log whatever has happened to it. If anything may be missing, the replica is durably a suspect
// before a byte is cut, and so before it says a word to a peer.

import { messageOf } from '../base/error.js';
import type { GroupId } from '../base/ids.js';
import type { Logger } from '../env/logger.js';
import { NO_FLOOR } from '../raft/ballot.js';
import { damaged, isDamage } from '../storage/block.js';
import type { Checkpoint } from '../storage/checkpoint.js';
import { type RecoveredLog, recoverLog } from '../storage/recovery.js';
import type { StorageResources } from '../storage/resources.js';
import { surveyLog } from '../storage/salvage.js';
import type { VoteStore } from '../storage/vote-store.js';

export interface LogSpec {
  readonly id: GroupId;
  readonly path: string;
  readonly logger: Logger;
  readonly initial: Checkpoint;
  readonly checksAll: boolean | undefined;

  /** Damage that was found while the replica ran. It may lie in a segment that recovery does not read. */
  readonly knownDamage: unknown;
}

export class LogOpener {
  constructor(
    private readonly resources: StorageResources,
    private readonly votes: VoteStore,
  ) {}

  async open(spec: LogSpec): Promise<RecoveredLog> {
    const salvageAndRecover = async (damage: unknown): Promise<RecoveredLog> => {
      if (!isDamage(damage)) {
        throw damage;
      }

      await this.salvage(spec, damage);

      return this.recover(spec);
    };

    const recovered = isDamage(spec.knownDamage)
      ? await salvageAndRecover(spec.knownDamage)
      : await this.recover(spec).catch(salvageAndRecover);

    // Recovery has flushed all that there is.
    this.votes.update(spec.id, { skipsFlush: false, mayBeTorn: false });

    return recovered;
  }

  private recover({ id, path, logger, initial, checksAll }: LogSpec): Promise<RecoveredLog> {
    const { commitHint, mayBeTorn } = this.votes.get(id);

    return recoverLog(this.resources, {
      path,
      logger,
      initial,
      checksAll,
      commitHint: commitHint.lastIndex,

      // A killed process leaves a short tail, never a wrong one. A power cut can, but so can rot in flushed entries.
      beforeCuttingGarbage: (segmentPath, fault) => {
        if (!mayBeTorn) {
          throw damaged(segmentPath, fault);
        }

        this.votes.suspect(id);

        return this.votes.flush();
      },
    });
  }

  private async salvage({ id, path, logger }: LogSpec, damage: Error): Promise<void> {
    const { votes } = this;
    const { commitHint, mayBeTorn } = votes.get(id);
    const survey = await surveyLog(this.resources.disk, path);
    const { lastIndex, lastTerm } = survey.reached;

    votes.suspect(id, commitHint);
    votes.suspect(id, { lastTerm, lastIndex: lastIndex + Number(survey.endsInDamage && !mayBeTorn) });
    await votes.flush();

    logger.error(
      { cause: messageOf(damage), reached: votes.get(id).floor?.lastIndex },
      'A log is damaged. What follows the damage is set aside, to be fetched again from the other replicas',
    );
    await survey.salvage();

    votes.update(id, { commitHint: NO_FLOOR });
    await votes.flush();
  }
}

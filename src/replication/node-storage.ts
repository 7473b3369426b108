// The files that all of a node's groups share: the vote table, the flush marks and the journal.

import { type GroupId, METADATA_GROUP } from '../base/ids.js';
import type { Env } from '../env/env.js';
import { FlushMarks } from '../storage/flush-marks.js';
import { Journal } from '../storage/journal/journal.js';
import { VoteStore } from '../storage/vote-store.js';

export interface NodeStorage {
  readonly votes: VoteStore;
  readonly marks: FlushMarks;
  readonly journal: Journal;
}

/** `folderOf` names the folder of a partition's log. */
export async function openNodeStorage(env: Env, folderOf: (group: GroupId) => string): Promise<NodeStorage> {
  const marks = await FlushMarks.open(env.disk);
  const votes = await VoteStore.open(env.disk, env.bootId);
  const journal = await Journal.open(env, {
    folderOf,

    suspect(harmed) {
      votes.groups
        .filter((group) => group !== METADATA_GROUP && (harmed === 'unknown' || harmed.has(group)))
        .forEach((group) => votes.suspect(group));

      return votes.flush();
    },
  });

  return { votes, marks, journal };
}

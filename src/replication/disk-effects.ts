// Carries out the effects of one group's core that need the disk: votes, writes, and reads for followers.

import type { GroupId, NodeId } from '../base/ids.js';
import type { LogEnd } from '../base/log-end.js';
import type { Logger } from '../env/logger.js';
import type { Load, Vote, Write } from '../raft/effects.js';
import type { Raft } from '../raft/raft.js';
import type { Checkpoint } from '../storage/checkpoint.js';
import type { Entry } from '../storage/entry.js';
import type { Log } from '../storage/log.js';
import { checkpointOf, snapshotOf } from './stored-forms.js';

export interface DiskGroup {
  readonly id: GroupId;

  /** Its folder. */
  readonly path: string;
  readonly logger: Logger;
  readonly raft: Raft<Entry>;
  readonly log: Log;
}

/** What the disk work of all a node's groups shares. */
export interface DiskServices {
  storeVote(group: DiskGroup, vote: Vote): Promise<void>;

  /** Resolves once it is durable that the group acknowledges entries without an fsync. */
  noteSkippedFlush(group: GroupId): Promise<void>;

  /** Resolves once a restart would find every group committed at least as far as is flushed now. */
  storeCommitHints(): Promise<void>;

  /** Counts the bytes against the node's bound until the write is done. */
  trackWrite(bytes: number, done: Promise<unknown>): void;

  /** Runs a read for a follower once the link to it has room. */
  paceLoad<T>(peer: NodeId, read: () => Promise<T>): Promise<T>;
}

/** Runs an action as an input to the group once some work is done, and stops the group if the work fails. */
export type ContinueWith = <T>(work: Promise<T>, action: (result: T) => void) => void;

export class DiskEffects {
  private readonly hint = { wantedIndex: 0, storedIndex: 0 };
  private skippedFlushNoted: Promise<void> | undefined;

  constructor(
    private readonly host: DiskServices,
    private readonly group: DiskGroup,
    private readonly applier: { restore(checkpoint: Checkpoint): void },
    private readonly continueWith: ContinueWith,
  ) {}

  get awaitsHint(): boolean {
    return this.hint.wantedIndex > this.hint.storedIndex;
  }

  storeVote(vote: Vote): void {
    this.continueWith(this.host.storeVote(this.group, vote), () => this.group.raft.voteStored(vote));
  }

  /** Starts storing the group's commit hint if it has moved on. Returns how far the stored one goes. */
  storeHint(hint: LogEnd | undefined): number {
    if (hint !== undefined && hint.lastIndex > this.hint.wantedIndex) {
      this.hint.wantedIndex = hint.lastIndex;
      this.continueWith(this.host.storeCommitHints(), () => (this.hint.storedIndex = hint.lastIndex));
    }

    return this.hint.storedIndex;
  }

  write({ id, snapshot, truncateFrom, entries }: Write<Entry>): void {
    const { log, logger, raft } = this.group;
    const steps: Promise<void>[] = [];

    if (snapshot !== undefined) {
      const checkpoint = checkpointOf(snapshot.data);

      logger.info({ index: checkpoint.index }, "Installing the leader's snapshot");
      steps.push(log.install(checkpoint).then(() => this.applier.restore(checkpoint)));
    }

    if (truncateFrom !== undefined) {
      steps.push(log.truncateFrom(truncateFrom));
    }

    if (entries.length > 0) {
      steps.push(log.append(entries));
    }

    if (entries.some((entry) => !entry.flush)) {
      this.skippedFlushNoted ??= this.host.noteSkippedFlush(this.group.id);
    }

    // Every later write waits for the note too, since its completion speaks for all before it.
    const done = Promise.all(this.skippedFlushNoted ? [...steps, this.skippedFlushNoted] : steps);
    const bytes = entries.reduce((total, entry) => total + entry.size, 0);

    this.host.trackWrite(bytes, done);
    this.continueWith(done, () => raft.written(id));
  }

  load(load: Load): void {
    const { raft, log } = this.group;
    const { term } = raft;

    const loaded = this.host.paceLoad(load.peer, async () => {
      if (load.kind === 'snapshot') {
        const snapshot = snapshotOf(await log.readOldestCheckpoint());

        return () => raft.snapshotLoaded(load, snapshot);
      }

      const entries = await log.read({ index: load.fromIndex }, load.lastIndex, load.maxBytes);

      return () => raft.entriesLoaded(load, entries);
    });

    // Under a later leader the entries may be truncated in the middle of the read, and no one needs them.
    const needed = loaded.catch((error: unknown) => (raft.term === term ? Promise.reject(error) : undefined));

    this.continueWith(needed, (deliver) => deliver?.());
  }
}

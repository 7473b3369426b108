// Carries out the effects of one group's core that need the disk: votes, writes, and reads for followers.

import { type GroupId, METADATA_GROUP, type NodeId } from '../base/ids.js';
import type { LogEnd } from '../base/log-end.js';
import { MIB } from '../base/units.js';
import type { Logger } from '../env/logger.js';
import type { Load, Vote, Write } from '../raft/effects.js';
import type { Raft } from '../raft/raft.js';
import type { Checkpoint } from '../storage/checkpoint.js';
import { type Entry, sizeOf } from '../storage/entry.js';
import type { Log } from '../storage/log.js';
import type { AttachmentFetcher } from './attachment-fetcher.js';
import type { CatchUpPace } from './catch-up-pace.js';
import { checkpointOf, snapshotOf } from './stored-forms.js';

const ATTACHMENT_READ_BYTES = 2 * MIB;

export interface DiskGroup {
  readonly id: GroupId;

  /** Its folder. */
  readonly path: string;
  readonly logger: Logger;
  readonly raft: Raft<Entry>;
  readonly log: Log;
  readonly fetcher: AttachmentFetcher | undefined;
}

/** What the disk work of all a node's groups shares. */
export interface DiskServices {
  readonly pace: CatchUpPace;
  storeVote(group: DiskGroup, vote: Vote): Promise<void>;

  /** Resolves once it is durable that the group acknowledges entries without an fsync. */
  noteSkippedFlush(group: GroupId): Promise<void>;

  /** Resolves once a restart would find the group committed at least this far, whatever else is damaged. */
  storeCommitHint(group: GroupId, hint: LogEnd): Promise<void>;

  /** Counts the bytes against the node's bound until the write is done. */
  trackWrite(bytes: number, done: Promise<unknown>): void;
}

/** Runs an action as an input to the group once some work is done, and stops the group if the work fails. */
export type ContinueWith = <T>(work: Promise<T>, action: (result: T) => void) => void;

export class DiskEffects {
  private readonly hint = { wantedIndex: 0, storedIndex: 0 };
  private skippedFlushNoted: Promise<void> | undefined;

  /** By learner: as much as has been written since its copy began may go outside the move rate, so that it ends. */
  private readonly allowances = new Map<NodeId, number>();

  constructor(
    private readonly host: DiskServices,
    private readonly group: DiskGroup,
    private readonly applier: { restore(checkpoint: Checkpoint): Promise<void> },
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
      this.continueWith(
        this.host.storeCommitHint(this.group.id, hint),
        () => (this.hint.storedIndex = hint.lastIndex),
      );
    }

    return this.hint.storedIndex;
  }

  write({ id, snapshot, truncateFrom, entries }: Write<Entry>): void {
    const { log, logger, raft, fetcher } = this.group;
    const steps: Promise<void>[] = [];

    if (snapshot !== undefined) {
      const checkpoint = checkpointOf(snapshot.data);

      logger.info({ index: checkpoint.index }, "Installing the leader's snapshot");
      steps.push(log.install(checkpoint, () => this.applier.restore(checkpoint), fetcher?.take(checkpoint)));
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
    if (this.skippedFlushNoted !== undefined) {
      steps.push(this.skippedFlushNoted);
    }

    const done: Promise<unknown> = (steps.length === 1 && steps[0]) || Promise.all(steps);
    const weight = entries.reduce((total, entry) => total + entry.weight, 0);

    if (this.allowances.size > 0) {
      this.raiseAllowances(sizeOf(entries));
    }

    this.host.trackWrite(weight, done);
    this.continueWith(done, () => raft.written(id));
  }

  load(load: Load): void {
    const { raft } = this.group;
    const { term } = raft;

    // Under a later leader the entries may be truncated in the middle of the read, and no one needs them.
    const needed = this.read(load).catch((error: unknown) =>
      raft.term === term ? Promise.reject(error) : undefined,
    );

    this.continueWith(needed, (deliver) => deliver?.());
  }

  /** For a follower's `AttachmentFetcher`. None if the log no longer has that attachment. */
  async loadAttachment(peer: NodeId, id: number, index: number): Promise<Entry[]> {
    const { raft, log } = this.group;
    const { pace } = this.host;
    const attachment = Object.values(log.attachments).find((held) => held?.ref.id === id);
    const entries =
      attachment &&
      (await pace.run(peer, () => log.reader.readAttachment(attachment, index, ATTACHMENT_READ_BYTES)));

    if (entries !== undefined && raft.configuration.learners.includes(peer)) {
      await pace.admitMove(peer, sizeOf(entries));
    }

    return entries ?? [];
  }

  private raiseAllowances(bytes: number): void {
    for (const [peer, allowance] of this.allowances) {
      if (this.group.raft.configuration.learners.includes(peer)) {
        this.allowances.set(peer, allowance + bytes);
      } else {
        this.allowances.delete(peer);
      }
    }
  }

  /** Resolves with what hands the result to the core. */
  private async read(load: Load): Promise<() => void> {
    const { id, raft, log } = this.group;
    const { pace } = this.host;

    if (load.kind === 'snapshot') {
      const snapshot = snapshotOf(await pace.run(load.peer, () => log.readOldestCheckpoint()));

      return () => raft.snapshotLoaded(load, snapshot);
    }

    const entries = await pace.run(load.peer, () =>
      log.reader.read({ index: load.fromIndex }, load.lastIndex, load.maxBytes),
    );

    if (id !== METADATA_GROUP && raft.configuration.learners.includes(load.peer)) {
      const bytes = sizeOf(entries);
      const allowance = this.allowances.get(load.peer) ?? 0;

      this.allowances.set(load.peer, Math.max(allowance - bytes, 0));
      await pace.admitMove(load.peer, Math.max(bytes - allowance, 0));
    }

    return () => raft.entriesLoaded(load, entries);
  }
}

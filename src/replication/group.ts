// One replica of one Raft group: joins the pure core to a log and a state machine, and carries out its effects.

import { present } from '../base/assert.js';
import { messageOf, TowpathError } from '../base/error.js';
import type { GroupId, NodeId } from '../base/ids.js';
import { Condition } from '../base/wait.js';
import type { Logger } from '../env/logger.js';
import type { Load, Vote, Write } from '../raft/effects.js';
import type { Raft } from '../raft/raft.js';
import { createEntry, type Draft, type Entry } from '../storage/entry.js';
import type { Checkpoint } from '../storage/checkpoint.js';
import type { Log } from '../storage/log.js';
import { Applier, type StateMachine } from './applier.js';
import { Leadership } from './leadership.js';
import type { GroupMessage } from './message-codec.js';
import { type Freshness, ReadBarrier } from './read-barrier.js';
import { checkpointOf, snapshotOf } from './stored-forms.js';
import { ticksIn } from './tuning.js';
import { type Holders, WriteWaiters } from './write-waiters.js';

/** With no leader for this long, a replica serves what it has. */
const STALE_AFTER_TICKS = ticksIn(2000);

/** What a group needs of the host that runs it. */
export interface GroupServices {
  /** Whether the node's groups together hold as much in memory as they may. */
  isOverloaded(): boolean;
  reaches(node: NodeId): boolean;

  /** Asks for `process` to be called soon. */
  schedule(group: Group): void;
  send(to: NodeId, group: GroupId, message: GroupMessage): void;
  storeVote(group: GroupId, vote: Vote): Promise<void>;

  /** Counts the bytes against the node's bound until the write is done. */
  trackWrite(bytes: number, done: Promise<unknown>): void;

  /** Runs a read for a follower once the link to it has room. */
  paceLoad<T>(peer: NodeId, read: () => Promise<T>): Promise<T>;
}

export interface GroupParts {
  readonly id: GroupId;

  /** How errors speak of it, such as `Partition 2 of topic "orders"`. */
  readonly name: string;
  readonly logger: Logger;
  readonly raft: Raft<Entry>;
  readonly log: Log;
  readonly machine: StateMachine;
  readonly checkpoint: Checkpoint;
}

export class Group {
  readonly id: GroupId;
  readonly name: string;
  readonly log: Log;

  /** Notified when entries are applied, the leader or the freshness changes, or the group stops. */
  readonly changed = new Condition();

  /** Why the group no longer runs here. */
  stopped: TowpathError | undefined;

  private readonly logger: Logger;
  private readonly raft: Raft<Entry>;
  private readonly applier: Applier;
  private readonly writes = new WriteWaiters();
  private readonly reads = new ReadBarrier();
  private leadership: Leadership | undefined;
  private leaderlessTicks = 0;

  /** As of the last notification. */
  private announced = { leader: undefined as NodeId | undefined, appliedIndex: 0, isStale: false };

  constructor(
    private readonly host: GroupServices,
    parts: GroupParts,
  ) {
    this.id = parts.id;
    this.name = parts.name;
    this.logger = parts.logger;
    this.raft = parts.raft;
    this.log = parts.log;
    this.applier = new Applier(parts.log, parts.machine, (work, action) => this.continueWith(work, action));
    this.applier.restore(parts.checkpoint);
  }

  get leader(): NodeId | undefined {
    return this.stopped ? undefined : this.raft.leader;
  }

  /** This replica's term, if it leads and has applied all that earlier leaders committed. Only then may it decide. */
  get decidingTerm(): number | undefined {
    return !this.stopped && this.appliedIndex >= (this.raft.termStartIndex ?? Infinity)
      ? this.raft.term
      : undefined;
  }

  get takesProposals(): boolean {
    return this.decidingTerm !== undefined && this.raft.refusal === undefined && !this.host.isOverloaded();
  }

  get voters(): readonly NodeId[] {
    return this.raft.configuration.voters;
  }

  get appliedIndex(): number {
    return this.applier.appliedIndex;
  }

  /** Whether all that this replica knows to be committed has been applied. */
  get hasReplayed(): boolean {
    return this.appliedIndex >= this.raft.commitIndex;
  }

  /** The offset after the last applied record. */
  get endOffset(): number {
    return this.applier.endOffset;
  }

  get isStale(): boolean {
    return this.leaderlessTicks >= STALE_AFTER_TICKS && this.leader === undefined;
  }

  /** An index that is committed and would still be here after a power cut. */
  get commitHint(): number {
    return Math.min(this.raft.commitIndex, this.raft.durableIndex, this.log.flushedIndex);
  }

  get heldBytes(): number {
    return this.stopped ? 0 : this.raft.heldBytes;
  }

  /** On a leader, the members that are down or have not caught up. */
  get behindMembers(): NodeId[] {
    return this.leadership?.behindMembers ?? [];
  }

  /** Why this replica cannot act as the leader. */
  notLeading(): TowpathError {
    const state = this.leader === undefined ? 'has no leader' : 'is changing its leader';

    return (
      this.stopped ??
      new TowpathError(
        'NO_LEADER',
        `${this.name} ${state}. It needs a majority of nodes ${this.voters.join(', ')} up.`,
      )
    );
  }

  /** On a leader, why not every replica could hold a write now. */
  replicaDown(): TowpathError | undefined {
    const down = (this.leadership?.downVoters ?? []).map((voter) => `node ${voter}`);

    if (down.length === 0) {
      return undefined;
    }

    return new TowpathError(
      'REPLICA_DOWN',
      `${this.name} has synchronous replication, and ${down.join(' and ')} ${down.length > 1 ? 'are' : 'is'} down. ` +
        'Bring it back, send with acks=1, or turn sync-replication off.',
    );
  }

  /** Appends an entry and returns its index, or throws, having appended nothing. */
  propose(draft: Draft): number {
    const { raft } = this;

    if (this.decidingTerm === undefined || raft.refusal === 'transferring') {
      throw this.notLeading();
    }

    if (!this.takesProposals) {
      throw new TowpathError(
        'BUSY',
        `${this.name} has too much that is not yet replicated. Send more slowly.`,
      );
    }

    raft.propose(createEntry(raft.lastIndex + 1, raft.term, draft));
    this.host.schedule(this);

    return raft.lastIndex;
  }

  /** For an entry of the leader's log. Beyond `leader`, it also waits until the entry is applied here. */
  whenHeld(index: number, holders: Holders): Promise<void> {
    this.host.schedule(this);

    return this.writes.add(index, holders);
  }

  /** Resolves once this replica has applied all that was committed before the call, or has no leader to ask. */
  catchUp(signal?: AbortSignal): Promise<Freshness> {
    this.host.schedule(this);

    return this.stopped ? Promise.reject(this.stopped) : this.reads.wait(signal);
  }

  /** Resolves as soon as the test passes, and rejects if the group stops first. */
  until(test: () => boolean, signal?: AbortSignal): Promise<void> {
    return this.changed.until(() => {
      if (this.stopped) {
        throw this.stopped;
      }

      return test();
    }, signal);
  }

  /** Closes the open segment, so that it can be removed in its turn. */
  roll(): void {
    this.continueWith(this.log.roll(), () => {});
  }

  /** Removes the segments before the one with this base index, which must have its checkpoint. */
  compactBefore(baseIndex: number): void {
    this.step(() => {
      this.raft.compactTo(baseIndex - 1);
      this.continueWith(this.log.removeBefore(baseIndex), () => {});
    });
  }

  /** Starts giving the leadership away. Returns false if this replica does not lead, or no other could. */
  handOver(): boolean {
    this.host.schedule(this);

    return this.leadership?.handOver() ?? false;
  }

  /** Gives the core an input. */
  step(action: (raft: Raft<Entry>) => void): void {
    this.guarded(() => action(this.raft));
    this.host.schedule(this);
  }

  tick(): void {
    this.step((raft) => {
      raft.tick();
      this.leadership?.tick();
      this.writes.tick();
      this.reads.askAgain();
      this.leaderlessTicks = raft.leader === undefined ? this.leaderlessTicks + 1 : 0;
    });
  }

  /** Carries out whatever the inputs since the last call have led to. */
  process(): void {
    this.guarded(() => {
      this.noteLeader();
      this.carryOutEffects();
      this.applier.advanceTo(Math.min(this.raft.commitIndex, this.raft.durableIndex));
      this.releaseWrites();
      this.reads.release(this.appliedIndex, this.isStale && this.hasReplayed);
      this.announce();
    });
  }

  /** A broken invariant or a failed disk stops this replica, loudly, and leaves the others running. */
  fail(error: unknown): void {
    if (!this.stopped) {
      this.logger.error({ err: error }, 'A replica has stopped');
      this.stop(
        new TowpathError('UNAVAILABLE', `${this.name} has a failed replica: ${messageOf(error)}`, {
          cause: error,
        }),
      );
    }
  }

  stop(reason: TowpathError): void {
    this.stopped ??= reason;
    this.leadership = undefined;
    this.writes.fail(reason);
    this.reads.fail(reason);
    this.changed.notify();
  }

  private guarded(action: () => void): void {
    try {
      if (!this.stopped) {
        action();
      }
    } catch (error) {
      this.fail(error);
    }
  }

  private continueWith<T>(work: Promise<T>, action: (result: T) => void): void {
    work.then(
      (result) => this.step(() => action(result)),
      (error: unknown) => this.fail(error),
    );
  }

  /** Before anything is applied: another leader's entry may now stand at a waiter's index. */
  private noteLeader(): void {
    const { raft } = this;
    const leadingTerm = raft.roleName === 'leader' ? raft.term : undefined;

    if (this.leadership?.term !== leadingTerm) {
      this.writes.fail(this.notLeading());
      this.leadership =
        leadingTerm === undefined ? undefined : new Leadership(raft, (node) => this.host.reaches(node));
    }

    if (raft.leader !== this.announced.leader) {
      this.logger[leadingTerm === undefined ? 'debug' : 'info'](
        { term: raft.term, leader: raft.leader },
        'Leader changed',
      );
      this.reads.askAgain();
    }
  }

  private carryOutEffects(): void {
    const readId = this.reads.takeRequest();

    if (readId !== undefined) {
      this.raft.requestRead(readId);
    }

    const { vote, write, messages, loads, reads } = this.raft.takeEffects();

    if (vote !== undefined) {
      this.continueWith(this.host.storeVote(this.id, vote), () => this.raft.voteStored(vote));
    }

    if (write !== undefined) {
      this.startWrite(write);
    }

    messages.forEach(({ to, message }) => this.host.send(to, this.id, message));
    loads.forEach((load) => this.startLoad(load));
    reads.forEach((read) => this.reads.confirm(read));
  }

  private startWrite({ id, snapshot, truncateFrom, entries }: Write<Entry>): void {
    const steps: Promise<void>[] = [];

    if (snapshot !== undefined) {
      const checkpoint = checkpointOf(snapshot.data);

      this.logger.info({ index: checkpoint.index }, "Installing the leader's snapshot");
      steps.push(this.log.install(checkpoint).then(() => this.applier.restore(checkpoint)));
    }

    if (truncateFrom !== undefined) {
      steps.push(this.log.truncateFrom(truncateFrom));
    }

    if (entries.length > 0) {
      steps.push(this.log.append(entries));
    }

    const done = Promise.all(steps);

    this.host.trackWrite(
      entries.reduce((total, entry) => total + entry.size, 0),
      done,
    );
    this.continueWith(done, () => this.raft.written(id));
  }

  private startLoad(load: Load): void {
    const { raft, log } = this;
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
    loaded.then(
      (deliver) => this.step(deliver),
      (error: unknown) => raft.term === term && this.fail(error),
    );
  }

  private releaseWrites(): void {
    if (this.writes.isEmpty) {
      return;
    }

    const { heldByAll } = present(this.leadership, 'only a leader has waiting writes');
    const { appliedIndex } = this;

    this.writes.release({
      leader: this.raft.durableIndex,
      majority: appliedIndex,
      all: Math.min(appliedIndex, heldByAll),
    });

    if (this.writes.waitsFor('all')) {
      const down = this.replicaDown();

      if (down !== undefined) {
        this.writes.fail(down, 'all');
      }
    }
  }

  private announce(): void {
    const { leader, appliedIndex, isStale, announced } = this;

    if (
      leader !== announced.leader ||
      appliedIndex !== announced.appliedIndex ||
      isStale !== announced.isStale
    ) {
      this.announced = { leader, appliedIndex, isStale };
      this.changed.notify();
    }
  }
}

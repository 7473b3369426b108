// One replica of one Raft group: joins the pure core to a log and a state machine, and carries out its effects.

import { type Completion, Deferred } from '../base/deferred.js';
import { messageOf, TowpathError } from '../base/error.js';
import { type GroupId, METADATA_GROUP, type NodeId } from '../base/ids.js';
import type { LogEnd } from '../base/log-end.js';
import { Condition } from '../base/wait.js';
import type { Clock } from '../env/clock.js';
import type { Logger } from '../env/logger.js';
import type { Snapshot } from '../raft/entry.js';
import type { Raft } from '../raft/raft.js';
import type { Attachments } from '../storage/attachment.js';
import { createEntry, type Draft, type Entry } from '../storage/entry.js';
import type { Checkpoint } from '../storage/checkpoint.js';
import type { Log } from '../storage/log.js';
import { Applier, type StateMachine } from './applier.js';
import type { AttachmentFetcher } from './attachment-fetcher.js';
import { type ContinueWith, DiskEffects, type DiskGroup, type DiskServices } from './disk-effects.js';
import { Leadership, type PeerView } from './leadership.js';
import type { Membership } from './membership.js';
import type { GroupMessage } from './message-codec.js';
import { type Freshness, ReadBarrier } from './read-barrier.js';
import * as refusals from './refusals.js';
import { checkpointOf } from './stored-forms.js';
import { ticksIn } from './tuning.js';
import { type Holders, WriteWaiters } from './write-waiters.js';

/** With no leader for this long, a replica serves what it has. */
const STALE_AFTER_TICKS = ticksIn(2000);

/** What a group needs of the host that runs it. */
export interface GroupServices extends DiskServices, PeerView {
  readonly clock: Clock;

  /** Whether the node's groups together hold as much in memory as they may. */
  isOverloaded(): boolean;

  /** Asks for `process` to be called soon. */
  schedule(group: Group): void;
  send(to: NodeId, group: GroupId, message: GroupMessage): void;

  /** The group's replica here has become its leader. */
  elected(): void;

  /** The group has met a fault and stopped. */
  failed(group: Group): void;
}

export interface GroupParts extends DiskGroup {
  /** How errors speak of it, such as `Partition 2 of topic "orders"`. */
  readonly name: string;
  readonly machine: StateMachine;
  readonly membership: Membership;

  /** The machine has been restored from it. */
  readonly checkpoint: Checkpoint;
  readonly hintsBeforeApplying: boolean;
}

export class Group {
  readonly id: GroupId;
  readonly name: string;
  readonly log: Log;
  readonly membership: Membership;

  /** Notified when entries are applied, the leader or the freshness changes, or the group stops. */
  readonly changed = new Condition();

  /** Why the group no longer runs here. */
  stopped: TowpathError | undefined;

  /** As of its last turn. The host asks every group on every tick. */
  isResting = false;

  private readonly logger: Logger;
  private readonly raft: Raft<Entry>;
  private readonly applier: Applier;
  private readonly disk: DiskEffects;
  private readonly fetcher: AttachmentFetcher | undefined;
  private readonly hintsBeforeApplying: boolean;
  private readonly writes = new WriteWaiters();
  private readonly reads = new ReadBarrier();
  private readonly chores = new Set<Promise<unknown>>();
  private leadership: Leadership | undefined;
  private leaderlessTicks = 0;

  /** As of the last notification. */
  private announced = { leader: undefined as NodeId | undefined, appliedIndex: 0, isStale: false };

  private readonly continueWith: ContinueWith = (work, action) => {
    work.then(
      (result) => this.step(() => action(result)),
      (error: unknown) => this.fail(error),
    );
  };

  constructor(
    private readonly host: GroupServices,
    parts: GroupParts,
  ) {
    this.id = parts.id;
    this.name = parts.name;
    this.logger = parts.logger;
    this.raft = parts.raft;
    this.log = parts.log;
    this.fetcher = parts.fetcher;
    this.membership = parts.membership;
    this.hintsBeforeApplying = parts.hintsBeforeApplying;
    this.applier = new Applier(host.clock, parts, this.continueWith);
    this.disk = new DiskEffects(host, parts, this.applier, this.continueWith);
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
    return this.decidingTerm !== undefined && this.raft.refusal === undefined;
  }

  get end(): LogEnd {
    return { lastIndex: this.raft.lastIndex, lastTerm: this.raft.lastTerm };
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

  /** An entry that is committed and would still be here after a power cut. Nothing during an install. */
  get commitHint(): LogEnd | undefined {
    const lastIndex = Math.min(this.raft.commitIndex, this.raft.durableIndex, this.log.flushedIndex);
    const lastTerm = this.raft.termAt(lastIndex);

    return lastTerm === undefined ? undefined : { lastIndex, lastTerm };
  }

  /** What a former leader still holds may stay until its peers return, and must not hold up the other groups. */
  get heldBytes(): number {
    return this.leadership === undefined ? 0 : this.raft.heldBytes;
  }

  /** On a leader, no member that is up needs the entries up to here from it. Infinite elsewhere. */
  get heldByLive(): number {
    return this.leadership?.heldByLive ?? Infinity;
  }

  /** On a leader, the members that are down or have not caught up. */
  get behindMembers(): NodeId[] {
    return this.leadership?.behindMembers ?? [];
  }

  /** Whether this replica leads, and is sending its log to a learner. */
  get isFilling(): boolean {
    return this.leadership?.isFilling ?? false;
  }

  /** Whether this replica may have lost entries, or knows that it has. */
  get standing(): Raft<Entry>['standing'] {
    return this.raft.standing;
  }

  get term(): number {
    return this.raft.term;
  }

  /** Nothing for an entry that is not in the log, or just before it. */
  termAt(index: number): number | undefined {
    return this.raft.termAt(index);
  }

  /** Why this replica cannot act as the leader. */
  notLeading(): TowpathError {
    const { name, standing } = this;
    const { voters } = this.membership;

    if (this.stopped !== undefined) {
      return this.stopped;
    }

    if (this.leader !== undefined) {
      return refusals.changingLeader(name);
    }

    return standing === 'incomplete'
      ? refusals.lostData(name, this.membership.isOnlyReplica, this.id !== METADATA_GROUP)
      : refusals.noLeader(name, voters, standing === 'suspect');
  }

  /** On a leader, why new records cannot come to be held so just now. */
  obstacleTo(holders: Holders): TowpathError | undefined {
    const full = this.membership.voters.filter((voter) => this.host.isLowOnDisk(voter));

    if (full.length > 0) {
      return refusals.diskFull(this.name, full);
    }

    if (this.host.isOverloaded()) {
      return refusals.overloaded(this.name);
    }

    return holders === 'all' ? this.replicaDown() : undefined;
  }

  /** Appends an entry and returns its index, or throws, having appended nothing. */
  propose(draft: Draft): number {
    const { raft } = this;

    if (!this.takesProposals) {
      const isLeading = this.decidingTerm !== undefined && raft.refusal !== 'transferring';

      throw isLeading ? refusals.overloaded(this.name) : this.notLeading();
    }

    // The majorities before and after a change may share only one replica, which must then forget nothing.
    const kept = !draft.flush && this.membership.isChanging ? { ...draft, flush: true } : draft;

    raft.propose(createEntry(raft.lastIndex + 1, raft.term, kept));
    this.host.schedule(this);

    return raft.lastIndex;
  }

  /** For an entry of the leader's log. Beyond `leader`, it also waits until the entry is applied here. */
  onHeld<T>(index: number, holders: Holders, value: T, completion: Completion<T>): void {
    this.writes.add(index, holders, value, completion);
    this.host.schedule(this);
  }

  whenHeld(index: number, holders: Holders): Promise<void> {
    const held = new Deferred();

    this.onHeld(index, holders, undefined, held);

    return held.promise;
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

  /** As `Log.moveStart`. It never rejects: a failure stops the group. */
  async moveStart(baseIndex: number, changes: Attachments = {}): Promise<void> {
    await this.step((raft) => {
      raft.compactTo(baseIndex - 1);

      return this.log.moveStart(baseIndex, changes);
    })?.catch((error: unknown) => this.fail(error));

    if (this.stopped) {
      // Only closed, since the checkpoint may name them by now. The next opening removes those that it does not.
      await Promise.allSettled(
        Object.values(changes).map(async (attachment) => attachment?.segment.retire()),
      );
    } else {
      this.host.schedule(this);
    }
  }

  /** Starts giving the leadership away. Returns false if this replica does not lead, or no other could. */
  handOver(): boolean {
    this.host.schedule(this);

    return this.leadership?.handOver() ?? false;
  }

  /** Call when the wanted members may have changed, which a resting leader would be slow to see. */
  followWanted(): void {
    if (this.isResting && this.membership.arrival === undefined) {
      this.step((raft) => raft.wake());
    }
  }

  receive(from: NodeId, message: GroupMessage): void {
    this.step((raft) => {
      if (message.type !== 'snapshot' || this.fetcher === undefined || !this.lacks(message.snapshot)) {
        raft.receive(from, message);
      } else if (this.fetcher.prepare(from, checkpointOf(message.snapshot.data))) {
        raft.receive(from, message);

        // The install takes its place in the log's line before any other job can.
        this.process();
      }
    });
  }

  /** For a follower's `AttachmentFetcher`. Damage stops this replica, as in any read. */
  loadAttachment(peer: NodeId, id: number, index: number): Promise<Entry[]> {
    return this.disk.loadAttachment(peer, id, index).catch((error: unknown) => {
      this.fail(error);
      throw this.notLeading();
    });
  }

  /** For a group that has stopped. Returns whether its log is flushed. */
  async close(): Promise<boolean> {
    const [isFlushed] = await Promise.all([this.log.close(), this.fetcher?.stop(), ...this.chores]);

    return isFlushed;
  }

  /** Has `close` wait for work in the log's folder, which must end soon once the group has stopped. */
  track(work: Promise<unknown>): void {
    const chore = work.then(
      () => this.chores.delete(chore),
      () => this.chores.delete(chore),
    ) as Promise<unknown>;

    this.chores.add(chore);
  }

  /** Gives the core an input, and returns its answer. Nothing if the group has stopped. */
  step<T>(action: (raft: Raft<Entry>) => T): T | undefined {
    const answer = this.guarded(() => action(this.raft));

    this.host.schedule(this);

    return answer;
  }

  /** A group that may not take part yet holds no election, but time passes for its readers. */
  tick(takesPart: boolean, isDiskBusy: boolean): void {
    this.step((raft) => {
      if (takesPart) {
        raft.tick(this.disk.awaitsHint ? 'awaited' : isDiskBusy ? 'busy' : 'usual');
      }

      if (this.leadership !== undefined && raft.roleName === 'leader') {
        this.leadership.tick(this.membership.wanted());
      }

      this.fetcher?.noteCommitted(raft.commitIndex);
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

      const hintedIndex = this.hintsBeforeApplying ? this.disk.storeHint(this.commitHint) : Infinity;
      const settledIndex = Math.min(this.raft.commitIndex, this.raft.durableIndex);

      this.applier.advanceTo(Math.min(settledIndex, hintedIndex));
      this.log.pinAfter(settledIndex);
      this.releaseWrites();
      this.reads.release(this.appliedIndex, this.isStale && this.hasReplayed);
      this.announce();
      this.isResting = this.raft.isResting;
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
      this.host.failed(this);
    }
  }

  stop(reason: TowpathError): void {
    this.stopped ??= reason;
    this.isResting = false;
    this.leadership = undefined;
    this.writes.fail(reason);
    this.reads.fail(reason);
    this.changed.notify();
  }

  private lacks({ index, term }: Snapshot): boolean {
    return index > this.raft.commitIndex && this.raft.termAt(index) !== term;
  }

  private guarded<T>(action: () => T): T | undefined {
    try {
      return this.stopped ? undefined : action();
    } catch (error) {
      this.fail(error);

      return undefined;
    }
  }

  /** Before anything is applied: another leader's entry may now stand at a waiter's index. */
  private noteLeader(): void {
    const { raft } = this;
    const leadingTerm = raft.roleName === 'leader' ? raft.term : undefined;

    if (this.leadership?.term !== leadingTerm) {
      this.writes.fail(this.notLeading());
      this.leadership = leadingTerm === undefined ? undefined : new Leadership(raft, this.host);

      if (leadingTerm !== undefined) {
        this.host.elected();
      }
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
      this.disk.storeVote(vote);
    }

    if (write !== undefined) {
      this.disk.write(write);
    }

    messages.forEach(({ to, message }) => this.host.send(to, this.id, message));
    loads.forEach((load) => this.disk.load(load));
    reads.forEach((read) => this.reads.confirm(read));
  }

  private replicaDown(): TowpathError | undefined {
    const down = this.leadership?.downVoters ?? [];

    return down.length === 0 ? undefined : refusals.replicaDown(this.name, down);
  }

  private releaseWrites(): void {
    const { writes, leadership, appliedIndex } = this;

    if (leadership === undefined) {
      return;
    }

    writes.release('leader', this.raft.durableIndex);
    writes.release('majority', appliedIndex);

    if (writes.waitsFor('all')) {
      writes.release('all', Math.min(appliedIndex, leadership.heldByAll));
    }

    const down = writes.waitsFor('all') ? this.replicaDown() : undefined;

    if (down !== undefined) {
      writes.fail(down, ['all']);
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

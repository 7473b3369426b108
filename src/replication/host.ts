// Runs all of a node's Raft groups: one ticker, one ready loop, one vote table, and the bounds that they share.

import { TowpathError } from '../base/error.js';
import { type GroupId, METADATA_GROUP, type NodeId } from '../base/ids.js';
import type { LogEnd } from '../base/log-end.js';
import { MIB } from '../base/units.js';
import { every, sharedAbortController, withTimeout } from '../base/wait.js';
import type { Timer } from '../env/clock.js';
import type { Env } from '../env/env.js';
import { FrameType } from '../peer/frames.js';
import type { Link } from '../peer/link.js';
import type { Mesh } from '../peer/mesh.js';
import { Raft } from '../raft/raft.js';
import { isDamage } from '../storage/block.js';
import { folderOf } from '../storage/files.js';
import { Log } from '../storage/log.js';
import { StorageResources } from '../storage/resources.js';
import type { VoteStore } from '../storage/vote-store.js';
import { AttachmentFetcher } from './attachment-fetcher.js';
import { CatchUpPace } from './catch-up-pace.js';
import { Group, type GroupServices } from './group.js';
import type { GroupSpec } from './group-spec.js';
import { SnapshotSender } from './large-snapshots.js';
import { LogOpener } from './log-opener.js';
import { Membership } from './membership.js';
import { decodeMessages } from './message-codec.js';
import type { NodeStorage } from './node-storage.js';
import { Outbox } from './outbox.js';
import { inTurns } from './pieces.js';
import { encodeGroupState, entryKit, groupStateOf, storedLogOf } from './stored-forms.js';
import { hasTurn, TICK_MS, ticksIn, TUNING } from './tuning.js';
import { VoteKeeper } from './vote-keeper.js';

/** Records are refused while the groups that this node leads hold this much that is uncommitted or unwritten. */
const MAX_HELD_BYTES = 128 * MIB;

/** Peers' bulk data is not read while this much waits for the disk. */
const MAX_UNWRITTEN_BYTES = 64 * MIB;

/** Moves share one rate. With few at a time, each ends soon, and so does its fsync of every write. */
const MAX_FILLING_GROUPS = 16;

/** The flush marks carry the commit hints. The vote table, which costs far more to write, is their second copy. */
const MARK_SYNC_TICKS = ticksIn(200);
const HINT_COPY_TICKS = ticksIn(5000);
const HAND_OVER_TIMEOUT_MS = 1500;

/** What the peers of a node that lost its votes know of one group. */
export interface RecoveredVote {
  readonly term: number;
  readonly floor: LogEnd;
}

export interface HostOptions {
  readonly nodeId: NodeId;

  /** For all that this node sends from its disk to new replicas. */
  readonly moveBytesPerSecond: number;
}

export class GroupHost {
  readonly votes: VoteStore;
  electionsWon = 0;

  private readonly groups = new Map<GroupId, Group>();

  /** The stored groups that are not running here, and whose leader has been heard since they last tried to open. */
  private readonly ledElsewhere = new Set<GroupId>();
  private readonly scheduled = new Set<Group>();

  /** Those that have had a turn since the last tick, and so may have a new commit hint. */
  private readonly active = new Set<Group>();

  /** A follower below feature level 2 expects heartbeats after every write. */
  private readonly tuning = { ...TUNING, promptTicks: 0 };
  private readonly resources: StorageResources;
  private readonly opener: LogOpener;
  private readonly keeper: VoteKeeper;
  private readonly outbox: Outbox;
  private readonly nodeId: NodeId;
  private readonly closed = sharedAbortController();
  private readonly ticker: Timer;
  private ticks = 0;
  private lastTickMs = 0;
  private unwrittenBytes = 0;
  private fillingGroups = 0;

  /** What each group held after its last turn, and the sum. */
  private readonly heldByGroup = new WeakMap<Group, number>();
  private heldBytes = 0;

  private readonly services: GroupServices;

  constructor(
    private readonly env: Env,
    { nodeId, moveBytesPerSecond }: HostOptions,
    private readonly mesh: Mesh,
    private readonly storage: NodeStorage,
  ) {
    const { votes } = storage;
    const keeper = new VoteKeeper(env.disk, votes);

    this.votes = votes;
    this.nodeId = nodeId;
    this.services = {
      clock: env.clock,
      pace: new CatchUpPace(env.clock, mesh, moveBytesPerSecond, this.closed.signal),
      isOverloaded: () => this.heldBytes >= MAX_HELD_BYTES,
      hasRoomToFill: () => this.fillingGroups < MAX_FILLING_GROUPS,
      reaches: (node) => mesh.reaches(node),
      isLowOnDisk: (node) => mesh.isLowOnDisk(node),
      elected: () => (this.electionsWon += 1),
      failed: (group) => this.noteFailure(group),
      schedule: (group) => this.schedule(group),
      send: (to, group, message) => this.outbox.add(to, group, message),
      storeVote: (group, vote) => keeper.storeVote(group, vote),
      noteSkippedFlush: (group) => keeper.noteSkippedFlush(group),
      storeCommitHint: (group, hint) => keeper.storeCommitHint(group, hint),
      trackWrite: (bytes, done) => this.trackWrite(bytes, done),
    };
    this.keeper = keeper;
    this.resources = new StorageResources(env.disk, env.clock);
    this.opener = new LogOpener(this.resources, storage);
    this.outbox = new Outbox(env.clock, mesh, new SnapshotSender(env));
    this.ticker = every(env.clock, TICK_MS, () => this.tick());

    mesh.listen({
      frame: (link, type, body) => {
        // Until it has its terms back, a node could vote twice in one of them.
        if (type === FrameType.raft && votes.isComplete) {
          this.receive(link, body);
        }
      },
      disconnected: ({ peer }) =>
        this.groups.forEach((group) => group.step((raft) => raft.peerDisconnected(peer))),
    });
  }

  /** The open groups. */
  get all(): Group[] {
    return [...this.groups.values()];
  }

  /**
   * Recovers the group's log, or makes an empty one, and starts running it. If the group is here and has failed,
   * this is its repair.
   */
  async open(spec: GroupSpec): Promise<Group> {
    const {
      id,
      name,
      path,
      founders,
      wanted,
      placedOn,
      machine,
      checksAll,
      hintsBeforeApplying = false,
    } = spec;
    const logger = this.env.logger.child({ group: path });
    const data = encodeGroupState({
      configuration: { voters: founders, learners: [], epoch: 0 },
      machine: [],
    });
    const initial = { index: 0, term: 0, endOffset: spec.firstOffset ?? 0, data };
    const failed = this.groups.get(id);

    await failed?.close();

    const recovered = await this.opener.open({
      id,
      path,
      logger,
      initial,
      checksAll,
      hintsBeforeApplying,
      canRefill: this.ledElsewhere.delete(id),
      knownDamage: failed?.stopped?.cause,
    });

    await inTurns(this.env.clock, machine.restoreInPieces(groupStateOf(recovered.newestCheckpoint).machine));

    const { term, votedFor, floor, commitHint } = this.votes.get(id);
    const { marks, journal } = this.storage;

    // The metadata stays out of the journal, so that damage there cannot cost a node all its topics.
    const durability = { group: id, marks, journal: id === METADATA_GROUP ? undefined : journal };
    const log = new Log(this.resources, recovered, (error) => group.fail(error), durability);
    const raft = new Raft({
      id: this.nodeId,
      random: this.env.random,
      kit: entryKit,
      tuning: this.tuning,
      vote: { term, votedFor, floor },
      log: storedLogOf(recovered, commitHint.lastIndex),
    });
    const group: Group = new Group(this.services, {
      id,
      name,
      path,
      logger,
      machine,
      hintsBeforeApplying,
      checkpoint: recovered.newestCheckpoint,
      log,
      fetcher: spec.readAttachment && new AttachmentFetcher(log, spec.readAttachment, logger),
      raft,
      membership: new Membership(this.nodeId, raft, log, wanted, placedOn),
    });

    this.groups.set(id, group);
    this.ledElsewhere.delete(id);
    this.campaignIfFirst(group, term === 0);

    return group;
  }

  /** For a node with no vote table: takes what its peers know of each group, and starts taking part. */
  restoreVotes(known: ReadonlyMap<GroupId, RecoveredVote>): Promise<void> {
    for (const id of new Set([...known.keys(), ...this.votes.groups])) {
      const term = Math.max(known.get(id)?.term ?? 0, this.votes.get(id).term);
      const floor = known.get(id)?.floor;

      this.votes.update(id, { term, votedFor: this.nodeId });
      this.votes.suspect(id, floor);
      this.groups.get(id)?.step((raft) => raft.restoreTerm(term, floor));
    }

    this.votes.markComplete();
    this.groups.forEach((group) => this.campaignIfFirst(group, false));

    return this.votes.flush();
  }

  /** Resolves once the fence is durable, with whether it was set. See `Raft.fence`. */
  async fence(group: Group, term: number): Promise<boolean> {
    const isFenced = group.step((raft) => raft.fence(term)) ?? false;

    group.process();
    await this.votes.flush().catch((error: unknown) => group.fail(error));

    return isFenced && !group.stopped;
  }

  /** Stops the group if it is open. */
  async stop(id: GroupId): Promise<void> {
    const group = this.groups.get(id);

    if (group !== undefined) {
      await this.closeGroup(
        group,
        new TowpathError('NO_LEADER', `${group.name} is no longer on node ${this.nodeId}.`),
      );
    }
  }

  /** Removes all that is stored of a group that is not open. */
  async destroy(id: GroupId, path: string): Promise<void> {
    await this.env.disk.remove(path);
    await this.env.disk.syncDirectory(folderOf(path));
    this.votes.forget(id);
    this.ledElsewhere.delete(id);
    await this.storage.marks.clear(id);
  }

  /** Gives away each leadership that another node can take, and waits a moment for them to. */
  async handOverAll(): Promise<void> {
    const leaving = [...this.groups.values()].filter((group) => group.handOver());

    await withTimeout(this.env.clock, HAND_OVER_TIMEOUT_MS, [], (signal) =>
      Promise.allSettled(
        leaving.map((group) => group.until(() => (group.leader ?? this.nodeId) !== this.nodeId, signal)),
      ),
    );
  }

  /** Call once the identity has feature level 2, so that no older release is a peer or can open the directory. */
  reachLevelTwo(): void {
    this.tuning.promptTicks = TUNING.promptTicks;
    this.storage.journal.isEnabled = true;
  }

  /** Stops every group, and flushes the logs and the vote table. */
  async close(): Promise<void> {
    const reason = new TowpathError('UNAVAILABLE', `Node ${this.nodeId} is shutting down.`);
    const running = [...this.groups.values()].filter((group) => !group.stopped);

    this.ticker.cancel();
    this.closed.abort(reason);

    await Promise.all(
      this.all.map(async (group) => {
        // What is flushed cannot be lost, so a clean stop makes no suspect, whatever the machine does next.
        if ((await this.closeGroup(group, reason)) && running.includes(group)) {
          this.noteCommitHint(group);
          this.votes.update(group.id, { skipsFlush: false });
        }
      }),
    );
    await this.storage.journal.close();
    await Promise.all([this.votes.close(), this.storage.marks.close()]);
  }

  /** Returns whether its log is flushed. */
  private closeGroup(group: Group, reason: TowpathError): Promise<boolean> {
    this.groups.delete(group.id);
    group.stop(reason);
    this.schedule(group);

    return group.close();
  }

  /**
   * The preferred leader does not wait for a timeout, which spreads leaders as placement meant them to be. A new
   * group has a client waiting for it, so there the next in line stands in for a node that is down.
   */
  private campaignIfFirst(group: Group, isNew: boolean): void {
    const first = group.membership.voters.find((voter) => !isNew || this.mesh.reaches(voter));

    group.step((raft) => {
      if (first === this.nodeId && this.votes.isComplete) {
        raft.campaign();
      }
    });
  }

  /**
   * The replica may come back with less than it acknowledged. Its peers forget what it told them only with the
   * connection, so that is closed, which also starts the election if it led.
   */
  private noteFailure(group: Group): void {
    this.votes.suspect(group.id);
    this.votes.update(group.id, { mayBeTorn: !isDamage(group.stopped?.cause) });
    this.schedule(group);
    group.membership.partners.forEach((node) =>
      this.mesh.linkTo(node)?.close(`a replica on node ${this.nodeId} failed`),
    );
  }

  private tick(): void {
    const nowMs = this.env.clock.monotonicMs();
    const groups = this.all.filter((group) => !group.isResting || hasTurn(group.id, this.lastTickMs, nowMs));

    const isDiskBusy = this.resources.files.checkIsBusy();

    this.lastTickMs = nowMs;
    this.fillingGroups = groups.filter((group) => group.isFilling).length;

    for (const group of groups) {
      const wasFilling = group.isFilling;

      group.tick(this.votes.isComplete, isDiskBusy);
      this.fillingGroups += Number(group.isFilling) - Number(wasFilling);
    }

    for (const group of this.active) {
      if (!group.stopped) {
        this.noteCommitHint(group);
      }
    }

    this.active.clear();

    if (++this.ticks % MARK_SYNC_TICKS === 0) {
      void this.storage.marks.sync();
    }

    // Without the vote table no group can go on safely.
    if (this.ticks % HINT_COPY_TICKS === 0) {
      this.votes.flush().catch((error: unknown) => this.groups.forEach((group) => group.fail(error)));
    }
  }

  private noteCommitHint({ id, commitHint }: Group): void {
    if (commitHint !== undefined) {
      this.storage.marks.raiseCommitHint(id, commitHint);
      this.keeper.noteCommitHint(id, commitHint);
    }
  }

  private receive(link: Link, frame: Buffer): void {
    for (const { group: id, message } of decodeMessages(frame)) {
      const group = this.groups.get(id);

      // A replica that fails on one message closes the link, and the rest of the frame dies with it.
      if (this.mesh.linkTo(link.peer) !== link) {
        return;
      }

      // For a group that is not running here, it is as if the message were lost.
      if (group !== undefined && !group.stopped) {
        group.receive(link.peer, message);
      } else if (
        message.type === 'heartbeat' &&
        this.votes.has(id) &&
        message.term >= this.votes.get(id).term
      ) {
        this.ledElsewhere.add(id);
      }
    }
  }

  private schedule(group: Group): void {
    if (this.scheduled.size === 0) {
      this.env.clock.defer(() => this.processScheduled());
    }

    this.scheduled.add(group);
  }

  private processScheduled(): void {
    const groups = [...this.scheduled];

    this.scheduled.clear();

    for (const group of groups) {
      group.process();
      this.active.add(group);
      this.heldBytes += group.heldBytes - (this.heldByGroup.get(group) ?? 0);
      this.heldByGroup.set(group, group.heldBytes);
    }

    this.outbox.flush();
  }

  private trackWrite(bytes: number, done: Promise<unknown>): void {
    const account = (change: number): void => {
      this.unwrittenBytes += change;
      this.mesh.setPaused(this.unwrittenBytes > MAX_UNWRITTEN_BYTES);
    };
    const release = (): void => account(-bytes);

    account(bytes);
    done.then(release, release);
  }
}

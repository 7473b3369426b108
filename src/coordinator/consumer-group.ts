// The members of one consumer group, and its rebalances.
//
//   Empty ──▶ PreparingRebalance ──▶ CompletingRebalance ──▶ Stable
//             all join again, or     the leader's assignments
//             their time runs out    are being awaited and stored
//
// A member that joins, changes or leaves takes the group back to PreparingRebalance, which the others learn by their
// next heartbeat. A generation is stored before any member has its assignment, so the next coordinator goes on with it.

import { create } from '@bufbuild/protobuf';
import { assert, present } from '../base/assert.js';
import { randomId } from '../base/ids.js';
import { MIB } from '../base/units.js';
import type { Timer } from '../env/clock.js';
import type { Env } from '../env/env.js';
import { type StoredGeneration, StoredGenerationSchema } from '../gen/towpath/internal/v1/partition_pb.js';
import { chooseProtocol, Member, weightOf } from './member.js';
import type {
  Claim,
  GenerationClaim,
  GroupState,
  Join,
  Joined,
  JoinOutcome,
  Refusal,
  Sync,
  Synced,
} from './protocol.js';

const MAX_MEMBERS = 1000;
const MAX_PROTOCOLS = 32;

/** About what an id that has been offered takes in memory. */
const OFFER_BYTES = 512;

/** For the members' metadata, and again for their assignments. A generation must fit one entry. */
const MAX_BYTES = 4 * MIB;

/** An empty group waits this long after each new member, so that those who start together need one rebalance. */
const GATHER_MS = 300;

/** A member's id begins with no more of its client's. */
const MAX_ID_PREFIX_LENGTH = 200;

export interface GroupHooks {
  /** Resolves with nothing once the generation is committed. */
  store(generation: StoredGeneration): Promise<Refusal | undefined>;

  /** The group has no member, and nothing that is still to be stored. */
  onIdle(): void;
}

export class ConsumerGroup {
  state: GroupState = 'Empty';
  generation = 0;
  protocolType = '';
  protocol = '';
  readonly members = new Map<string, Member>();

  private leaderId = '';

  /** Ids that have been handed out to be joined with, each with the timer that takes it back. */
  private readonly offeredIds = new Map<string, Timer>();

  /** Ends the wait for the members that have not joined, or not synced. */
  private deadline: Timer | undefined;
  private gathering: Timer | undefined;
  private unstored = 0;

  constructor(
    private readonly env: Pick<Env, 'clock' | 'random'>,
    private readonly hooks: GroupHooks,
    stored: StoredGeneration = create(StoredGenerationSchema),
  ) {
    this.generation = stored.number;
    this.protocolType = stored.protocolType;
    this.protocol = stored.protocol;
    this.leaderId = stored.leaderId;
    this.state = stored.members.length > 0 ? 'Stable' : 'Empty';

    for (const member of stored.members) {
      this.add(member.id, { ...member, instanceId: member.instanceId }).assignment = member.assignment;
    }
  }

  get isIdle(): boolean {
    return this.state === 'Empty' && this.offeredIds.size === 0 && this.unstored === 0;
  }

  get weight(): number {
    return [...this.members.values()].reduce(
      (total, { profile }) => total + weightOf(profile),
      this.protocolType.length + this.offeredIds.size * OFFER_BYTES,
    );
  }

  join(join: Join): JoinOutcome | Promise<JoinOutcome> {
    const isNew = join.memberId === '' || this.offeredIds.has(join.memberId);
    const known = isNew ? this.staticMember(join) : this.find(join);

    if (typeof known === 'string') {
      return known;
    }

    const refusal = this.whyNotAdmit(join, known);

    if (refusal !== undefined) {
      return refusal;
    }

    if (known !== undefined && !isNew) {
      return this.rejoin(known, join);
    }

    const id = join.memberId || this.newId(join);

    if (join.memberId === '' && join.instanceId === undefined && join.takesIdFirst) {
      this.offeredIds.set(
        id,
        this.env.clock.after(join.sessionTimeoutMs, () => this.withdraw(id)),
      );

      return { idToJoinWith: id };
    }

    this.offeredIds.get(id)?.cancel();
    this.offeredIds.delete(id);
    this.protocolType = join.protocolType;

    return known === undefined ? this.admit(id, join) : this.replace(known, id, join);
  }

  sync(sync: Sync): Synced | Refusal | Promise<Synced | Refusal> {
    const member = this.findInGeneration(sync);
    const { protocolType = this.protocolType, protocol = this.protocol } = sync;

    if (typeof member === 'string') {
      return member;
    }

    if (protocolType !== this.protocolType || protocol !== this.protocol) {
      return 'INCONSISTENT_GROUP_PROTOCOL';
    }

    if (this.state === 'PreparingRebalance') {
      return 'REBALANCE_IN_PROGRESS';
    }

    const assigns = member.id === this.leaderId && !member.hasSynced;

    member.hasSynced = true;

    if (this.state === 'Stable') {
      return { protocolType, protocol, assignment: member.assignment };
    }

    const synced = member.sync.begin();

    if (assigns) {
      void this.assign(sync.assignments);
    }

    return synced;
  }

  heartbeat(claim: GenerationClaim): Refusal | undefined {
    const member = this.findInGeneration(claim);

    if (typeof member === 'string') {
      return member;
    }

    return this.state === 'PreparingRebalance' ? 'REBALANCE_IN_PROGRESS' : undefined;
  }

  /** An operator removes a static member by its instance alone. */
  leave(claim: Claim): Refusal | undefined {
    if (this.offeredIds.has(claim.memberId)) {
      this.withdraw(claim.memberId);

      return undefined;
    }

    const member =
      claim.memberId === '' ? (this.staticMember(claim) ?? 'UNKNOWN_MEMBER_ID') : this.find(claim);

    if (typeof member === 'string') {
      return member;
    }

    this.expel([member]);

    return undefined;
  }

  /** One who is no member may commit only for a group that has none. A member may until it has joined again. */
  whyNotCommit(claim: GenerationClaim): Refusal | undefined {
    if (claim.generation < 0 && this.state === 'Empty') {
      return undefined;
    }

    const member = this.findInGeneration(claim);

    if (typeof member === 'string') {
      return member;
    }

    return this.state === 'CompletingRebalance' ? 'REBALANCE_IN_PROGRESS' : undefined;
  }

  /** A producer need not say whose offsets it commits, and one that does cannot be told to wait for a rebalance. */
  whyNotStage(claim: GenerationClaim): Refusal | undefined {
    const isNameless = claim.generation < 0 && claim.memberId === '' && claim.instanceId === undefined;
    const refusal = isNameless ? undefined : this.whyNotCommit(claim);

    return refusal === 'REBALANCE_IN_PROGRESS' ? undefined : refusal;
  }

  close(): void {
    this.members.forEach((member) => member.close('NOT_COORDINATOR'));
    [this.deadline, this.gathering, ...this.offeredIds.values()].forEach((timer) => timer?.cancel());
    this.members.clear();
    this.state = 'Empty';
  }

  private staticMember({ instanceId }: Claim): Member | undefined {
    return instanceId === undefined
      ? undefined
      : [...this.members.values()].find(({ profile }) => profile.instanceId === instanceId);
  }

  private find(claim: Claim): Member | Refusal {
    const member = this.members.get(claim.memberId);

    if (claim.instanceId === undefined || claim.instanceId === member?.profile.instanceId) {
      return member ?? 'UNKNOWN_MEMBER_ID';
    }

    return this.staticMember(claim) === undefined ? 'UNKNOWN_MEMBER_ID' : 'FENCED_INSTANCE_ID';
  }

  /** Any request in the right generation is as good as a heartbeat. */
  private findInGeneration(claim: GenerationClaim): Member | Refusal {
    const member = this.find(claim);

    if (typeof member === 'string' || claim.generation !== this.generation) {
      return typeof member === 'string' ? member : 'ILLEGAL_GENERATION';
    }

    member.noteAlive();

    return member;
  }

  private whyNotAdmit(join: Join, known: Member | undefined): Refusal | undefined {
    const others = [...this.members.values()].filter((member) => member !== known);
    const isShared = (name: string): boolean =>
      others.every((other) => other.metadataFor(name) !== undefined);
    const isOtherType =
      join.protocolType === '' || (others.length > 0 && join.protocolType !== this.protocolType);

    if (
      isOtherType ||
      join.protocols.length > MAX_PROTOCOLS ||
      !join.protocols.some(({ name }) => isShared(name))
    ) {
      return 'INCONSISTENT_GROUP_PROTOCOL';
    }

    const count = others.length + (join.memberId === '' ? this.offeredIds.size : 0);
    const bytes = others.reduce((total, { profile }) => total + weightOf(profile), weightOf(join));

    return count >= MAX_MEMBERS || bytes > MAX_BYTES ? 'GROUP_MAX_SIZE_REACHED' : undefined;
  }

  private newId({ instanceId, clientId }: Join): string {
    return `${(instanceId ?? clientId).slice(0, MAX_ID_PREFIX_LENGTH)}-${randomId(this.env.random)}`;
  }

  private add(id: string, profile: Member['profile']): Member {
    const member = new Member(this.env.clock, id, profile, (silent) => this.expel([silent]));

    this.members.set(id, member);

    return member;
  }

  private admit(id: string, join: Join): Promise<JoinOutcome> {
    if (this.state === 'Empty' || this.gathering !== undefined) {
      this.gathering?.cancel();
      this.gathering = this.env.clock.after(GATHER_MS, () => {
        this.gathering = undefined;
        this.completeIfAllJoined();
      });
    }

    return this.awaitGeneration(this.add(id, join));
  }

  /** One that has only missed its answer gets that again. A leader that joins again wants to assign again. */
  private rejoin(member: Member, join: Join): JoinOutcome | Promise<JoinOutcome> {
    const isSame = member.hasProtocols(join.protocols);
    const isRepeat =
      this.state === 'CompletingRebalance' || (this.state === 'Stable' && member.id !== this.leaderId);

    member.profile = { ...join, instanceId: member.profile.instanceId };
    member.noteAlive();

    return isSame && isRepeat ? this.joinedAs(member) : this.awaitGeneration(member);
  }

  /** A static member that has restarted takes its own place and its assignment, unless the group must change its protocol. */
  private async replace(former: Member, id: string, join: Join): Promise<JoinOutcome> {
    const wasLeader = former.id === this.leaderId;
    const member = this.add(id, join);

    former.close('FENCED_INSTANCE_ID');
    this.members.delete(former.id);
    member.assignment = former.assignment;
    member.hasSynced = true;
    this.leaderId = wasLeader ? id : this.leaderId;

    if (this.state !== 'Stable' || chooseProtocol([...this.members.values()]) !== this.protocol) {
      return this.awaitGeneration(member);
    }

    const joined = { ...this.joinedAs(member), formerLeaderId: wasLeader ? former.id : undefined };

    return (await this.store()) ?? joined;
  }

  private awaitGeneration(member: Member): Promise<JoinOutcome> {
    const joined = member.join.begin();

    this.rebalance();

    return joined;
  }

  private withdraw(offeredId: string): void {
    this.offeredIds.get(offeredId)?.cancel();
    this.offeredIds.delete(offeredId);
    this.completeIfAllJoined();
    this.noteIfIdle();
  }

  private expel(members: readonly Member[]): void {
    for (const member of members) {
      member.close('UNKNOWN_MEMBER_ID');
      this.members.delete(member.id);
    }

    this.rebalance();
  }

  private rebalance(): void {
    if (this.state !== 'PreparingRebalance') {
      this.state = 'PreparingRebalance';
      this.members.forEach((member) => member.sync.end('REBALANCE_IN_PROGRESS'));
      this.setDeadline(() => this.completeWithoutLatecomers());
    }

    this.completeIfAllJoined();
  }

  private setDeadline(onDue: () => void): void {
    const timeouts = [...this.members.values()].map(({ profile }) => profile.rebalanceTimeoutMs);

    this.deadline?.cancel();
    this.deadline = this.env.clock.after(Math.max(0, ...timeouts), onDue);
  }

  private completeIfAllJoined(): void {
    const isAwaitingMore =
      this.members.size > 0 && (this.offeredIds.size > 0 || this.gathering !== undefined);

    if (
      this.state === 'PreparingRebalance' &&
      !isAwaitingMore &&
      [...this.members.values()].every(({ join }) => join.isWaiting)
    ) {
      this.beginGeneration();
    }
  }

  /** A static member is given partitions for as long as its session lasts, since it may only be restarting. */
  private completeWithoutLatecomers(): void {
    for (const member of this.members.values()) {
      if (!member.join.isWaiting && member.profile.instanceId === undefined) {
        member.close('UNKNOWN_MEMBER_ID');
        this.members.delete(member.id);
      }
    }

    if (this.members.size === 0 || [...this.members.values()].some(({ join }) => join.isWaiting)) {
      this.beginGeneration();
    } else {
      this.setDeadline(() => this.completeWithoutLatecomers());
    }
  }

  private beginGeneration(): void {
    const joined = [...this.members.values()].filter(({ join }) => join.isWaiting);

    assert(this.state === 'PreparingRebalance', 'a generation begins with a rebalance');
    [this.deadline, this.gathering].forEach((timer) => timer?.cancel());
    this.gathering = undefined;
    this.generation = (this.generation + 1) % 2 ** 31;
    this.leaderId = (joined.find(({ id }) => id === this.leaderId) ?? joined[0])?.id ?? '';
    this.protocol = chooseProtocol([...this.members.values()]);

    if (joined.length === 0) {
      this.state = 'Empty';

      return void this.store();
    }

    this.state = 'CompletingRebalance';
    this.members.forEach((member) => (member.hasSynced = !joined.includes(member)));

    joined.forEach((member) => member.join.end(this.joinedAs(member)));
    this.setDeadline(() => {
      const unsynced = [...this.members.values()].filter(({ hasSynced }) => !hasSynced);

      return unsynced.length > 0 ? this.expel(unsynced) : undefined;
    });
  }

  private joinedAs({ id: memberId }: Member): Joined {
    const { generation, protocolType, protocol, leaderId } = this;
    const members = (memberId === leaderId ? [...this.members.values()] : []).map((member) => ({
      memberId: member.id,
      instanceId: member.profile.instanceId,
      metadata: present(member.metadataFor(protocol), "every member knows its group's protocol"),
    }));

    return { memberId, generation, protocolType, protocol, leaderId, members };
  }

  private async assign(assignments: Sync['assignments']): Promise<void> {
    const { generation, protocolType, protocol } = this;
    const isTooLarge = [...assignments.values()].reduce((total, { length }) => total + length, 0) > MAX_BYTES;

    this.members.forEach((member) => (member.assignment = Uint8Array.from(assignments.get(member.id) ?? [])));

    const refusal = isTooLarge ? 'GROUP_MAX_SIZE_REACHED' : await this.store();

    if (this.state !== 'CompletingRebalance' || this.generation !== generation) {
      return;
    }

    for (const { sync, assignment } of this.members.values()) {
      sync.end(refusal ?? { protocolType, protocol, assignment });
    }

    if (refusal === undefined) {
      this.state = 'Stable';
    } else {
      this.rebalance();
    }
  }

  private async store(): Promise<Refusal | undefined> {
    const { generation: number, protocolType, protocol, leaderId } = this;
    const members = [...this.members.values()].map((member) => member.toStored());

    this.unstored += 1;

    const refusal = await this.hooks.store(
      create(StoredGenerationSchema, { number, protocolType, protocol, leaderId, members }),
    );

    this.unstored -= 1;
    this.noteIfIdle();

    return refusal;
  }

  private noteIfIdle(): void {
    if (this.isIdle) {
      this.hooks.onIdle();
    }
  }
}

// The cluster's metadata, as every node derives it from the metadata log. Applying a command never fails: all
// checking is done by the leader, before it is appended.

import { create, fromBinary, mergeFromBinary } from '@bufbuild/protobuf';
import { assert, present } from '../base/assert.js';
import { TowpathError } from '../base/error.js';
import { levelFromWire } from '../base/feature-level.js';
import { type GroupId, groupIdOf, type NodeId, partitionOf, topicIdOf } from '../base/ids.js';
import { checkSubscriptionName } from '../base/subscription-name.js';
import { ROOT } from '../base/topic-name.js';
import type { AccessEdit } from '../gen/towpath/internal/v1/access_pb.js';
import {
  type Ban,
  type Layout,
  type MemberEdit,
  MetadataCommandSchema,
  type MetadataSnapshot,
  MetadataSnapshotSchema,
  type Removal,
  type StoredNode,
  type StoredRestore,
  type StoredRoster,
  StoredRosterSchema,
  type StoredSubscription,
  type StoredTopic,
} from '../gen/towpath/internal/v1/metadata_pb.js';
import { NodeState } from '../gen/towpath/v1/cluster_pb.js';
import type { StateMachine } from '../replication/applier.js';
import { piecesOf } from '../replication/pieces.js';
import { AccessState } from './access/access-state.js';
import { Changes, type Inbox } from './changes.js';
import { destinationOf, type Placement } from './cluster/placement.js';
import { Tally } from './cluster/planner.js';
import { idsIn } from './cluster/roster.js';
import { Sites } from './cluster/sites.js';
import { StoredBytes } from './stored-bytes.js';
import { encodeSnapshot } from './snapshot.js';
import { applyMemberEdit } from './subscriptions/member-edit.js';
import {
  deadLetterTopicName,
  REDRIVE_PARTITION,
  type SubscriptionInfo,
  subscriptionInfoOf,
  subscriptionKey,
  subscriptionNotFound,
} from './subscriptions/subscription-info.js';
import { SubscriptionTable } from './subscriptions/subscription-table.js';
import { type TopicInfo, TopicTree } from './topics/topic-tree.js';

export { type TopicInfo, topicNotFound } from './topics/topic-tree.js';

/** A retry is recognised for as long as its request is among this many latest changes. */
const MAX_SERVED_REQUESTS = 1024;

export const RESTORE_UNFINISHED =
  'The cluster is being restored from a backup, and is not open for use yet. ' +
  'Wait for "towpath backup restore", or run it again if it was interrupted.';

export function groupsOf({ id, placements }: TopicInfo): GroupId[] {
  return placements.map((_, partition) => groupIdOf(id, partition));
}

export class MetadataState extends TopicTree implements StateMachine {
  /** Empty until the cluster has been founded. */
  clusterId = '';

  /** Ids are never reused, so a lower one that nothing has belongs to something deleted. */
  nextSubscriptionId = 1;

  /** Totals that decisions rest on. */
  partitionCount = 0;
  readonly storedBytes = new StoredBytes();
  readonly tally = new Tally([]);

  readonly access = new AccessState();

  /** Replaced on each change. */
  roster = create(StoredRosterSchema);
  sites = new Sites();
  readonly nodes = new Map<NodeId, StoredNode>();
  readonly subscriptions = new SubscriptionTable();
  readonly subscriptionsById: ReadonlyMap<number, SubscriptionInfo> = this.subscriptions.byId;
  readonly subscriptionsByKey: ReadonlyMap<string, SubscriptionInfo> = this.subscriptions.byKey;

  /** The topic or subscription that each recent request concerned, oldest first. */
  readonly servedRequests = new Map<string, number>();

  /** Absent unless the cluster was filled from a backup, or is being. */
  restoration: StoredRestore | undefined;

  private readonly inboxes = new Set<Inbox>();

  /** Meanwhile nothing but the import may touch topics and subscriptions. */
  get isRestoring(): boolean {
    return this.restoration?.isFinished === false;
  }

  /** Those that may be given replicas. */
  get activeNodes(): NodeId[] {
    return idsIn(this.roster.nodes, NodeState.ACTIVE);
  }

  checkIsOpen(): void {
    if (this.isRestoring) {
      throw new TowpathError('RESTORE_UNFINISHED', RESTORE_UNFINISHED);
    }
  }

  get deadNodes(): NodeId[] {
    return this.roster.nodes.filter(({ isDead }) => isDead).map(({ id }) => id);
  }

  banOn({ directoryId }: { readonly directoryId: string }): Ban | undefined {
    return this.roster.bans.find((ban) => ban.directoryId === directoryId);
  }

  placementOf(group: GroupId): Placement | undefined {
    return this.topicsById.get(topicIdOf(group))?.placements[partitionOf(group)];
  }

  existingSubscription(wanted: { readonly topic: string; readonly name: string }): SubscriptionInfo {
    const names = { name: checkSubscriptionName(wanted.name), topic: this.existingTopic(wanted.topic).name };
    const subscription = this.subscriptionsByKey.get(subscriptionKey(names));

    if (subscription === undefined) {
      throw subscriptionNotFound(names);
    }

    return subscription;
  }

  /** The latest state of a subscription that was known before. Throws if it has been deleted since. */
  latestOfSubscription(known: Pick<SubscriptionInfo, 'id' | 'topic' | 'name'>): SubscriptionInfo {
    const subscription = this.subscriptionsById.get(known.id);

    if (subscription === undefined) {
      throw subscriptionNotFound(known);
    }

    return subscription;
  }

  isSubscriptionDeleted(id: number): boolean {
    return id < this.nextSubscriptionId && !this.subscriptionsById.has(id);
  }

  deadLettersOf({ id }: Pick<SubscriptionInfo, 'id'>): TopicInfo | undefined {
    return this.topicsByName.get(deadLetterTopicName(id));
  }

  /** The partitions that a subscription delivers from: those in its scope, and then its redriven dead letters. */
  sourcesOf(subscription: SubscriptionInfo): GroupId[] {
    const deadLetters = this.deadLettersOf(subscription);
    const inScope = this.topicsIn(subscription.topic, subscription.settings.scope).flatMap(groupsOf);

    return deadLetters === undefined ? inScope : [...inScope, groupIdOf(deadLetters.id, REDRIVE_PARTITION)];
  }

  /** It begins with everything in it, and is told of each change until it is closed. */
  openInbox(): Inbox {
    const inbox = { changes: new Changes() };

    this.inboxes.add(inbox);
    this.noteEverything([inbox]);

    return inbox;
  }

  closeInbox(inbox: Inbox): void {
    this.inboxes.delete(inbox);
  }

  apply({ payload }: { readonly payload: Uint8Array }): void {
    const { requestId, change, access } = fromBinary(MetadataCommandSchema, payload);

    assert((change.case ?? access) !== undefined, 'a metadata command is one that this release knows');

    if (access !== undefined) {
      this.access.apply(access);
      this.noteAccess(access);
      this.topicsVersion += 1;
    }

    switch (change.case) {
      case 'found':
        this.replaceWith(change.value);
        break;
      case 'layOut':
        this.layOut(change.value);
        this.remember(requestId, 0);
        break;
      case 'putTopic':
        this.remember(requestId, this.changeTopic(change.value).id);
        break;
      case 'putSubscription':
        this.remember(requestId, this.putSubscription(change.value).id);
        break;
      case 'editMembers':
        this.editMembers(change.value);
        break;
      case 'putRestore':
        this.restoration = change.value;
        this.noteEverything();
        break;
      case 'raiseFeatureLevel':
        this.featureLevel = change.value;
        this.passFieldsDown();
        this.topicsVersion += 1;
        break;
      case 'remove':
        this.remove(change.value);
        this.remember(requestId, 0);
        break;
      case undefined:
        this.remember(requestId, 0);
        break;
    }
  }

  snapshotInPieces(): Iterable<Uint8Array> {
    return encodeSnapshot(this.whole());
  }

  *restoreInPieces(bytes: Uint8Array): Iterable<Uint8Array> {
    const snapshot = create(MetadataSnapshotSchema);

    for (const piece of piecesOf(bytes, MetadataSnapshotSchema)) {
      mergeFromBinary(MetadataSnapshotSchema, snapshot, piece);
      yield piece;
    }

    this.replaceWith(snapshot);
  }

  restore(bytes: Uint8Array): void {
    this.replaceWith(fromBinary(MetadataSnapshotSchema, bytes));
  }

  whole(): MetadataSnapshot {
    return create(MetadataSnapshotSchema, {
      clusterId: this.clusterId,
      featureLevel: this.featureLevel,
      nextTopicId: this.nextTopicId,
      roster: this.roster,
      topics: [...this.topicsById.values()].map((topic) => topic.stored),
      leftLists: [...this.leftLists.values()],
      nextSubscriptionId: this.nextSubscriptionId,
      subscriptions: [...this.subscriptionsById.values()].map(({ stored }) => stored),
      access: this.access.snapshot(),
      nextPrincipalId: this.access.nextPrincipalId,
      restore: this.restoration,
      served: [...this.servedRequests].map(([requestId, subjectId]) => ({ requestId, subjectId })),
    });
  }

  replaceWith(snapshot: MetadataSnapshot): void {
    const { clusterId, nextTopicId, nextSubscriptionId, roster, topics, subscriptions, served } = snapshot;

    this.subscriptionsById.forEach(({ id }) => this.removeSubscription(id));
    this.topicsById.forEach((topic) => this.noteTopic(topic, undefined));
    [this.topicsById, this.topicsByName, this.servedRequests].forEach((table) => table.clear());

    this.topicsVersion += 1;
    this.clusterId = clusterId;
    this.featureLevel = levelFromWire(snapshot.featureLevel);
    this.restoration = snapshot.restore;
    this.access.restore(snapshot.access, snapshot.nextPrincipalId);
    this.nextTopicId = Math.max(nextTopicId, 1);
    this.nextSubscriptionId = Math.max(nextSubscriptionId, 1);
    this.putRoster(roster ?? create(StoredRosterSchema));
    this.leftLists = new Map(snapshot.leftLists.map((list) => [list.name, list]));

    topics.forEach((topic) => this.putTopic(topic));

    // A subtopic may have come before its parent. Its revision already counts what it inherits.
    this.passFieldsDown(0);
    subscriptions.forEach((subscription) => this.putSubscription(subscription));
    served.forEach(({ requestId, subjectId }) => this.remember(requestId, subjectId));
  }

  protected override putTopic(stored: StoredTopic): TopicInfo {
    const before = this.topicsById.get(stored.topic?.id ?? 0);
    const topic = super.putTopic(stored);

    this.noteTopic(before, topic);

    return topic;
  }

  private putRoster(roster: StoredRoster): void {
    this.noteEverything();
    this.roster = roster;
    this.sites = new Sites(roster.nodes);
    this.nodes.clear();
    roster.nodes.forEach((node) => this.nodes.set(node.id, node));
  }

  private layOut({ roster, placements }: Layout): void {
    const moved = new Map(placements.map(({ group, placement }) => [Number(group), placement]));

    if (roster !== undefined) {
      this.putRoster(roster);
    }

    for (const id of new Set([...moved.keys()].map(topicIdOf))) {
      const { stored } = present(this.topicsById.get(id), 'a partition that moves has a topic');

      this.putTopic({
        ...stored,
        placements: stored.placements.map(
          (placement, partition) => moved.get(groupIdOf(id, partition)) ?? placement,
        ),
      });
    }
  }

  private putSubscription(stored: StoredSubscription): SubscriptionInfo {
    const subscription = subscriptionInfoOf(stored);
    const before = this.subscriptionsById.get(subscription.id);

    this.subscriptions.put(subscription);
    this.nextSubscriptionId = Math.max(this.nextSubscriptionId, subscription.id + 1);
    this.noteSubscription(before, subscription);

    return subscription;
  }

  private editMembers(edit: MemberEdit): void {
    const before = present(this.subscriptionsById.get(edit.subscriptionId), 'members have a subscription');
    const { stored, concerned } = applyMemberEdit(before.stored, edit);

    this.subscriptions.put({ ...before, stored });
    this.storedBytes.replace(before.stored, stored);
    this.inboxes.forEach(({ changes }) => concerned.forEach((id) => changes.members.add(id)));
  }

  private remove({ topicIds, subscriptionIds }: Removal): void {
    topicIds.forEach((id) => this.noteTopic(this.topicsById.get(id), undefined));
    this.removeTopics(topicIds);
    subscriptionIds.forEach((id) => this.removeSubscription(id));
  }

  private removeSubscription(id: number): void {
    const subscription = present(this.subscriptionsById.get(id), 'a deleted subscription existed');

    this.subscriptions.delete(subscription);
    this.noteSubscription(subscription, undefined);
  }

  private noteSubscription(before: SubscriptionInfo | undefined, after: SubscriptionInfo | undefined): void {
    this.storedBytes.replace(before?.stored, after?.stored);

    for (const { changes } of this.inboxes) {
      [before, after].forEach((subscription) => subscription && changes.addWithMembers(subscription));
    }
  }

  private noteTopic(before: TopicInfo | undefined, after: TopicInfo | undefined): void {
    const topic = present(after ?? before, 'a deleted topic existed');

    this.partitionCount += (after?.placements.length ?? 0) - (before?.placements.length ?? 0);
    this.storedBytes.replace(before?.stored, after?.stored);
    before?.placements.forEach((placement) => this.tally.add(destinationOf(placement), -1));
    after?.placements.forEach((placement) => this.tally.add(destinationOf(placement)));
    this.inboxes.forEach(({ changes }) => changes.topics.set(topic.id, topic));
    this.noteName(topic.name);
  }

  /** A grant bears on its own part of the tree. A principal or a role may bear on any. */
  private noteAccess({ putGrants, removeGrants, ...rest }: AccessEdit): void {
    const others = [rest.putPrincipals, rest.removePrincipalIds, rest.putRoles, rest.removeRoles].flat();
    const names = others.length > 0 ? [ROOT] : [...putGrants, ...removeGrants].map(({ topic }) => topic);

    new Set(names).forEach((name) => this.noteName(name));
  }

  private noteName(name: string): void {
    for (const { id } of this.subscriptions.touching(name)) {
      this.inboxes.forEach(({ changes }) => changes.subscriptions.add(id));
    }
  }

  private noteEverything(inboxes: Iterable<Inbox> = this.inboxes): void {
    for (const { changes } of inboxes) {
      changes.isWhole = true;
      this.topicsById.forEach((topic) => changes.topics.set(topic.id, topic));
      this.subscriptionsById.forEach((subscription) => changes.addWithMembers(subscription));
    }
  }

  private remember(requestId: string, subjectId: number): void {
    if (requestId !== '') {
      this.servedRequests.set(requestId, subjectId);
    }

    if (this.servedRequests.size > MAX_SERVED_REQUESTS) {
      this.servedRequests.delete(this.servedRequests.keys().next().value as string);
    }
  }
}

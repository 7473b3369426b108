// Decides who belongs to a subscription's group, and who owns each partition.

import { create, equals } from '@bufbuild/protobuf';
import { quote, TowpathError } from '../../base/error.js';
import { type GroupId, topicIdOf } from '../../base/ids.js';
import { AssignmentSchema, StoredSubscriptionSchema } from '../../gen/towpath/internal/v1/metadata_pb.js';
import type { MemberChange } from '../../gen/towpath/internal/v1/peer_pb.js';
import type { Member } from '../../gen/towpath/v1/subscription_pb.js';
import { assignPartitions } from './assignment.js';
import { type DecisionContext, type Decision, putSubscription, removal } from '../decision.js';
import type { MetadataState } from '../state.js';
import type { SubscriptionInfo } from './subscription-info.js';

const MAX_MEMBERS = 1000;

/** Of members and assigned partitions together. A node's share fits its memory, and the whole fits one peer frame. */
const ROOM_PER_NODE = 10_000;
const MAX_CLUSTER_ROOM = 100_000;

export function decideMemberChange({ state }: DecisionContext, change: MemberChange): Decision {
  const subscription = state.subscriptionsById.get(change.subscriptionId);

  if (subscription === undefined) {
    return { subjectId: change.subscriptionId };
  }

  const { stored, settings, id } = subscription;
  const sources = state.sourcesOf(subscription);
  const members = membersAfter(stored.members, change);

  if (members.length === 0 && !settings.durable) {
    return { subjectId: id, change: removal(state, [], [subscription]) };
  }

  if (members.length > stored.members.length) {
    checkRoom(state, subscription, sources.length);
  }

  // The redrive queue is nearly always empty, and must not take the place of a real partition.
  const isRedrive = (group: GroupId): boolean => topicIdOf(group) === state.deadLettersOf(subscription)?.id;
  const kinds = [sources.filter((group) => !isRedrive(group)), sources.filter(isRedrive)];
  const changed = { ...stored, members, ...reassign(subscription, change, members, kinds) };

  return equals(StoredSubscriptionSchema, stored, changed) ? { subjectId: id } : putSubscription(changed);
}

function membersAfter(members: readonly Member[], { member, joins, leavingIds }: MemberChange): Member[] {
  const staying = members.filter(({ id }) => !leavingIds.includes(id));

  if (member !== undefined && joins && !staying.some(({ id }) => id === member.id)) {
    return [...staying, member];
  }

  return staying.map((other) => (other.id === member?.id ? member : other));
}

/** Each kind of partition is shared out by itself. */
function reassign(
  { stored }: SubscriptionInfo,
  { member: heir, leavingIds }: MemberChange,
  members: readonly Member[],
  kinds: readonly GroupId[][],
): Pick<SubscriptionInfo['stored'], 'assignments' | 'epoch'> {
  const responsive = members.filter(({ stalled }) => !stalled);
  const eligible = (responsive.length > 0 ? responsive : members).map(({ id }) => id);
  const positions = new Map(members.map(({ id }, position) => [id, position]));
  const before = new Map(
    stored.assignments.map(({ group, member, epoch }) => [
      Number(group),
      { owner: stored.members[member]?.id ?? '', epoch },
    ]),
  );
  const inherited = new Map(
    [...before].map(([group, { owner }]) => [group, heir && leavingIds.includes(owner) ? heir.id : owner]),
  );
  const nextEpoch = stored.epoch + 1n;

  const assignments = kinds
    .flatMap((partitions) => [...assignPartitions(partitions, eligible, inherited)])
    .sort(([left], [right]) => left - right)
    .map(([group, owner]) => {
      const earlier = before.get(group);
      const epoch = earlier?.owner === owner ? earlier.epoch : nextEpoch;

      return create(AssignmentSchema, { group: BigInt(group), member: positions.get(owner), epoch });
    });

  return {
    assignments,
    epoch: assignments.some(({ epoch }) => epoch === nextEpoch) ? nextEpoch : stored.epoch,
  };
}

function checkRoom(state: MetadataState, { name, stored }: SubscriptionInfo, sourceCount: number): void {
  const total = [...state.subscriptionsById.values()].reduce(
    (sum, other) => sum + other.stored.assignments.length + other.stored.members.length,
    sourceCount - stored.assignments.length,
  );

  if (stored.members.length >= MAX_MEMBERS) {
    throw new TowpathError(
      'LIMIT_REACHED',
      `Subscription ${quote(name)} has ${MAX_MEMBERS} members, which is the most. Use fewer.`,
    );
  }

  const room = Math.min(state.nodes.size * ROOM_PER_NODE, MAX_CLUSTER_ROOM);

  if (total >= room) {
    throw new TowpathError(
      'LIMIT_REACHED',
      `The cluster can keep at most ${room} members and assigned partitions. ` +
        `Connect to fewer subscriptions${room < MAX_CLUSTER_ROOM ? ', or add a node' : ''}.`,
    );
  }
}

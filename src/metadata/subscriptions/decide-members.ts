// Decides who belongs to a subscription's group, and who owns each partition.

import { create, equals } from '@bufbuild/protobuf';
import { quote, TowpathError } from '../../base/error.js';
import { FeatureLevel } from '../../base/feature-level.js';
import { type GroupId, topicIdOf } from '../../base/ids.js';
import {
  AssignmentSchema,
  type MemberEdit,
  MemberEditSchema,
} from '../../gen/towpath/internal/v1/metadata_pb.js';
import type { MemberChange } from '../../gen/towpath/internal/v1/peer_pb.js';
import { type Member, MemberSchema } from '../../gen/towpath/v1/subscription_pb.js';
import { assignPartitions } from './assignment.js';
import { type DecisionContext, type Decision, putSubscription, removal } from '../decision.js';
import type { MetadataState } from '../state.js';
import { applyMemberEdit, membersAfter } from './member-edit.js';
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
  const asked = new Set(change.leavingIds);
  const leavingIds = stored.members.filter((other) => asked.has(other.id)).map((other) => other.id);
  const member = memberToPut(stored.members, change);
  const members = membersAfter(stored.members, { member, leavingIds });

  if (members.length === 0 && !settings.durable) {
    return { subjectId: id, change: removal(state, [], [subscription]) };
  }

  if (members.length > stored.members.length) {
    checkRoom(state, subscription, sources.length);
  }

  // The redrive queue is nearly always empty, and must not take the place of a real partition.
  const deadLettersId = state.deadLettersOf(subscription)?.id;
  const isRedrive = (group: GroupId): boolean => topicIdOf(group) === deadLettersId;
  const kinds = [sources.filter((group) => !isRedrive(group)), sources.filter(isRedrive)];
  const edit = create(MemberEditSchema, {
    subscriptionId: id,
    leavingIds,
    member,
    ...reassign(subscription, change, members, kinds),
  });

  if (
    member === undefined &&
    leavingIds.length + edit.assignments.length + edit.unassignedGroups.length === 0
  ) {
    return { subjectId: id };
  }

  return state.featureLevel >= FeatureLevel.two
    ? { subjectId: id, change: { case: 'editMembers', value: edit } }
    : putSubscription(applyMemberEdit(stored, edit).stored);
}

/** Nothing if the member is listed as it asks to be, or is not listed and does not join. */
function memberToPut(
  members: readonly Member[],
  { member, joins, leavingIds }: MemberChange,
): Member | undefined {
  if (member === undefined) {
    return undefined;
  }

  const listed = leavingIds.includes(member.id) ? undefined : members.find(({ id }) => id === member.id);

  return (listed === undefined ? joins : !equals(MemberSchema, listed, member)) ? member : undefined;
}

/** Each kind of partition is shared out by itself. */
function reassign(
  { stored }: SubscriptionInfo,
  { member: heir, leavingIds }: MemberChange,
  members: readonly Member[],
  kinds: readonly GroupId[][],
): Pick<MemberEdit, 'assignments' | 'unassignedGroups' | 'epoch'> {
  const responsive = members.filter(({ stalled }) => !stalled);
  const eligible = (responsive.length > 0 ? responsive : members).map(({ id }) => id);
  const before = new Map(
    stored.assignments.map(({ group, member }) => [Number(group), stored.members[member]?.id ?? '']),
  );
  const inherited = new Map(
    [...before].map(([group, owner]) => [group, heir && leavingIds.includes(owner) ? heir.id : owner]),
  );
  const after = new Map(
    kinds.flatMap((partitions) => [...assignPartitions(partitions, eligible, inherited)]),
  );
  const epoch = stored.epoch + 1n;

  const assignments = [...after]
    .filter(([group, owner]) => before.get(group) !== owner || leavingIds.includes(owner))
    .map(([group, owner]) => {
      const member = members.findIndex(({ id }) => id === owner);

      return create(AssignmentSchema, { group: BigInt(group), member, epoch });
    });

  return {
    assignments,
    unassignedGroups: [...before.keys()].filter((group) => !after.has(group)).map(BigInt),
    epoch: assignments.length > 0 ? epoch : stored.epoch,
  };
}

function checkRoom(state: MetadataState, { name, stored }: SubscriptionInfo, sourceCount: number): void {
  const total = state.subscriptions.memberAndAssignmentCount + sourceCount - stored.assignments.length;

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

// The whole metadata must fit one peer frame of 32 MiB, or a node that needs its checkpoint could never catch up. Grants and
// principals are bounded to 8 MiB each. Topics, subscriptions and members may be long as well as many, so they share a bound here.

import { create, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { TowpathError } from '../base/error.js';
import { formatSize, MIB } from '../base/units.js';
import {
  type Assignment,
  AssignmentSchema,
  type LeftList,
  LeftListSchema,
  type StoredSubscription,
  StoredSubscriptionSchema,
  type StoredTopic,
  StoredTopicSchema,
} from '../gen/towpath/internal/v1/metadata_pb.js';
import {
  type Member,
  MemberSchema,
  type Subscription,
  SubscriptionSchema,
} from '../gen/towpath/v1/subscription_pb.js';
import type { Decision } from './decision.js';
import type { MetadataState } from './state.js';
import { applyMemberEdit } from './subscriptions/member-edit.js';

const MAX_BYTES = 12 * MIB;

/** So that what is there can still be altered, after the cluster has added moves, assignments and dead letters' topics. */
const LEEWAY_BYTES = 3 * MIB;

type Stored = StoredTopic | StoredSubscription | LeftList | Subscription | Member | Assignment;

/** What is stored is replaced, and never changed. */
const sizes = new WeakMap<Stored, number>();

function sizeOf(stored: Stored | undefined): number {
  if (stored === undefined) {
    return 0;
  }

  const size = sizes.get(stored) ?? measure(stored);

  sizes.set(stored, size);

  return size;
}

/** A subscription is measured by its parts, since a join replaces few of them. */
function measure(stored: Stored): number {
  const withinSubscription = (part: MessageInitShape<typeof StoredSubscriptionSchema>): number =>
    toBinary(StoredSubscriptionSchema, create(StoredSubscriptionSchema, part)).length;

  switch (stored.$typeName) {
    case StoredTopicSchema.typeName:
      return toBinary(StoredTopicSchema, stored).length;
    case LeftListSchema.typeName:
      return toBinary(LeftListSchema, stored).length;
    case SubscriptionSchema.typeName:
      return withinSubscription({ subscription: stored });
    case MemberSchema.typeName:
      return withinSubscription({ members: [stored] });
    case AssignmentSchema.typeName:
      return withinSubscription({ assignments: [stored] });
    case StoredSubscriptionSchema.typeName:
      return [stored.subscription, ...stored.members, ...stored.assignments].reduce(
        (total, part) => total + sizeOf(part),
        withinSubscription({ ...stored, subscription: undefined, members: [], assignments: [] }),
      );
  }
}

/** The size of all topics and subscriptions. Only the leader asks for it, so nothing is measured until then. */
export class StoredBytes {
  private readonly unmeasured = new Set<Stored>();
  private measuredBytes = 0;

  get total(): number {
    this.unmeasured.forEach((stored) => (this.measuredBytes += sizeOf(stored)));
    this.unmeasured.clear();

    return this.measuredBytes;
  }

  replace(before: Stored | undefined, after: Stored | undefined): void {
    if (before !== undefined && !this.unmeasured.delete(before)) {
      this.measuredBytes -= sizeOf(before);
    }

    if (after !== undefined) {
      this.unmeasured.add(after);
    }
  }
}

function totalOf({ storedBytes, leftLists }: MetadataState): number {
  return [...leftLists.values()].reduce((total, list) => total + sizeOf(list), storedBytes.total);
}

function growthOf(
  state: MetadataState,
  { change, subjectId }: Decision,
): { bytes: number; isAddition: boolean } {
  if (change?.case === 'putTopic') {
    const before = state.topicsById.get(subjectId)?.stored;

    return {
      bytes: sizeOf(change.value) - sizeOf(before),
      isAddition: before === undefined,
    };
  }

  const before = state.subscriptionsById.get(subjectId)?.stored;
  const edited =
    before && change?.case === 'editMembers' ? applyMemberEdit(before, change.value).stored : undefined;
  const after = change?.case === 'putSubscription' ? change.value : edited;

  if (after !== undefined) {
    const isAddition = before === undefined || after.members.length > before.members.length;

    // Otherwise only its settings count. A leave, a new assignment or a seek is never refused.
    const bytes = isAddition
      ? sizeOf(after) - sizeOf(before)
      : sizeOf(after.subscription) - sizeOf(before.subscription);

    return { bytes, isAddition };
  }

  return { bytes: 0, isAddition: false };
}

/** Returns the decision, unless it would take the metadata past its bound. */
export function withinBudget(state: MetadataState, decision: Decision): Decision {
  const { bytes, isAddition } = growthOf(state, decision);

  if (bytes > 0 && totalOf(state) + bytes > MAX_BYTES + (isAddition ? 0 : LEEWAY_BYTES)) {
    throw new TowpathError(
      'LIMIT_REACHED',
      `The cluster can keep ${formatSize(MAX_BYTES)} of topics, subscriptions and members, with their names and settings. ` +
        'Delete some that are not used.',
    );
  }

  return decision;
}

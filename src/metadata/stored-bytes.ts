// Measures the topics and subscriptions in the metadata, for the bound on their size.

import { create, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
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

type Stored = StoredTopic | StoredSubscription | LeftList | Subscription | Member | Assignment;

/** What is stored is replaced, and never changed. */
const sizes = new WeakMap<Stored, number>();

export function sizeOf(stored: Stored | undefined): number {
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

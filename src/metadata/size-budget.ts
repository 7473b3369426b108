// The whole metadata must fit one peer frame of 32 MiB, or a node that needs its checkpoint could never catch up. Grants and
// principals are bounded to 8 MiB each. Topics, subscriptions and members may be long as well as many, so they share a bound here.

import { type DescMessage, type MessageShape, toBinary } from '@bufbuild/protobuf';
import { TowpathError } from '../base/error.js';
import { formatSize, MIB } from '../base/units.js';
import {
  LeftListSchema,
  StoredSubscriptionSchema,
  StoredTopicSchema,
} from '../gen/towpath/internal/v1/metadata_pb.js';
import { SubscriptionSchema } from '../gen/towpath/v1/subscription_pb.js';
import type { Decision } from './decision.js';
import type { MetadataState } from './state.js';

const MAX_BYTES = 12 * MIB;

/** So that what is there can still be altered, after the cluster has added moves, assignments and dead letters' topics. */
const LEEWAY_BYTES = 3 * MIB;

/** What is stored is replaced, and never changed. */
const sizes = new WeakMap<object, number>();

function sizeOf<Schema extends DescMessage>(
  schema: Schema,
  stored: MessageShape<Schema> | undefined,
): number {
  if (stored === undefined) {
    return 0;
  }

  const size = sizes.get(stored) ?? toBinary(schema, stored).length;

  sizes.set(stored, size);

  return size;
}

function totalOf({ topicsById, subscriptionsById, leftLists }: MetadataState): number {
  let total = 0;

  topicsById.forEach(({ stored }) => (total += sizeOf(StoredTopicSchema, stored)));
  subscriptionsById.forEach(({ stored }) => (total += sizeOf(StoredSubscriptionSchema, stored)));
  leftLists.forEach((list) => (total += sizeOf(LeftListSchema, list)));

  return total;
}

function growthOf(
  state: MetadataState,
  { change, subjectId }: Decision,
): { bytes: number; isAddition: boolean } {
  if (change?.case === 'putTopic') {
    const before = state.topicsById.get(subjectId)?.stored;

    return {
      bytes: sizeOf(StoredTopicSchema, change.value) - sizeOf(StoredTopicSchema, before),
      isAddition: before === undefined,
    };
  }

  if (change?.case === 'putSubscription') {
    const before = state.subscriptionsById.get(subjectId)?.stored;
    const isAddition = before === undefined || change.value.members.length > before.members.length;

    // Otherwise only its settings count. A leave, a new assignment or a seek is never refused.
    const bytes = isAddition
      ? sizeOf(StoredSubscriptionSchema, change.value) - sizeOf(StoredSubscriptionSchema, before)
      : sizeOf(SubscriptionSchema, change.value.subscription) -
        sizeOf(SubscriptionSchema, before.subscription);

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

// The whole metadata must fit one peer frame of 32 MiB, or a node that needs its checkpoint could never catch up. Grants and
// principals are bounded to 8 MiB each. Topics, subscriptions and members may be long as well as many, so they share a bound here.

import { TowpathError } from '../base/error.js';
import { formatSize, MIB } from '../base/units.js';
import type { Decision } from './decision.js';
import type { MetadataState } from './state.js';
import { sizeOf } from './stored-bytes.js';
import { applyMemberEdit } from './subscriptions/member-edit.js';

const MAX_BYTES = 12 * MIB;

/** So that what is there can still be altered, after the cluster has added moves, assignments and dead letters' topics. */
const LEEWAY_BYTES = 3 * MIB;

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

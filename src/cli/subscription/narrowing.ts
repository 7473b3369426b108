// Asks before `towpath sub alter` makes a subscription pass over messages that it has not read yet.

import { isInScope } from '../../base/topic-name.js';
import type { SubscriptionDescription, SubscriptionSettings } from '../../client/index.js';
import { confirm } from '../terminal/confirm.js';
import { nameInFull } from './name.js';

export function passesOverUnread(
  current: SubscriptionDescription,
  { filterTag, scope = current.scope }: SubscriptionSettings,
): boolean {
  const isFiltered = Boolean(filterTag) && filterTag !== current.filterTag;

  return current.partitions.some(
    ({ topic, lag }) =>
      lag !== 0 && (isFiltered || (topic !== null && !isInScope(topic, current.topic, scope))),
  );
}

export async function confirmNarrowing(
  current: SubscriptionDescription,
  settings: SubscriptionSettings,
): Promise<void> {
  if (passesOverUnread(current, settings)) {
    await confirm(
      `make ${nameInFull(current.topic, current.name)} pass over the unread messages that its new filter or scope leaves out`,
    );
  }
}

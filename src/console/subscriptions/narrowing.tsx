// Asks before an edit makes a subscription pass over messages that it has not read yet.

import { scopeFromWire } from '../../base/scope-codec.js';
import { isInScope } from '../../base/topic-name.js';
import type { Subscription, SubscriptionSettings } from '../../gen/towpath/v1/subscription_pb.js';
import { api } from '../data/api.js';
import { plural } from '../data/format.js';
import { ask } from '../ui/dialog.js';
import { progressOf } from './progress.js';

/** Resolves with whether to go ahead. */
export async function mayNarrow(
  { topic, name }: Subscription,
  { filterTag, scope }: SubscriptionSettings,
): Promise<boolean> {
  const isDropped = (source: string): boolean =>
    scope !== undefined && source !== '' && !isInScope(source, topic, scopeFromWire(scope));

  if (!filterTag && scope === undefined) {
    return true;
  }

  const { partitions } = await api.admin.getSubscription({ topic, name });
  const { lag, unanswered } = progressOf(partitions.filter((one) => filterTag || isDropped(one.topic)));
  const unread = unanswered > 0 ? 'messages' : plural(lag, 'message');

  return (
    (lag === 0 && unanswered === 0) ||
    ask({
      title: 'Pass over unread messages?',
      body: filterTag
        ? `${name} has ${unread} left to read. From now on it passes over those without the tag ${filterTag}, and any outside its scope.`
        : `${name} has ${unread} left to read in topics that the new scope leaves out. It loses its place there.`,
      action: 'Pass over them',
      danger: true,
    })
  );
}

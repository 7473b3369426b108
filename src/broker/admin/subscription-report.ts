// The admin calls that look at subscriptions.

import { create } from '@bufbuild/protobuf';
import { messageOf } from '../../base/error.js';
import type { GroupId } from '../../base/ids.js';
import { checkTopicName, isInScope } from '../../base/topic-name.js';
import { SECOND_MS } from '../../base/units.js';
import { throwIfAborted, withTimeout } from '../../base/wait.js';
import type { Clock } from '../../env/clock.js';
import { SubscriptionState } from '../../gen/towpath/v1/broker_pb.js';
import { DeliveryType } from '../../gen/towpath/v1/record_pb.js';
import * as wire from '../../gen/towpath/v1/subscription_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import { shownUrl } from '../../metadata/subscriptions/push-url.js';
import {
  filterTagsOf,
  stateOf,
  type SubscriptionInfo,
  subscriptionKey,
} from '../../metadata/subscriptions/subscription-info.js';
import { withValuesHidden } from '../../settings/push-headers.js';
import { sourceOf } from '../../subscription/source.js';
import { type AtWindow, inspectWindow } from '../../subscription/window-calls.js';
import type { Context } from '../rpc/handler.js';
import { pageOf } from './paging.js';

/** Long enough to ride out an election. */
const INSPECT_TIMEOUT_MS = 3 * SECOND_MS;

/** Keeps a response under 4 MiB. */
const MAX_PARTITIONS_WITH_STUCK = 100;

export function describeSubscription(subscription: SubscriptionInfo, wallMs: number): wire.Subscription {
  const { description, stored, type } = subscription;
  const settings = description.settings && {
    ...description.settings,
    url: shownUrl(subscription.settings.url),
    headers: create(wire.FixedHeadersSchema, { entries: withValuesHidden(subscription.settings.headers) }),
  };
  const overlaps = stored.formerSecret.length > 0 && wallMs < stored.overlapEndTimeMs;

  return {
    ...description,
    settings,
    overlapEndTimeMs: overlaps ? stored.overlapEndTimeMs : undefined,
    type,
    state: stateOf(subscription, wallMs),
    memberCount: stored.members.length,
  };
}

export class SubscriptionReporter {
  constructor(
    private readonly clock: Clock,
    private readonly metadata: Metadata,
    private readonly atWindow: AtWindow,
  ) {}

  async list(
    request: wire.ListSubscriptionsRequest,
    { caller: { permit, permits }, signal }: Context,
  ): Promise<wire.ListSubscriptionsResponse> {
    const { clock, metadata } = this;
    const root = request.topic === '' ? undefined : checkTopicName(request.topic);
    const { isStale } = await metadata.refresh(signal);
    const matches = [...metadata.state.subscriptionsById.values()]
      .filter(({ topic, name }) => name.startsWith(request.prefix) && isInScope(topic, root ?? topic, 'tree'))
      .filter((subscription) => permits.whyNotUse(permit, subscription) === undefined);
    const { items, nextPageToken } = pageOf(matches, subscriptionKey, request);

    return create(wire.ListSubscriptionsResponseSchema, {
      subscriptions: items.map((subscription) => describeSubscription(subscription, clock.wallMs())),
      nextPageToken,
      stale: isStale,
    });
  }

  async get(
    request: wire.GetSubscriptionRequest,
    { caller: { permit }, signal }: Context,
  ): Promise<wire.GetSubscriptionResponse> {
    const { clock, metadata } = this;
    const { subscription, isStale } = await metadata.subscription(request, signal);
    const { members, assignments } = subscription.stored;
    const owners = new Map(
      assignments.map(({ group, member, epoch }) => [Number(group), { member: members[member]?.id, epoch }]),
    );
    const all = await Promise.all(
      metadata.state.sourcesOf(subscription).map(async (group) =>
        create(wire.SubscriptionPartitionSchema, {
          ...sourceOf(metadata.state, group),
          ...owners.get(group),
          ...(await this.inspect(subscription, group, signal)),
        }),
      ),
    );
    const partitions = all.filter(({ topic, redrive }) => redrive || permit.maySee(topic));
    const tags = filterTagsOf(subscription.settings);

    // A stuck record shows its key. One in the redrive queue may be of any topic that the subscription has covered.
    const showsStuck = partitions.filter(
      ({ topic, redrive, progress }) =>
        progress?.stuck.length &&
        !(redrive ? permit.whyNotManageTree(subscription.topic) : permit.whyNotRead(topic, tags)),
    );
    const kept = new Set(showsStuck.slice(0, MAX_PARTITIONS_WITH_STUCK));

    partitions
      .filter((partition) => !kept.has(partition))
      .forEach(({ progress }) => progress?.stuck.splice(0));

    return create(wire.GetSubscriptionResponseSchema, {
      subscription: describeSubscription(subscription, clock.wallMs()),
      members,
      partitions,
      stale: isStale,
    });
  }

  private async inspect(
    subscription: SubscriptionInfo,
    group: GroupId,
    signal: AbortSignal,
  ): Promise<Pick<wire.SubscriptionPartition, 'progress' | 'obstacle'>> {
    const { clock, atWindow } = this;

    try {
      const { progress, obstacle } = await withTimeout(clock, INSPECT_TIMEOUT_MS, [signal], (limit) =>
        inspectWindow({ clock, atWindow }, subscription.id, group, limit),
      );

      return {
        progress,
        obstacle: progress?.lag ? (whyIdle(subscription, progress.inFlight, clock.wallMs()) ?? obstacle) : '',
      };
    } catch (error) {
      throwIfAborted(signal);

      return { obstacle: `The partition's leader does not answer. ${messageOf(error)}` };
    }
  }
}

function whyIdle(subscription: SubscriptionInfo, inFlight: number, wallMs: number): string | undefined {
  const state = stateOf(subscription, wallMs);

  if (state !== SubscriptionState.ACTIVE) {
    return state === SubscriptionState.PAUSED
      ? 'The subscription is paused.'
      : 'The subscription has expired. Messages from before that wait for a renewal, and later ones will be skipped.';
  }

  // What is in flight without a member has been pulled.
  return subscription.type === DeliveryType.PULL && subscription.stored.members.length + inFlight === 0
    ? 'No member is connected.'
    : undefined;
}

// Decides the changes to a subscription that an admin asks for.

import { create } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { quote, TowpathError } from '../../base/error.js';
import { FeatureLevel } from '../../base/feature-level.js';
import { checkSubscriptionName } from '../../base/subscription-name.js';
import { checkTrimmed } from '../../base/tag.js';
import { checkTopicName } from '../../base/topic-name.js';
import { MAX_TIMESTAMP_MS } from '../../base/units.js';
import {
  type SeekPlan,
  type StoredSubscription,
  StoredSubscriptionSchema,
} from '../../gen/towpath/internal/v1/metadata_pb.js';
import type { FinishedSeek, SubscriptionChange } from '../../gen/towpath/internal/v1/peer_pb.js';
import { Order } from '../../gen/towpath/v1/broker_pb.js';
import {
  type CreateSubscriptionRequest,
  type RotateSubscriptionSecretRequest,
  SubscriptionSettingsSchema,
  type UpdateSubscriptionRequest,
} from '../../gen/towpath/v1/subscription_pb.js';
import { type DecisionContext, type Decision, overlapEndOf, putSubscription, removal } from '../decision.js';
import { requireFeatureLevel } from '../feature-level.js';
import { changesByMask } from '../field-mask.js';
import { invalidSetting } from '../../settings/invalid-setting.js';
import { checkNoCycle } from '../topics/flows.js';
import { hasHeaders, HEADERS_FEATURE, headersAfter } from './push-headers.js';
import { deliveryTypeOf, leavesTheCluster } from './push-settings.js';
import type { MetadataState } from '../state.js';
import { type SubscriptionInfo, subscriptionKey } from './subscription-info.js';
import { SUBSCRIPTION_SETTINGS, type SubscriptionSettings } from '../../settings/subscription.js';
import { checkSubscriptionSettings, subscriptionSettingsToWire } from './subscription-settings.js';

const MAX_TOPIC_SUBSCRIPTIONS = 500;
const MAX_CLUSTER_SUBSCRIPTIONS = 10_000;

export function decideSubscription(context: DecisionContext, change: SubscriptionChange): Decision {
  const { state, wallMs, author } = context;
  const { request, seekPlan, basis } = change;

  if (request.case === 'create') {
    return decideCreate(context, request.value, change);
  }

  const current = state.existingSubscription(present(request.value, 'a change has its request'));
  const { id, stored, description } = current;

  // The node that took the call may have looked before this subscription was made.
  if (!author.manages && author.id !== stored.creatorId) {
    throw new TowpathError(
      'PERMISSION_DENIED',
      `Subscription ${quote(current.name)} was created by another. To change it takes a manage grant.`,
    );
  }

  if (request.case === 'delete') {
    return { subjectId: id, change: removal(state, [], [current]) };
  }

  if (request.case === 'rotateSecret') {
    return decideRotation(current, request.value, change.secret, wallMs);
  }

  const takesOver = request.case === 'update' && request.value.takeOver;
  const subscription = { ...description, creator: takesOver ? author.name : description.creator };
  const creatorId = takesOver ? author.id : stored.creatorId;

  if (
    basis?.id !== id ||
    basis.settings?.scope !== description.settings?.scope ||
    basis.expireTimeMs !== description.expireTimeMs
  ) {
    throw new TowpathError(
      'CONFLICT',
      `Subscription ${quote(current.name)} was changed meanwhile. Try again.`,
    );
  }

  if (request.case === 'update') {
    const settings = updatedSettings(current, request.value);

    checkLevel(context, settings);
    checkForwarding(context, current.topic, settings, current);
    subscription.settings = subscriptionSettingsToWire(settings);
  }

  if (request.case === 'renew') {
    subscription.expireTimeMs = checkExpiry(request.value.expireTimeMs, wallMs);
  }

  return putSubscription(withSeek({ ...stored, subscription, creatorId }, seekPlan));
}

export function decideFinishedSeek({ state }: DecisionContext, finished: FinishedSeek): Decision {
  const stored = state.subscriptionsById.get(finished.subscriptionId)?.stored;
  const isPending = stored?.pendingSeek !== undefined && stored.seekNumber === finished.seekNumber;

  return isPending
    ? putSubscription({ ...stored, pendingSeek: undefined })
    : { subjectId: finished.subscriptionId };
}

export function initialSettings(
  state: MetadataState,
  request: CreateSubscriptionRequest,
): SubscriptionSettings {
  const given = SUBSCRIPTION_SETTINGS.fromWire(request.settings);
  const settings = { ...SUBSCRIPTION_SETTINGS.defaults, ...given };
  const partitions = state
    .topicsIn(checkTopicName(request.topic), settings.scope)
    .flatMap(({ placements }) => placements);

  checkSubscriptionSettings(settings);

  return leavesTheCluster(settings) && partitions.length > 1
    ? { ...settings, order: given.order ?? Order.KEY }
    : settings;
}

export function updatedSettings(
  current: SubscriptionInfo,
  request: UpdateSubscriptionRequest,
): SubscriptionSettings {
  const given = SUBSCRIPTION_SETTINGS.fromWire(request.settings);
  const changes = changesByMask<SubscriptionSettings>(
    SubscriptionSettingsSchema,
    request.updateMask,
    given,
    SUBSCRIPTION_SETTINGS.defaults,
  );
  const headers = headersAfter(changes.headers, changes.url ?? current.settings.url, current.settings);
  const settings = { ...current.settings, ...changes, headers };

  checkSubscriptionSettings(settings);
  checkTrimmed([settings.filterTag], [current.settings.filterTag]);

  if (deliveryTypeOf(settings) !== current.type) {
    throw invalidSetting(
      `Subscription ${quote(current.name)} cannot change its type of delivery. Create another subscription.`,
    );
  }

  if (settings.durable !== current.settings.durable) {
    throw invalidSetting(
      `Subscription ${quote(current.name)} cannot change whether it is durable. Create another subscription.`,
    );
  }

  return settings;
}

function decideCreate(
  context: DecisionContext,
  request: CreateSubscriptionRequest,
  { seekPlan, secret }: SubscriptionChange,
): Decision {
  const { state, wallMs, author } = context;
  const name = checkSubscriptionName(request.name);
  const topic = state.existingTopic(request.topic).name;
  const settings = initialSettings(state, request);
  const existing = state.subscriptionsByKey.get(subscriptionKey({ topic, name }));

  if (existing !== undefined && request.ifNotExists) {
    return { subjectId: existing.id };
  }

  if (existing !== undefined) {
    throw new TowpathError(
      'SUBSCRIPTION_EXISTS',
      `Topic ${quote(topic)} already has a subscription ${quote(name)}. Use it, or choose another name.`,
    );
  }

  checkTrimmed([settings.filterTag], []);
  checkRoom(state, topic);
  checkLevel(context, settings);
  checkForwarding(context, topic, settings, undefined);

  const stored = create(StoredSubscriptionSchema, {
    secret: settings.url === '' ? undefined : secret,
    creatorId: author.id,
    nonce: state.featureLevel >= FeatureLevel.two ? state.clusterId.slice(0, 12) : undefined,
    subscription: {
      topic,
      name,
      id: state.nextSubscriptionId,
      creator: author.name,
      createTimeMs: BigInt(wallMs),
      expireTimeMs: checkExpiry(request.expireTimeMs, wallMs),
      settings: subscriptionSettingsToWire({
        ...settings,
        headers: headersAfter(settings.headers, settings.url, undefined),
      }),
    },
  });

  return putSubscription(withSeek(stored, seekPlan));
}

function checkLevel(context: DecisionContext, settings: SubscriptionSettings): void {
  if (hasHeaders(settings)) {
    requireFeatureLevel(context, FeatureLevel.two, HEADERS_FEATURE);
  }
}

/** A target that has been deleted since does not stand in the way of other changes. */
function checkForwarding(
  context: DecisionContext,
  root: string,
  { toTopic: into, scope }: SubscriptionSettings,
  current: SubscriptionInfo | undefined,
): void {
  if (into !== '' && into !== current?.settings.toTopic) {
    context.state.existingTopic(into);
  }

  if (into !== '') {
    checkNoCycle(context, { root, scope, into }, { subscriptionId: current?.id });
  }
}

function decideRotation(
  { name, settings, stored }: SubscriptionInfo,
  { overlapMs }: RotateSubscriptionSecretRequest,
  secret: Uint8Array,
  wallMs: number,
): Decision {
  if (settings.url === '') {
    throw invalidSetting(`Subscription ${quote(name)} posts to no URL, and so has no signing secret.`);
  }

  return putSubscription({
    ...stored,
    secret,
    formerSecret: stored.secret,
    overlapEndTimeMs: overlapEndOf(overlapMs, wallMs),
  });
}

function withSeek(stored: StoredSubscription, seekPlan: SeekPlan | undefined): StoredSubscription {
  if (seekPlan === undefined || seekPlan.steps.length === 0) {
    return stored;
  }

  if (stored.pendingSeek !== undefined) {
    throw new TowpathError(
      'BUSY',
      'An earlier create, seek or renew has not reached every partition yet. Check "towpath cluster health".',
    );
  }

  return { ...stored, seekNumber: stored.seekNumber + 1, pendingSeek: seekPlan };
}

function checkExpiry(expireTimeMs: bigint | undefined, wallMs: number): bigint | undefined {
  if (expireTimeMs !== undefined && (expireTimeMs <= wallMs || expireTimeMs > MAX_TIMESTAMP_MS)) {
    throw invalidSetting('An expiry must be a time to come. Give a later one, or none.');
  }

  return expireTimeMs;
}

function checkRoom({ subscriptions, subscriptionsById }: MetadataState, topic: string): void {
  const siblings = subscriptions.on(topic);

  if (siblings.length >= MAX_TOPIC_SUBSCRIPTIONS || subscriptionsById.size >= MAX_CLUSTER_SUBSCRIPTIONS) {
    throw new TowpathError(
      'LIMIT_REACHED',
      `A topic can have at most ${MAX_TOPIC_SUBSCRIPTIONS} subscriptions, and the cluster ${MAX_CLUSTER_SUBSCRIPTIONS}. ` +
        'Delete one that is not used.',
    );
  }
}

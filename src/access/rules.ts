// The rules of who may do what. A rule gives the reason for a denial, or nothing. It runs on current metadata, before
// anything is looked up, so that a denial does not tell what exists.
//
// A rule is the door. What a list or a stream then holds is checked item by item, where it is put together.

import { create, equals } from '@bufbuild/protobuf';
import { quote } from '../base/error.js';
import { scopeFromWire } from '../base/scope-codec.js';
import { checkSubscriptionName } from '../base/subscription-name.js';
import { checkTopicName, checkTreeName, parentOf, ROOT } from '../base/topic-name.js';
import {
  type ExplainGrantsRequest,
  RightsSchema,
  type UpdateUserRequest,
} from '../gen/towpath/v1/access_pb.js';
import type {
  CreateTopicRequest,
  DeleteTopicRequest,
  UpdateTopicRequest,
} from '../gen/towpath/v1/admin_pb.js';
import type { ReadRequest } from '../gen/towpath/v1/broker_pb.js';
import type { GetMetricHistoryRequest } from '../gen/towpath/v1/monitor_pb.js';
import type {
  CreateSubscriptionRequest,
  UpdateSubscriptionRequest,
} from '../gen/towpath/v1/subscription_pb.js';
import { DEFAULT_APPLICATION } from '../metadata/access/access-state.js';
import { ownerRights } from '../metadata/access/decide-grant.js';
import { updatedSettings } from '../metadata/subscriptions/decide-subscription.js';
import {
  filterTagsOf,
  type SubscriptionInfo,
  subscriptionKey,
} from '../metadata/subscriptions/subscription-info.js';
import type { Proof } from './authenticator.js';
import type { Permit } from './permit.js';
import type { Permits } from './permits.js';

export interface Requester {
  readonly permit: Permit;
  readonly permits: Permits;
  readonly proof: Proof;
}

export type Rule<Request> = (requester: Requester, request: Request) => string | undefined;

type Names = { readonly topic: string; readonly name: string };

export const anyone = (): undefined => undefined;
export const admins = ({ permit }: Requester): string | undefined => permit.whyNotAdmin();

export const managers = ({ permit }: Requester): string | undefined =>
  permit.managesAnything
    ? undefined
    : `${permit.title} has no manage grant on any topic, which this call needs.`;

export const selfOrAdmins: Rule<{ readonly name: string }> = ({ permit }, { name }) =>
  name === permit.principal.name ? undefined : permit.whyNotAdmin();

/** A wider read passes over the topics that the caller may not read, as long as there is one that it may. */
export function read(
  { permit, permits }: Requester,
  { topic, scope, tags }: ReadRequest,
): string | undefined {
  const root = checkTopicName(topic);
  const refusal = permit.whyNotRead(root, tags);
  const hasAny = (): boolean =>
    permits.state.topicsIn(root, scopeFromWire(scope)).some(({ name }) => !permit.whyNotRead(name, tags));

  return refusal === undefined || hasAny() ? undefined : refusal;
}

export function createTopic(requester: Requester, request: CreateTopicRequest): string | undefined {
  const { permit, permits } = requester;
  const name = checkTopicName(request.name);
  const notManager = permit.whyNotManageTree(name);

  if (request.ifNotExists && permits.state.topicsByName.has(name)) {
    return permit.whyNotSee(name);
  }

  if (notManager === undefined) {
    return logTopic(requester, request);
  }

  if (!permit.rightsOn(parentOf(name) ?? ROOT).publish || !permit.rightsOn(name).publish) {
    return `Creating a topic takes a publish grant above it, or a manage grant. ${notManager}`;
  }

  const { logTopic: into, exemptSubtopics } = request.settings ?? {};

  return into || exemptSubtopics?.names.length || givesAnything(requester, name, request)
    ? `A subtopic has the owner and the grants from above. To choose its owner, permission, tags, log topic or exempt subtopics takes more. ${notManager}`
    : undefined;
}

/** Whether a request asks for an owner or for rights that do not pass down to the new topic anyway. */
function givesAnything(
  { permit, permits: { state } }: Requester,
  name: string,
  { ownership }: CreateTopicRequest,
): boolean {
  const parent = state.topicAbove(name);
  const application = ownership?.application || (parent?.application ?? DEFAULT_APPLICATION);
  const inherited = state.access.nearestGrant(name, `app ${application}`)?.rights ?? create(RightsSchema);
  const owners = parent === undefined ? [DEFAULT_APPLICATION, permit.principal.name] : [parent.application];

  return !owners.includes(application) || !equals(RightsSchema, inherited, ownerRights(inherited, ownership));
}

export function updateTopic(requester: Requester, request: UpdateTopicRequest): string | undefined {
  const { permit } = requester;
  const name = checkTopicName(request.name);

  return (
    (request.ownership ? permit.whyNotManageTree(name) : permit.whyNot('manage', name)) ??
    logTopic(requester, request)
  );
}

/** Events have no tags. */
function logTopic(
  { permit }: Requester,
  { settings }: CreateTopicRequest | UpdateTopicRequest,
): string | undefined {
  return settings?.logTopic ? permit.whyNotWrite(checkTopicName(settings.logTopic), []) : undefined;
}

/** Even alone, a topic's end names the subscriptions below it. */
export function deleteTopic({ permit }: Requester, { name }: DeleteTopicRequest): string | undefined {
  return permit.whyNotManageTree(checkTopicName(name));
}

export const importInto: Rule<{ readonly topic: string }> = ({ permit }, { topic }) =>
  permit.whyNot('manage', checkTopicName(topic));

/** To create the topic takes what it takes of any manager. */
export function beginImport(requester: Requester, request: { readonly name: string }): string | undefined {
  const { permit, permits } = requester;
  const name = checkTopicName(request.name);

  return (
    permit.whyNot('manage', name) ??
    (permits.state.topicsByName.has(name) ? undefined : permit.whyNotManageTree(name))
  );
}

function find({ permits }: Requester, { topic, name }: Names): SubscriptionInfo | undefined {
  return permits.state.subscriptionsByKey.get(
    subscriptionKey({ topic: checkTopicName(topic), name: checkSubscriptionName(name) }),
  );
}

export function isCreator(requester: Requester, names: Names): boolean {
  return find(requester, names)?.stored.creatorId === requester.permit.principal.id;
}

export function use(requester: Requester, names: Names): string | undefined {
  const { permit, permits } = requester;
  const topic = checkTopicName(names.topic);
  const subscription = find(requester, names);

  if (permit.rightsOn(topic).manage) {
    return undefined;
  }

  return permit.whyNot('subscribe', topic) ?? (subscription && permits.whyNotUse(permit, subscription));
}

/** The call then makes the checks that a member passes, once it has found the subscription. */
export function consume({ permit }: Requester, { topic }: { readonly topic: string }): string | undefined {
  return permit.whyNot('subscribe', checkTopicName(topic));
}

/** A subscription may cover a subtree, so to change another's takes a manager of it all. */
export function control(requester: Requester, names: Names): string | undefined {
  const topic = checkTopicName(names.topic);
  const notManager = requester.permit.whyNotManageTree(topic);
  const isAnothers = find(requester, names) !== undefined && !isCreator(requester, names);

  return (
    notManager &&
    (requester.permit.whyNot('subscribe', topic) ??
      (isAnothers ? `Subscription ${quote(names.name)} was created by another. ${notManager}` : undefined))
  );
}

export function createSubscription(
  requester: Requester,
  request: CreateSubscriptionRequest,
): string | undefined {
  const { permit } = requester;
  const { filterTag = '', toTopic } = request.settings ?? {};

  if (request.ifNotExists && find(requester, request) !== undefined) {
    return use(requester, request);
  }

  return (
    permit.whyNotRead(checkTopicName(request.topic), filterTagsOf({ filterTag })) ??
    (toTopic ? permit.whyNot('publish', checkTopicName(toTopic)) : undefined)
  );
}

/** A change that would leave the subscription held is refused now, rather than found out later. */
export function updateSubscription(
  requester: Requester,
  request: UpdateSubscriptionRequest,
): string | undefined {
  const { permit, permits } = requester;
  const refusal = control(requester, request);
  const current = find(requester, request);

  if (refusal !== undefined || current === undefined) {
    return refusal;
  }

  const settings = updatedSettings(current, request);
  const creator = request.takeOver ? permit : permits.ofCreator(current);
  const isNew = (setting: 'filterTag' | 'toTopic'): boolean =>
    request.takeOver || settings[setting] !== current.settings[setting];

  // The records will be checked against the creator's tags, so whoever else redirects them must be held to none.
  const whyNotRedirect = (target: string): string | undefined =>
    creator.principal.id === permit.principal.id ? undefined : permit.whyNotWrite(target, []);

  return (
    (isNew('filterTag') ? creator.whyNotRead(current.topic, filterTagsOf(settings)) : undefined) ??
    (isNew('toTopic') && settings.toTopic !== ''
      ? (whyNotRedirect(settings.toTopic) ?? creator.whyNot('publish', settings.toTopic))
      : undefined)
  );
}

/** The sample of a subscription that forwards is a write to its target. */
export function testSubscription(requester: Requester, names: Names): string | undefined {
  const subscription = find(requester, names);
  const settings = subscription?.settings;

  return (
    control(requester, names) ??
    (subscription && settings?.toTopic
      ? requester.permits.ofCreator(subscription).whyNotWrite(settings.toTopic, filterTagsOf(settings))
      : undefined)
  );
}

export function getMetricHistory(
  requester: Requester,
  { topic, subscription: name }: GetMetricHistoryRequest,
): string | undefined {
  if (name !== '') {
    return use(requester, { topic, name });
  }

  return topic === ''
    ? requester.permit.whyNotManageTree(ROOT)
    : requester.permit.whyNotSee(checkTopicName(topic));
}

/** A session that was left open must not be enough to take an account for good. */
export function updateUser(
  { permit, proof }: Requester,
  { name, roles }: UpdateUserRequest,
): string | undefined {
  if (permit.isAdmin || name !== permit.principal.name || roles !== undefined) {
    return permit.whyNotAdmin();
  }

  return proof.kind === 'password'
    ? undefined
    : 'A new password takes the old one. Call with NAME:PASSWORD as the token.';
}

export function explainGrants(
  { permit }: Requester,
  { topic, subject }: ExplainGrantsRequest,
): string | undefined {
  const isOwn =
    subject.case === undefined ||
    (subject.case === 'role'
      ? permit.grantees.includes(`role ${subject.value}`)
      : subject.value === permit.principal.name);

  return isOwn ? undefined : permit.whyNot('manage', checkTreeName(topic));
}

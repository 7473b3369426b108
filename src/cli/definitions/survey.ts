// Reads through the API what a cluster is set up with.

import { TowpathError } from '../../base/error.js';
import { FeatureLevel } from '../../base/feature-level.js';
import type { Admin, Caller, Client, Subscription, Topic } from '../../client/index.js';
import { type Circumstances, DEFAULT_APPLICATION, type Values } from '../../offline/catalog.js';
import { Rehearsal } from '../../offline/rehearsal.js';
import { QUOTA_SETTINGS } from '../../settings/quota.js';
import { SUBSCRIPTION_SETTINGS } from '../../settings/subscription.js';
import { TOPIC_SETTINGS } from '../../settings/topic.js';
import { standInFor } from './push-secrets.js';
import { byKey, type Definitions, eachSection } from './sections.js';

const PLENTY_OF_NODES = Array.from({ length: 16 }, (_, index) => index + 1);

export interface Survey {
  readonly caller: Caller;
  readonly nodeCount: number;
  readonly definitions: Definitions;

  /** It begins with those. */
  readonly rehearsal: Rehearsal;
  readonly subscriptions: readonly Subscription[];
}

export function definitionsIn(rehearsal: Rehearsal): Definitions {
  return eachSection((section) => byKey(section, rehearsal.list(section.name)));
}

function onStale(): never {
  throw new TowpathError(
    'NO_LEADER',
    'No leader confirmed the definitions, so they may be out of date. Check "towpath cluster health".',
  );
}

function topicValues(topic: Topic): Values {
  const { name, application, partitionCount: partitions } = topic;

  return { name, application, ...TOPIC_SETTINGS.fromSdk({ ...topic, partitions }) };
}

function subscriptionValues(subscription: Subscription): Values {
  const { topic, name, url } = subscription;
  const held = SUBSCRIPTION_SETTINGS.convert(subscription, (row, value) =>
    value === null ? undefined : row.fromSdk(value),
  );

  return { topic, name, ...SUBSCRIPTION_SETTINGS.defaults, ...held, url: standInFor(url ?? '') };
}

function leftListsOf(topics: readonly Topic[]): Circumstances['leftLists'] {
  const existing = new Set(topics.map(({ name }) => name));
  const lists = new Map<string, { names: readonly string[]; heirs: Set<string> }>();

  for (const { name, inheritedSensitiveFields } of topics) {
    for (const { topic, names } of inheritedSensitiveFields.filter((list) => !existing.has(list.topic))) {
      lists.set(topic, { names, heirs: (lists.get(topic)?.heirs ?? new Set<string>()).add(name) });
    }
  }

  return lists;
}

/** Who manages only a subtree may not see the nodes. The rehearsal then has plenty, and no default counts on them. */
async function shapeOf(
  admin: Admin,
): Promise<{ featureLevel: number; activeNodes: number[]; nodeCount: number }> {
  try {
    const { nodes, featureLevel } = await admin.describeCluster();
    const activeNodes = nodes.filter(({ state }) => state === 'active').map(({ id }) => id);

    return { featureLevel, activeNodes, nodeCount: activeNodes.length };
  } catch (error) {
    if (TowpathError.from(error).reason !== 'PERMISSION_DENIED') {
      throw error;
    }

    return { featureLevel: FeatureLevel.two, activeNodes: PLENTY_OF_NODES, nodeCount: 1 };
  }
}

export async function surveyCluster({ admin, access }: Client): Promise<Survey> {
  const [caller, { featureLevel, activeNodes, nodeCount }] = await Promise.all([
    access.describeCaller(),
    shapeOf(admin),
  ]);
  const [topics, subscriptions, applications, roles, grants, quotas, users] = await Promise.all([
    admin.listTopics({ onStale }),
    admin.listSubscriptions({ onStale }),
    access.listApplications(),
    access.listRoles(),
    access.listGrants(),
    featureLevel < FeatureLevel.two ? [] : access.listQuotas(),
    caller.admin ? access.listUsers() : [],
  ]);

  const countedForDefault = quotas.find(({ name }) => name === DEFAULT_APPLICATION)?.usage.partitions;
  const ownedByDefault = topics
    .filter(({ application }) => application === DEFAULT_APPLICATION)
    .reduce((total, { partitionCount }) => total + partitionCount, 0);

  const rehearsal = new Rehearsal(
    {
      applications: applications.map(({ name }) => ({ name })),
      roles: roles.map(({ name }) => ({ name })),
      topics: topics.map(topicValues),
      subscriptions: subscriptions.map(subscriptionValues),
      grants: grants.map((grant) => ({
        ...grant,
        application: grant.application ?? '',
        role: grant.role ?? '',
      })),
      quotas: quotas
        .filter(({ own }) => Object.keys(own).length > 0)
        .map(({ name, own }) => ({ application: name, ...QUOTA_SETTINGS.fromSdk(own) })),
    },
    {
      featureLevel,
      activeNodes,
      users: users.map(({ name }) => name),
      leftLists: leftListsOf(topics),
      hasLentTopics: (countedForDefault ?? ownedByDefault) < ownedByDefault,
    },
    caller.name,
  );

  return {
    caller,
    nodeCount,
    definitions: definitionsIn(rehearsal),
    rehearsal,
    subscriptions,
  };
}

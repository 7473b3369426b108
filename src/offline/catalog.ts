// What a cluster is set up with, as plain values, and its way into and out of a copy of the metadata.

import { create } from '@bufbuild/protobuf';
import { isAtOrBelow } from '../base/topic-name.js';
import { type StoredPrincipal, StoredPrincipalSchema } from '../gen/towpath/internal/v1/access_pb.js';
import { MetadataSnapshotSchema } from '../gen/towpath/internal/v1/metadata_pb.js';
import { type Grant, GrantSchema, RightsSchema } from '../gen/towpath/v1/access_pb.js';
import { NodeState } from '../gen/towpath/v1/cluster_pb.js';
import { DEFAULT_APPLICATION, isApplication } from '../metadata/access/access-state.js';
import { MetadataState } from '../metadata/state.js';
import { ownershipOf } from '../settings/ownership.js';
import { QUOTA_SETTINGS } from '../settings/quota.js';
import { SUBSCRIPTION_SETTINGS } from '../settings/subscription.js';
import { TOPIC_SETTINGS } from '../settings/topic.js';

export { ADMIN, DEFAULT_APPLICATION } from '../metadata/access/access-state.js';
export { checkUrl, shownUrl } from '../metadata/subscriptions/push-url.js';

export type SectionName = 'applications' | 'roles' | 'topics' | 'subscriptions' | 'grants' | 'quotas';

/** The names that tell a definition from others, and its settings as the broker holds them. */
export interface Values {
  readonly name?: string;
  readonly topic?: string;
  readonly application?: string;
  readonly role?: string;
  readonly [setting: string]: unknown;
}

export type Catalog = Readonly<Record<SectionName, readonly Values[]>>;

/** What else the broker's decisions rest on. */
export interface Circumstances {
  readonly featureLevel: number;
  readonly activeNodes: readonly number[];
  readonly users: readonly string[];

  /** The sensitive fields that deleted topics have left on their names, with the topics that inherit them. */
  readonly leftLists: ReadonlyMap<string, { readonly names: readonly string[]; readonly heirs: Set<string> }>;

  /** Whether some topics of `default` count for the quotas of their creators. The API does not say which. */
  readonly hasLentTopics: boolean;
}

/** Stands for those creators. No real application can have the name. */
const UNKNOWN_CREATOR = '?';

export function grantOf({ topic, application, role = '', ...rights }: Values): Grant {
  return create(GrantSchema, {
    topic,
    grantee: {
      kind: application ? { case: 'application', value: application } : { case: 'role', value: role },
    },
    rights: create(RightsSchema, rights as object),
  });
}

function principalsOf({ applications, quotas }: Catalog, { users }: Circumstances): StoredPrincipal[] {
  const limits = new Map(quotas.map((quota) => [quota.application, QUOTA_SETTINGS.toWire(quota as object)]));
  const all = [{ name: UNKNOWN_CREATOR }, ...applications];

  limits.set(UNKNOWN_CREATOR, QUOTA_SETTINGS.toWire(QUOTA_SETTINGS.defaults));

  return [
    ...all.map(({ name }) => ({
      name,
      quota: limits.get(name),
      kind: { case: 'application', value: {} } as const,
    })),
    ...users.map((name) => ({ name, kind: { case: 'user', value: {} } as const })),
  ].map((principal, index) => create(StoredPrincipalSchema, { ...principal, id: index + 1 }));
}

export function stateOf(catalog: Catalog, circumstances: Circumstances): MetadataState {
  const { featureLevel, activeNodes, leftLists, hasLentTopics } = circumstances;
  const state = new MetadataState();
  const putPrincipals = principalsOf(catalog, circumstances);
  const names = catalog.topics.map(({ name = '' }) => name);

  state.replaceWith(
    create(MetadataSnapshotSchema, {
      featureLevel,
      roster: { nodes: activeNodes.map((id) => ({ id, state: NodeState.ACTIVE })) },
      access: {
        putPrincipals,
        putRoles: catalog.roles.map(({ name = '' }) => name),
        putGrants: catalog.grants.map(grantOf),
      },
      leftLists: [...leftLists].map(([name, { names: fields, heirs }]) => ({
        name,
        sensitiveFields: [...fields],
        exemptSubtopics: names.filter((topic) => isAtOrBelow(topic, name) && !heirs.has(topic)),
      })),
      topics: catalog.topics.map(({ name, application, ...settings }, index) => ({
        topic: { id: index + 1, name, application, settings: TOPIC_SETTINGS.toWire(settings as object) },
        creatorId: hasLentTopics && application === DEFAULT_APPLICATION ? putPrincipals[0]?.id : 0,
        placements: Array.from({ length: settings.partitions as number }, () => ({
          replicas: activeNodes.slice(0, settings.replicas as number),
        })),
      })),
      subscriptions: catalog.subscriptions.map(({ topic, name, ...settings }, index) => ({
        subscription: {
          id: index + 1,
          topic,
          name,
          settings: SUBSCRIPTION_SETTINGS.toWire(settings as object),
        },
      })),
    }),
  );

  return state;
}

export function sectionOf(state: MetadataState, section: SectionName): Values[] {
  const { access } = state;
  const applications = [...access.principalsById.values()]
    .filter(isApplication)
    .filter(({ name }) => name !== UNKNOWN_CREATOR);

  switch (section) {
    case 'applications':
      return applications.map(({ name }) => ({ name }));
    case 'roles':
      return [...access.roles].map((name) => ({ name }));
    case 'topics':
      return [...state.topicsById.values()].map(({ name, application, settings, maskedFields }) => ({
        name,
        ...settings,
        ...ownershipOf({ application, ownerRights: access.nearestGrant(name, `app ${application}`)?.rights }),
        maskedFields,
        leftFields: state
          .inheritedBy(name)
          .flatMap(({ topic, names }) => (state.topicsByName.has(topic) ? [] : names)),
      }));
    case 'subscriptions':
      return [...state.subscriptionsById.values()].map(({ topic, name, settings }) => ({
        topic,
        name,
        ...settings,
      }));
    case 'grants':
      return access.allGrants.map(({ topic, grantee, rights }) => ({
        topic,
        application: grantee?.kind.case === 'application' ? grantee.kind.value : '',
        role: grantee?.kind.case === 'role' ? grantee.kind.value : '',
        ...rights,
      }));
    case 'quotas':
      return applications.flatMap(({ name, quota }) =>
        quota === undefined ? [] : [{ application: name, ...QUOTA_SETTINGS.fromWire(quota) }],
      );
  }
}

// The metadata as a backup holds it: all that users have set up, and nothing that belongs to these nodes or to
// today's connections. Its version is the feature level of the cluster that it was taken from.

import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { assert } from '../base/assert.js';
import { TowpathError } from '../base/error.js';
import { LATEST_LEVEL } from '../base/feature-level.js';
import { checkSubscriptionName } from '../base/subscription-name.js';
import { checkTopicName, isReserved } from '../base/topic-name.js';
import { formatSize, MIB } from '../base/units.js';
import type { StoredPrincipal } from '../gen/towpath/internal/v1/access_pb.js';
import { CatalogSchema } from '../gen/towpath/internal/v1/backup_pb.js';
import { MetadataSnapshotSchema } from '../gen/towpath/internal/v1/metadata_pb.js';
import { ADMIN, DEFAULT_APPLICATION, isUser } from './access-state.js';
import { MetadataState, type TopicInfo } from './state.js';
import { deadLetterTopicName } from './subscription-info.js';
import { checkSubscriptionSettings } from './subscription-settings.js';
import { checkSettings } from './topic-settings.js';

/** With its placements, it must fit one entry of the metadata log. */
const MAX_CATALOG_BYTES = 10 * MIB;

export interface ExportedCatalog {
  readonly bytes: Uint8Array;
  readonly topics: readonly TopicInfo[];
  readonly subscriptionIds: number[];
}

/**
 * The subscriptions may be taken from an earlier catalog, so that each is as it was before its cursors were read.
 * One that is not durable would not outlive its members, and is left out.
 */
export function encodeCatalog(state: MetadataState, earlier = state): ExportedCatalog {
  const subscriptions = [...earlier.subscriptionsById.values()].filter(
    ({ id, settings }) => settings.durable && state.subscriptionsById.has(id),
  );
  const letterTopics = new Set(subscriptions.map(({ id }) => deadLetterTopicName(id)));
  const topics = [...state.topicsById.values()]
    .filter(({ name }) => !isReserved(name) || letterTopics.has(name))
    .sort((left, right) => left.id - right.id);
  const access = state.access.snapshot();
  const metadata = create(MetadataSnapshotSchema, {
    clusterId: state.clusterId,
    featureLevel: state.featureLevel,
    nextTopicId: state.nextTopicId,
    nextSubscriptionId: state.nextSubscriptionId,
    nextPrincipalId: state.access.nextPrincipalId,
    topics: topics.map(({ stored }) => ({ ...stored, placements: [], firstOffsets: [] })),
    leftLists: [...state.leftLists.values()],
    subscriptions: subscriptions.map(({ stored }) => ({
      ...stored,
      members: [],
      assignments: [],
      epoch: 0n,
    })),
    access: { ...access, putPrincipals: access.putPrincipals.map(withoutSessions) },
  });
  const bytes = toBinary(CatalogSchema, create(CatalogSchema, { version: state.featureLevel, metadata }));

  if (bytes.length > MAX_CATALOG_BYTES) {
    throw new TowpathError(
      'LIMIT_REACHED',
      `The cluster's topics, subscriptions and grants take ${bytes.length} bytes, and a backup can hold ` +
        `${formatSize(MAX_CATALOG_BYTES)} of them. Delete some that are not used.`,
    );
  }

  return { bytes, topics, subscriptionIds: subscriptions.map(({ id }) => id) };
}

function withoutSessions(principal: StoredPrincipal): StoredPrincipal {
  return isUser(principal)
    ? { ...principal, kind: { case: 'user', value: { ...principal.kind.value, sessions: [] } } }
    : principal;
}

/** Applying a command must never fail, so the catalog is first applied to a state of its own, which is returned. */
export function decodeCatalog(bytes: Uint8Array): MetadataState {
  const state = new MetadataState();
  let version = 0;

  try {
    assert(bytes.length <= MAX_CATALOG_BYTES, 'a catalog is within its bound');

    const catalog = fromBinary(CatalogSchema, bytes);

    version = catalog.version;
    assert(version >= 1 && version <= LATEST_LEVEL, 'a catalog has a known version');
    assert(catalog.metadata !== undefined, 'a catalog has its metadata');
    state.restore(toBinary(MetadataSnapshotSchema, catalog.metadata));
    checkWhole(state);
  } catch (cause) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      version > LATEST_LEVEL
        ? `The catalog is of version ${version}, and this release reads up to version ${LATEST_LEVEL}. Upgrade the cluster.`
        : 'The catalog cannot be read. Send it as it was exported.',
      { cause },
    );
  }

  return state;
}

function checkWhole(state: MetadataState): void {
  const { topicsById, topicsByName, subscriptionsById, subscriptionsByKey, access } = state;
  const letterTopics = new Set([...subscriptionsById.keys()].map(deadLetterTopicName));

  assert(topicsById.size === topicsByName.size && !topicsById.has(0), 'topics differ in id and in name');
  assert(subscriptionsById.size === subscriptionsByKey.size, 'subscriptions differ in id and in name');
  access.existingUser(ADMIN);
  access.existingRole(ADMIN);
  access.existingApplication(DEFAULT_APPLICATION);

  for (const { name, settings } of topicsById.values()) {
    const holdsLetters = letterTopics.has(name);

    assert(
      holdsLetters ? settings.partitions === 2 : checkTopicName(name) === name,
      'a topic is well formed',
    );

    // Dead letters may be larger than any topic's messages.
    checkSettings(holdsLetters ? { ...settings, maxMessageBytes: MIB } : settings);
  }

  for (const { topic, name, settings } of subscriptionsById.values()) {
    state.existingTopic(topic);
    checkSubscriptionName(name);
    checkSubscriptionSettings(settings);
  }
}

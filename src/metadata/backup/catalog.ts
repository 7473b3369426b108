// The metadata as a backup holds it: all that users have set up, and nothing that belongs to these nodes or to
// today's connections. Its version is the feature level of the cluster that it was taken from.

import { create, mergeFromBinary, toBinary } from '@bufbuild/protobuf';
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { assert } from '../../base/assert.js';
import { TowpathError } from '../../base/error.js';
import { LATEST_LEVEL } from '../../base/feature-level.js';
import { checkSubscriptionName } from '../../base/subscription-name.js';
import { checkTopicName, GROUPS_TOPIC, isReserved } from '../../base/topic-name.js';
import { formatSize, KIB, MIB } from '../../base/units.js';
import type { Clock } from '../../env/clock.js';
import type { StoredPrincipal } from '../../gen/towpath/internal/v1/access_pb.js';
import { type Catalog, CatalogSchema } from '../../gen/towpath/internal/v1/backup_pb.js';
import { MetadataSnapshotSchema } from '../../gen/towpath/internal/v1/metadata_pb.js';
import { inTurns, piecesOf } from '../../replication/pieces.js';
import { ADMIN, DEFAULT_APPLICATION, isUser } from '../access/access-state.js';
import { encodeSnapshot } from '../snapshot.js';
import { MetadataState, type TopicInfo } from '../state.js';
import { deadLetterTopicName } from '../subscriptions/subscription-info.js';
import { checkSubscriptionSettings } from '../subscriptions/subscription-settings.js';
import { TOPIC_SETTINGS } from '../../settings/topic.js';

/** With its placements, it must fit one entry of the metadata log. */
const MAX_CATALOG_BYTES = 10 * MIB;

/** Far above any one topic, subscription, principal or grant, which is decoded in one turn. */
const MAX_PIECE_BYTES = 512 * KIB;

export interface ExportedCatalog {
  readonly bytes: Uint8Array;
  readonly topics: readonly TopicInfo[];
  readonly subscriptionIds: number[];
}

/**
 * The subscriptions may be taken from an earlier catalog, so that each is as it was before its cursors were read.
 * One that is not durable would not outlive its members, and is left out.
 */
export async function encodeCatalog(
  clock: Clock,
  state: MetadataState,
  earlier = state,
): Promise<ExportedCatalog> {
  const subscriptions = [...earlier.subscriptionsById.values()].filter(
    ({ id, settings }) => settings.durable && state.subscriptionsById.has(id),
  );
  const letterTopics = new Set(subscriptions.map(({ id }) => deadLetterTopicName(id)));
  const topics = [...state.topicsById.values()]
    .filter(({ name }) => !isReserved(name) || name === GROUPS_TOPIC || letterTopics.has(name))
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
  const head = toBinary(CatalogSchema, create(CatalogSchema, { version: state.featureLevel }));
  const body = Buffer.concat(await inTurns(clock, encodeSnapshot(metadata)));
  const bytes = new BinaryWriter()
    .raw(head)
    .tag(CatalogSchema.field.metadata.number, WireType.LengthDelimited)
    .bytes(body)
    .finish();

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
export async function decodeCatalog(clock: Clock, bytes: Uint8Array): Promise<MetadataState> {
  const state = new MetadataState();
  let version = 0;

  try {
    assert(bytes.length <= MAX_CATALOG_BYTES, 'a catalog is within its bound');

    const catalog = create(CatalogSchema);

    await inTurns(clock, readInto(catalog, bytes));
    version = catalog.version;
    assert(version >= 1 && version <= LATEST_LEVEL, 'a catalog has a known version');
    assert(catalog.metadata !== undefined, 'a catalog has its metadata');
    state.replaceWith(catalog.metadata);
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

function* readInto(catalog: Catalog, bytes: Uint8Array): Iterable<Uint8Array> {
  for (const piece of piecesOf(bytes, CatalogSchema)) {
    assert(piece.length <= MAX_PIECE_BYTES, 'each item of a catalog is small');
    mergeFromBinary(CatalogSchema, catalog, piece);
    yield piece;
  }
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
      holdsLetters ? settings.partitions === 2 : name === GROUPS_TOPIC || checkTopicName(name) === name,
      'a topic is well formed',
    );

    // Dead letters may be larger than any topic's messages.
    TOPIC_SETTINGS.check(holdsLetters ? { ...settings, maxMessageBytes: MIB } : settings);
  }

  for (const { topic, name, settings } of subscriptionsById.values()) {
    state.existingTopic(topic);
    checkSubscriptionName(name);
    checkSubscriptionSettings(settings);
  }
}

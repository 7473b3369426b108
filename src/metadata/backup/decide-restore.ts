// Decides the beginning and the end of a restore.

import { create } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { quote, TowpathError } from '../../base/error.js';
import { type GroupId, groupIdOf } from '../../base/ids.js';
import { isReserved } from '../../base/topic-name.js';
import {
  type MetadataSnapshot,
  PlacementSchema,
  type StoredRestore,
  StoredRestoreSchema,
  type StoredTopic,
} from '../../gen/towpath/internal/v1/metadata_pb.js';
import type {
  BeginRestoreRequest,
  FinishRestoreRequest,
  PartitionExtent,
} from '../../gen/towpath/v1/backup_pb.js';
import { ADMIN } from '../access/access-state.js';
import type { DecisionContext, Decision } from '../decision.js';
import { requireFeatureLevel } from '../feature-level.js';
import { checkIsEmpty } from './restore-emptiness.js';
import { placeTopics } from './restore-placement.js';
import { checkNoneExpires, oldestTimeMs, withRetention } from './restore-retention.js';
import type { MetadataState, TopicInfo } from '../state.js';
import { TOPIC_SETTINGS, type TopicSettings } from '../../settings/topic.js';

const MAX_BACKUP_ID_LENGTH = 64;

type ExtentsOf = (topic: TopicInfo) => PartitionExtent[];

/** Throws unless this backup has been restored here, or is being. */
export function restorationOf({ restoration }: MetadataState, backupId: string): StoredRestore {
  if (restoration?.backupId !== backupId) {
    throw new TowpathError(
      'NOT_RESTORING',
      `No restore of backup ${quote(backupId)} has begun here. Begin it with "towpath backup restore".`,
    );
  }

  return restoration;
}

export function restoreHasFinished(): TowpathError {
  return new TowpathError('NOT_RESTORING', 'The restore has finished, and takes nothing more.');
}

/** Retention starts with this change, and records may have expired since the restore began. */
export function decideFinishRestore(
  { state, wallMs }: DecisionContext,
  { backupId, allowExpired }: FinishRestoreRequest,
): Decision {
  const { isFinished, extents } = restorationOf(state, backupId);

  if (isFinished) {
    return { subjectId: 0 };
  }

  if (!allowExpired) {
    const topics = [...state.topicsById.values()];
    const extentsOf = extentsByTopic(topics, Object.values(extents));

    checkNoneExpires(state, topics, (topic) => wallMs - oldestTimeMs(extentsOf(topic)));
  }

  const value = create(StoredRestoreSchema, { backupId, isFinished: true });

  return { subjectId: 0, change: { case: 'putRestore', value } };
}

/** A restore that is resumed is checked for expiry again, as time has passed, and may be given a longer retention. */
export function decideBeginRestore(
  context: DecisionContext,
  request: BeginRestoreRequest,
  catalog: MetadataState | undefined,
): Decision {
  const { state, wallMs } = context;
  const { backupId } = request;
  const resumes = state.isRestoring && state.restoration?.backupId === backupId;

  if (backupId === '' || backupId.length > MAX_BACKUP_ID_LENGTH) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `backup_id must have 1 to ${MAX_BACKUP_ID_LENGTH} characters.`,
    );
  }

  if (!resumes) {
    checkIsEmpty(state, backupId);
  }

  const source = resumes ? state : present(catalog, 'a restore begins with its catalog');

  requireFeatureLevel(context, source.featureLevel, 'This backup');

  const topics = [...source.topicsById.values()];
  const extentsOf = extentsByTopic(topics, request.extents);
  const ageOf = (topic: TopicInfo): number => wallMs - oldestTimeMs(extentsOf(topic));
  const retained = topics.map((topic) => withRetention(topic, request.minRetentionMs, ageOf(topic)));

  if (!request.allowExpired) {
    checkNoneExpires(source, retained, ageOf);
  }

  const value = resumes
    ? { ...state.whole(), topics: retained.map((topic) => storedOf(topic)) }
    : filledFrom(context, source, { backupId, topics: retained, extentsOf });

  return { subjectId: 0, change: { case: 'found', value } };
}

function extentsByTopic(topics: readonly TopicInfo[], extents: readonly PartitionExtent[]): ExtentsOf {
  const byGroup = new Map<GroupId, PartitionExtent>(
    extents.map((extent) => [groupIdOf(extent.topicId, extent.partition), extent]),
  );
  const extentOf = ({ id, name }: TopicInfo, partition: number): PartitionExtent => {
    const extent = byGroup.get(groupIdOf(id, partition));

    if (extent === undefined || extent.startOffset > extent.endOffset || extent.endOffset > 2 ** 52) {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        `Partition ${partition} of topic ${quote(name)} has no valid extent. Give one for each partition.`,
      );
    }

    return extent;
  };
  const byTopic = new Map(
    topics.map((topic) => [
      topic.id,
      Array.from({ length: topic.settings.partitions }, (_, partition) => extentOf(topic, partition)),
    ]),
  );

  return ({ id }) => present(byTopic.get(id), 'every topic has its extents');
}

function storedOf({ stored, settings }: TopicInfo, changes: Partial<TopicSettings> = {}): StoredTopic {
  const topic = present(stored.topic, 'a stored topic has its description');

  return { ...stored, topic: { ...topic, settings: TOPIC_SETTINGS.toWire({ ...settings, ...changes }) } };
}

/** The catalog, on this cluster's nodes. Its admin stays, so that the session which restores goes on. */
function filledFrom(
  context: DecisionContext,
  catalog: MetadataState,
  { backupId, topics, extentsOf }: { backupId: string; topics: readonly TopicInfo[]; extentsOf: ExtentsOf },
): MetadataSnapshot {
  const { state } = context;
  const { clusterId, featureLevel, roster, served } = state.whole();
  const admin = state.access.existingUser(ADMIN);
  const access = catalog.access.snapshot();
  const replicaLists = placeTopics(context, topics);
  const extents = topics
    .flatMap(extentsOf)
    .map((extent) => [groupIdOf(extent.topicId, extent.partition), extent] as const);

  const restored = (topic: TopicInfo): StoredTopic => {
    const own = present(replicaLists.get(topic.id), 'every topic has been placed');

    // Dead letters ask for more replicas than a small cluster has, and get them when it grows.
    const fitted = isReserved(topic.name) ? {} : { replicas: own[0]?.length ?? 1 };

    return {
      ...storedOf(topic, fitted),
      placements: own.map((replicas) => create(PlacementSchema, { replicas: [...replicas] })),
      firstOffsets: extentsOf(topic).map(({ startOffset }) => startOffset),
    };
  };

  return {
    ...catalog.whole(),
    clusterId,
    featureLevel,
    roster,
    served,
    topics: topics.map(restored),
    access: {
      ...access,
      putPrincipals: access.putPrincipals.map((one) => (one.name === ADMIN ? admin : one)),
    },
    restore: create(StoredRestoreSchema, { backupId, extents: Object.fromEntries(extents) }),
  };
}

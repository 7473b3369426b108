// Decides the beginning and the end of a restore.

import { create } from '@bufbuild/protobuf';
import { present } from '../base/assert.js';
import { quote, someOf, TowpathError } from '../base/error.js';
import { type GroupId, groupIdOf } from '../base/ids.js';
import { isReserved } from '../base/topic-name.js';
import { HOUR_MS } from '../base/units.js';
import {
  type MetadataSnapshot,
  PlacementSchema,
  type StoredRestore,
  StoredRestoreSchema,
  type StoredTopic,
} from '../gen/towpath/internal/v1/metadata_pb.js';
import { TopicSettingsSchema } from '../gen/towpath/v1/admin_pb.js';
import type {
  BeginImportRequest,
  FinishImportRequest,
  PartitionExtent,
} from '../gen/towpath/v1/backup_pb.js';
import { AccessState, ADMIN } from './access-state.js';
import { decodeCatalog } from './catalog.js';
import type { Circumstances, Decision } from './decision.js';
import { type Lineup, placePartitions } from './planner.js';
import type { MetadataState, TopicInfo } from './state.js';
import { deadLetterTopicName } from './subscription-info.js';
import {
  checkSettings,
  defaultSettings,
  settingsFromWire,
  settingsToWire,
  type TopicSettings,
} from './topic-settings.js';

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

export function decideFinishImport({ state }: Circumstances, { backupId }: FinishImportRequest): Decision {
  const value = create(StoredRestoreSchema, { backupId, isFinished: true });

  return restorationOf(state, backupId).isFinished
    ? { subjectId: 0 }
    : { subjectId: 0, change: { case: 'putRestore', value } };
}

/** A restore that is resumed is checked for expiry again, as time has passed, and may be given a longer retention. */
export function decideBeginImport(circumstances: Circumstances, request: BeginImportRequest): Decision {
  const { state, wallMs } = circumstances;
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

  const source = resumes ? state : decodeCatalog(request.catalog);
  const topics = [...source.topicsById.values()];
  const extentsOf = extentsByTopic(topics, request.extents);
  const ageOf = (topic: TopicInfo): number => wallMs - oldestTimeMs(extentsOf(topic));
  const retained = topics.map((topic) => withRetention(topic, request, ageOf(topic)));

  if (!request.allowExpired) {
    checkNoneExpires(source, retained, ageOf);
  }

  const value = resumes
    ? { ...state.whole(), topics: retained.map((topic) => storedOf(topic)) }
    : filledFrom(circumstances, source, { backupId, topics: retained, extentsOf });

  return { subjectId: 0, change: { case: 'found', value } };
}

/** A node may still have a folder or a vote for any topic that there has been, so even a deleted one counts. */
function checkIsEmpty(state: MetadataState, backupId: string): void {
  const { restoration, access } = state;
  const untouched = new AccessState();
  const refuse = (cause: string, fix = 'Restore into nodes with empty data directories.'): never => {
    throw new TowpathError('CLUSTER_NOT_EMPTY', `${cause} ${fix}`);
  };

  if (state.isRestoring) {
    refuse(
      `The restore of another backup, ${quote(restoration?.backupId ?? '')}, has not finished in this cluster.`,
      'Run that one again, or restore into nodes with empty data directories.',
    );
  }

  if (restoration?.backupId === backupId) {
    refuse(
      'This backup has already been restored into this cluster.',
      'To begin again, use nodes with empty data directories.',
    );
  }

  if (state.topicsById.size > 0) {
    refuse('The cluster is not empty: it has topics.');
  }

  if (state.nextTopicId > 1) {
    refuse('The cluster is not empty: it has had topics, whose ids cannot be used again.');
  }

  if (
    access.nextPrincipalId > untouched.nextPrincipalId ||
    access.roles.size > untouched.roles.size ||
    access.allGrants.length > 0
  ) {
    refuse('The cluster is not empty: applications, users, roles or grants have been made in it.');
  }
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

/** Infinite if there are no records. */
function oldestTimeMs(extents: readonly PartitionExtent[]): number {
  const filled = extents.filter(({ startOffset, endOffset }) => startOffset < endOffset);

  return Math.min(...filled.map(({ firstAppendTimeMs }) => Number(firstAppendTimeMs)));
}

/** Nobody can shorten the retention of dead letters again, so theirs is lengthened only if they need it. */
function withRetention(topic: TopicInfo, request: BeginImportRequest, ageMs: number): TopicInfo {
  const { name, settings } = topic;
  const { retentionMs } = settingsFromWire(create(TopicSettingsSchema, { retentionMs: request.retentionMs }));

  if (retentionMs === undefined) {
    return topic;
  }

  checkSettings({ ...defaultSettings(1), retentionMs });

  return retentionMs <= settings.retentionMs || (isReserved(name) && ageMs < settings.retentionMs)
    ? topic
    : { ...topic, settings: { ...settings, retentionMs } };
}

function checkNoneExpires(
  source: MetadataState,
  topics: readonly TopicInfo[],
  ageOf: (topic: TopicInfo) => number,
): void {
  const expiring = topics.filter((topic) => ageOf(topic) >= topic.settings.retentionMs);

  if (expiring.length === 0) {
    return;
  }

  const letterTitles = new Map(
    [...source.subscriptionsById.values()].map(({ id, topic, name }) => [
      deadLetterTopicName(id),
      `the dead letters of ${quote(name)} on ${quote(topic)}`,
    ]),
  );
  const titles = expiring.map(({ name }) => letterTitles.get(name) ?? quote(name));
  const hours = Math.floor(Math.max(...expiring.map(ageOf)) / HOUR_MS) + 1;

  throw new TowpathError(
    'RECORDS_EXPIRED',
    `Records of ${someOf(titles)} are past their retention, and would expire on arrival. ` +
      `Keep them with a --retention above ${hours}h, or give them up with --allow-expired.`,
  );
}

function storedOf({ stored, settings }: TopicInfo, changes: Partial<TopicSettings> = {}): StoredTopic {
  const topic = present(stored.topic, 'a stored topic has its description');

  return { ...stored, topic: { ...topic, settings: settingsToWire({ ...settings, ...changes }) } };
}

/** The catalog, on this cluster's nodes. Its admin stays, so that the session which restores goes on. */
function filledFrom(
  circumstances: Circumstances,
  catalog: MetadataState,
  { backupId, topics, extentsOf }: { backupId: string; topics: readonly TopicInfo[]; extentsOf: ExtentsOf },
): MetadataSnapshot {
  const { state } = circumstances;
  const { clusterId, roster, served } = state.whole();
  const admin = state.access.existingUser(ADMIN);
  const access = catalog.access.snapshot();
  const lineups = place(circumstances, topics);
  const ends = topics
    .flatMap(extentsOf)
    .map(({ topicId, partition, endOffset }) => [groupIdOf(topicId, partition), endOffset] as const);

  const restored = (topic: TopicInfo): StoredTopic => {
    const own = present(lineups.get(topic.id), 'every topic has been placed');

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
    roster,
    served,
    topics: topics.map(restored),
    access: {
      ...access,
      putPrincipals: access.putPrincipals.map((one) => (one.name === ADMIN ? admin : one)),
    },
    restore: create(StoredRestoreSchema, { backupId, endOffsets: Object.fromEntries(ends) }),
  };
}

/** By topic id. Topics with as many replicas are placed in one go, as each go counts all that came before. */
function place({ state, isUp }: Circumstances, topics: readonly TopicInfo[]): Map<number, Lineup[]> {
  const nodes = state.activeNodes;
  const replicasOf = ({ settings }: TopicInfo): number => Math.min(settings.replicas, nodes.length);
  const placed = new Map<number, Lineup[]>();

  if (nodes.length === 0) {
    throw new TowpathError('UNAVAILABLE', 'The cluster has no active node yet. Try again.');
  }

  for (const replicas of new Set(topics.map(replicasOf))) {
    const alike = topics.filter((topic) => replicasOf(topic) === replicas);
    const count = alike.reduce((total, { settings }) => total + settings.partitions, 0);
    const clusterPlacements = [...placed.values()].flat();
    const lineups = [
      ...placePartitions({ nodes, isUp, clusterPlacements, topicPlacements: [], count, replicas }),
    ];

    alike.forEach(({ id, settings }) => placed.set(id, lineups.splice(0, settings.partitions)));
  }

  return placed;
}

// The calls that a backup is taken with. Each sees all that was committed before it, or fails.

import { create } from '@bufbuild/protobuf';
import { TowpathError } from '../../base/error.js';
import { FeatureLevel } from '../../base/feature-level.js';
import { GROUPS_TOPIC, isReserved } from '../../base/topic-name.js';
import type { Clock } from '../../env/clock.js';
import {
  type ExportCursorsRequest,
  type ExportedTopic,
  ExportedTopicSchema,
  type LogMark,
} from '../../gen/towpath/v1/backup_pb.js';
import { decodeCatalog, encodeCatalog } from '../../metadata/backup/catalog.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { MetadataState, TopicInfo } from '../../metadata/state.js';
import { encodeCursors } from '../../partition/cursor-page.js';
import { FIRST_KEYS_TOKEN, FIRST_SCHEDULE_TOKEN, isTableToken } from '../../partition/table-export.js';
import type { PeerCalls, RequestInitOf } from '../../peer/calls.js';
import type { InitOf } from '../../protocol/methods.js';
import { badPageToken } from '../admin/paging.js';
import type { Handlers } from '../rpc/handler.js';
import type { BackupHolds } from './backup-holds.js';
import { type BackupRoute, type Place, requireCurrent } from './backup-route.js';
import { readPage } from './record-page.js';

export function exportedTopic({ id, name, placements, settings }: TopicInfo): ExportedTopic {
  return create(ExportedTopicSchema, {
    id,
    name,
    partitionCount: placements.length,
    holdsDeadLetters: isReserved(name),
    replicaCount: settings.replicas,
  });
}

function subscriptionIdIn(pageToken: string): number {
  const id = Number(pageToken);

  if (!/^\d*$/.test(pageToken) || id >= 2 ** 32) {
    throw badPageToken(pageToken);
  }

  return id;
}

function required(mark: LogMark | undefined, field: string, source: string): LogMark {
  if (mark === undefined) {
    throw new TowpathError('INVALID_ARGUMENT', `${field} is missing. Give the one from ${source}.`);
  }

  return mark;
}

/** Where the page that is asked for begins. */
function positionOf(
  state: MetadataState,
  { topicId, pageToken, keys, earlierMark }: ExportCursorsRequest,
): Pick<RequestInitOf<'listProgress'>, 'afterGroupName' | 'afterSubscriptionId' | 'tableToken'> {
  const isOfSchedule = pageToken.startsWith(FIRST_SCHEDULE_TOKEN);

  if (!keys && state.topicsById.get(topicId)?.name === GROUPS_TOPIC) {
    return { afterGroupName: pageToken };
  }

  if (!keys && !isOfSchedule) {
    return { afterSubscriptionId: subscriptionIdIn(pageToken) };
  }

  const tableToken = pageToken || FIRST_KEYS_TOKEN;

  if (!isTableToken(tableToken) || keys === isOfSchedule) {
    throw badPageToken(pageToken);
  }

  required(earlierMark, 'earlier_mark', keys ? 'ExportBounds' : 'the page before');

  return { tableToken };
}

/** A topic's first partition may get the claim of a key after its own bounds, and before those of the key's partition. */
function mayGetClaims({ topicsById, featureLevel }: MetadataState, { topicId, partition }: Place): boolean {
  const topic = topicsById.get(topicId);

  return (
    partition === 0 &&
    featureLevel >= FeatureLevel.two &&
    topic !== undefined &&
    topic.placements.length > 1 &&
    !isReserved(topic.name)
  );
}

async function prepare(metadata: Metadata, signal: AbortSignal): Promise<void> {
  await requireCurrent(metadata, signal);
  metadata.state.checkIsOpen();
}

export function exportHandlers(
  clock: Clock,
  metadata: Metadata,
  route: BackupRoute,
  calls: PeerCalls,
  holds: BackupHolds,
): Handlers<'exportCatalog' | 'exportCursors' | 'pauseCommits' | 'exportBounds' | 'exportRecords'> {
  return {
    exportCatalog: ({ earlierCatalog }, { signal }) => exportCatalog(clock, metadata, earlierCatalog, signal),

    async exportCursors(request, { signal }) {
      const { earlierMark } = request;

      await prepare(metadata, signal);
      await holds.restCompaction();

      const position = positionOf(metadata.state, request);
      const page = await route.onAnyReplica(request, signal, (node, { group }) =>
        calls.call(node, 'listProgress', { ...position, group: BigInt(group), earlierMark }, signal),
      );
      const { subscriptions, consumerGroups, hasMore, mark, lacksChanges } = page;

      return {
        cursors: encodeCursors(page),
        nextPageToken: hasMore
          ? (consumerGroups.at(-1)?.name ?? String(subscriptions.at(-1)?.subscriptionId))
          : page.tableToken,
        subscriptionIds: subscriptions.map(({ subscriptionId }) => subscriptionId),
        groupCount: consumerGroups.length,
        mark,
        lacksChanges,
      };
    },

    async pauseCommits({ ends }, { signal }) {
      await prepare(metadata, signal);

      return { tally: await holds.pauseCommits(ends, signal) };
    },

    async exportBounds(request, { signal }) {
      const { earlierMark } = request;

      await prepare(metadata, signal);
      await holds.restCompaction();

      const { startOffset, mark, hasTable } = await route.onAnyReplica(request, signal, (node, { group }) =>
        calls.call(node, 'survey', { group: BigInt(group), earlierMark, wantsMark: true }, signal),
      );

      return { startOffset, mark, hasKeys: hasTable || mayGetClaims(metadata.state, request) };
    },

    async exportRecords(request, { signal }) {
      const page = { ...request, mark: required(request.mark, 'mark', 'ExportBounds') };

      await prepare(metadata, signal);
      await holds.restCompaction();

      return {
        batches: await route.onAnyReplica(request, signal, (node, target) =>
          readPage(calls, { node, target }, page, signal),
        ),
      };
    },
  };
}

async function exportCatalog(
  clock: Clock,
  metadata: Metadata,
  earlierCatalog: Uint8Array,
  signal: AbortSignal,
): Promise<InitOf<'exportCatalog'>> {
  const { state } = metadata;
  const earlier = earlierCatalog.length === 0 ? undefined : await decodeCatalog(clock, earlierCatalog);

  await prepare(metadata, signal);

  if (earlier !== undefined && earlier.clusterId !== state.clusterId) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      'The earlier catalog is of another cluster. Begin again without it.',
    );
  }

  const { bytes, topics, subscriptionIds } = await encodeCatalog(clock, state, earlier);

  return {
    catalog: bytes,
    clusterId: state.clusterId,
    subscriptionIds,
    topics: topics.map(exportedTopic),
    hasTransactions: state.featureLevel >= FeatureLevel.two,
  };
}

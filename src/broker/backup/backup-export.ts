// The calls that a backup is taken with. Each sees all that was committed before it, or fails.

import { create } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { TowpathError } from '../../base/error.js';
import { type NodeId, parseIdPrefix } from '../../base/ids.js';
import { GROUPS_TOPIC, isReserved } from '../../base/topic-name.js';
import { MIB } from '../../base/units.js';
import type { Clock } from '../../env/clock.js';
import {
  type ExportedTopic,
  ExportedTopicSchema,
  type ExportRecordsResponse,
  ExportRecordsResponseSchema,
  type LogMark,
} from '../../gen/towpath/v1/backup_pb.js';
import { decodeCatalog, encodeCatalog } from '../../metadata/backup/catalog.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { TopicInfo } from '../../metadata/state.js';
import { encodeCursors } from '../../partition/cursor-page.js';
import type { PeerCalls } from '../../peer/calls.js';
import type { InitOf } from '../../protocol/methods.js';
import { badPageToken } from '../admin/paging.js';
import type { Handlers } from '../rpc/handler.js';
import type { Target } from '../target.js';
import { type BackupRoute, requireCurrent } from './backup-route.js';

/** Only bytes bound a page. */
const PAGE = { maxBytes: 2 * MIB, maxRecords: 2 ** 31 };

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

async function prepare(metadata: Metadata, signal: AbortSignal): Promise<void> {
  await requireCurrent(metadata, signal);
  metadata.state.checkIsOpen();
}

export function exportHandlers(
  clock: Clock,
  metadata: Metadata,
  route: BackupRoute,
  calls: PeerCalls,
): Handlers<'exportCatalog' | 'exportCursors' | 'exportBounds' | 'exportRecords'> {
  return {
    exportCatalog: ({ earlierCatalog }, { signal }) => exportCatalog(clock, metadata, earlierCatalog, signal),

    async exportCursors(request, { signal }) {
      const { earlierMark, pageToken, topicId } = request;

      await prepare(metadata, signal);

      const after =
        metadata.state.topicsById.get(topicId)?.name === GROUPS_TOPIC
          ? { afterGroupName: pageToken }
          : { afterSubscriptionId: subscriptionIdIn(pageToken) };
      const page = await route.onAnyReplica(request, signal, (node, { group }) =>
        calls.call(node, 'listProgress', { ...after, group: BigInt(group), earlierMark }, signal),
      );
      const { subscriptions, consumerGroups, hasMore, mark } = page;

      return {
        cursors: encodeCursors(page),
        nextPageToken: hasMore
          ? (consumerGroups.at(-1)?.name ?? String(subscriptions.at(-1)?.subscriptionId))
          : '',
        subscriptionIds: subscriptions.map(({ subscriptionId }) => subscriptionId),
        groupCount: consumerGroups.length,
        mark,
      };
    },

    async exportBounds(request, { signal }) {
      const { earlierMark } = request;

      await prepare(metadata, signal);

      const { startOffset, mark } = await route.onAnyReplica(request, signal, (node, { group }) =>
        calls.call(node, 'survey', { group: BigInt(group), earlierMark, wantsMark: true }, signal),
      );

      return { startOffset, mark };
    },

    async exportRecords(request, { signal }) {
      const { offset, mark, asStored } = request;

      if (mark === undefined) {
        throw new TowpathError('INVALID_ARGUMENT', 'mark is missing. Give the one from ExportBounds.');
      }

      await prepare(metadata, signal);

      return route.onAnyReplica(request, signal, (node, target) =>
        readPage(calls, { node, target }, { offset, mark, asStored }, signal),
      );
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
  };
}

async function readPage(
  calls: PeerCalls,
  { node, target }: { node: NodeId; target: Target },
  { offset, mark, asStored }: { offset: bigint; mark: LogMark; asStored: boolean },
  signal: AbortSignal,
): Promise<ExportRecordsResponse> {
  const group = BigInt(target.group);
  const { endOffset } = mark;
  const { replicaRun } = await calls.call(node, 'survey', { group, earlierMark: mark }, signal);
  const pull = { ...PAGE, group, offset, endOffset, skipExpired: true, replicaRun, asStored };
  const { fetched, encodings } = await calls.call(node, 'pull', pull, signal);
  const { batches: pulled, nextOffset } = present(fetched, 'a pull has a result');
  const batches = pulled.map(({ baseOffset, appendTimeMs, batch, idPrefix }, place) => ({
    baseOffset,
    appendTimeMs,
    batch,
    encoding: encodings[place] ?? 0,
    recordCount: Number((pulled[place + 1]?.baseOffset ?? nextOffset) - baseOffset),
    idNonce: parseIdPrefix(idPrefix).nonce,
  }));

  return create(ExportRecordsResponseSchema, { batches });
}

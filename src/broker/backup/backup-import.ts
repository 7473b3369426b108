// The calls that a backup is restored with.

import type { MessageInitShape } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { quote, TowpathError } from '../../base/error.js';
import { FeatureLevel } from '../../base/feature-level.js';
import { groupIdOf } from '../../base/ids.js';
import { Limiter } from '../../base/scheduling.js';
import { isReserved } from '../../base/topic-name.js';
import { throwIfAborted } from '../../base/wait.js';
import type { LoadRequestSchema } from '../../gen/towpath/internal/v1/peer_pb.js';
import type { Row } from '../../gen/towpath/internal/v1/table_pb.js';
import type { PartitionExtent } from '../../gen/towpath/v1/backup_pb.js';
import { restorationOf, restoreHasFinished } from '../../metadata/backup/decide-restore.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { MetadataState } from '../../metadata/state.js';
import { decodeCursors, restoredGroup, restoredProgress } from '../../partition/cursor-page.js';
import { partitionName } from '../../partition/replica.js';
import { restoredRows } from '../../partition/table-import.js';
import type { PeerCalls } from '../../peer/calls.js';
import { MAX_IMPORT_BATCHES } from '../../protocol/request-bounds.js';
import type { Handlers } from '../rpc/handler.js';
import type { MetadataChanges } from '../metadata-changes.js';
import { exportedTopic } from './backup-export.js';
import { type BackupRoute, type Place, requireCurrent } from './backup-route.js';

const CHECKS_AT_ONCE = 64;

type Load = Pick<
  MessageInitShape<typeof LoadRequestSchema>,
  'batches' | 'subscriptions' | 'consumerGroups' | 'rows'
>;

export function importHandlers(
  metadata: Metadata,
  changes: MetadataChanges,
  route: BackupRoute,
  calls: PeerCalls,
): Handlers<'beginRestore' | 'importRecords' | 'importCursors' | 'finishRestore'> {
  const { state } = metadata;

  /** Resolves with the partition's committed end. */
  async function load(place: Place, content: Load, signal: AbortSignal): Promise<bigint> {
    const { endOffset } = await route.onLeader(place, signal, (leader, { group }) =>
      calls.call(leader, 'load', { ...content, group: BigInt(group) }, signal),
    );

    return endOffset;
  }

  return {
    async beginRestore(request, { signal }) {
      await requireCurrent(metadata, signal);
      await changes.make({ case: 'beginRestore', value: request }, signal);

      return { topics: [...state.topicsById.values()].map(exportedTopic) };
    },

    async importRecords(request, { signal }) {
      const { batches } = request;

      await requireCurrent(metadata, signal);

      const endOffset = Number(declaredExtent(state, request).endOffset);

      if (batches.length > MAX_IMPORT_BATCHES) {
        throw new TowpathError(
          'BATCH_TOO_LARGE',
          `An import can have at most ${MAX_IMPORT_BATCHES} batches. Send fewer.`,
        );
      }

      if (batches.some(({ baseOffset, recordCount }) => Number(baseOffset) + recordCount > endOffset)) {
        throw new TowpathError(
          'INVALID_ARGUMENT',
          `The records go past offset ${endOffset}, where the partition's extent ends. Send only the backup's.`,
        );
      }

      return { endOffset: await load(request, { batches }, signal) };
    },

    async importCursors(request, { signal }) {
      await requireCurrent(metadata, signal);

      const extent = declaredExtent(state, request);
      const endOffset = Number(extent.endOffset);
      const { extents } = restorationOf(state, request.backupId);
      const page = decodeCursors(request.cursors);
      const consumerGroups = page.consumerGroups.map((whole) =>
        restoredGroup(whole, (partition) => extents[String(partition)]?.endOffset),
      );

      // A subscription that was made after the catalog was taken is not here, and its id may yet go to another.
      const subscriptions = page.subscriptions.flatMap((whole) => {
        const seekNumber = state.subscriptionsById.get(whole.subscriptionId)?.stored.seekNumber;

        return seekNumber === undefined ? [] : [restoredProgress(whole, { seekNumber, endOffset })];
      });

      await load(request, { subscriptions, consumerGroups, rows: rowsFor(state, extent, page.rows) }, signal);
    },

    async finishRestore(request, { signal }) {
      await requireCurrent(metadata, signal);
      await checkIsComplete(
        route,
        calls,
        Object.values(restorationOf(state, request.backupId).extents),
        signal,
      );
      await changes.makeEverywhere({ case: 'finishRestore', value: request }, signal, {});
    },
  };
}

function declaredExtent(
  state: MetadataState,
  { backupId, topicId, partition }: Place & { backupId: string },
): PartitionExtent {
  const { isFinished, extents } = restorationOf(state, backupId);
  const extent = extents[groupIdOf(topicId, partition)];

  if (isFinished) {
    throw restoreHasFinished();
  }

  if (extent === undefined) {
    throw new TowpathError(
      'PARTITION_NOT_FOUND',
      `The backup has no partition ${partition} of a topic with the id ${topicId}. Send only what its catalog names.`,
    );
  }

  return extent;
}

function rowsFor(state: MetadataState, extent: PartitionExtent, rows: readonly Row[]): Row[] {
  const { name, placements } = present(
    state.topicsById.get(extent.topicId),
    'no topic is deleted during a restore',
  );

  if (rows.length > 0 && (state.featureLevel < FeatureLevel.two || isReserved(name))) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `Topic ${quote(name)} can have no scheduled messages or idempotency keys. Send only the backup's pages.`,
    );
  }

  return restoredRows(rows, extent, placements.length);
}

async function checkIsComplete(
  route: BackupRoute,
  calls: PeerCalls,
  extents: readonly PartitionExtent[],
  signal: AbortSignal,
): Promise<void> {
  const turns = new Limiter(CHECKS_AT_ONCE);

  async function check(wanted: PartitionExtent): Promise<void> {
    throwIfAborted(signal);

    await route.onAnyReplica(wanted, signal, async (node, target) => {
      const { endOffset, cursorCount } = await calls.call(
        node,
        'survey',
        { group: BigInt(target.group) },
        signal,
      );
      const unfinished = (lack: string): TowpathError =>
        new TowpathError(
          'RESTORE_UNFINISHED',
          `${partitionName(target.topic.name, target.partition)} ${lack}. Run "towpath backup restore" again for the rest.`,
        );

      if (endOffset < wanted.endOffset) {
        throw unfinished(`has reached offset ${endOffset} of ${wanted.endOffset}`);
      }

      if (cursorCount < wanted.cursorCount) {
        throw unfinished(`has ${cursorCount} of its ${wanted.cursorCount} cursors`);
      }
    });
  }

  await Promise.all(extents.map((extent) => turns.run(() => check(extent))));
}

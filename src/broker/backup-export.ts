// The calls that a backup is taken with. Each sees all that was committed before it, or fails.

import { create } from '@bufbuild/protobuf';
import { present } from '../base/assert.js';
import { quote, TowpathError } from '../base/error.js';
import type { NodeId } from '../base/ids.js';
import { isReserved } from '../base/topic-name.js';
import { MIB } from '../base/units.js';
import {
  type ExportRecordsRequest,
  type ExportRecordsResponse,
  ExportRecordsResponseSchema,
} from '../gen/towpath/v1/backup_pb.js';
import { decodeCatalog, encodeCatalog } from '../metadata/catalog.js';
import { encodeCursors } from '../partition/cursor-page.js';
import { partitionName } from '../partition/replica.js';
import { countRecords } from '../record/select.js';
import { atPartition, type BackupParts, requireCurrent } from './backup-route.js';
import type { Handlers } from './handler.js';
import type { Target } from './target.js';

/** Only bytes bound a page. */
const PAGE = { maxBytes: 2 * MIB, maxRecords: 2 ** 31 };

export function exportHandlers(
  parts: BackupParts,
): Handlers<'exportCatalog' | 'exportCursors' | 'exportRecords'> {
  const { metadata, routes, calls } = parts;
  const { state } = metadata;

  async function prepare(signal: AbortSignal): Promise<void> {
    await requireCurrent(metadata, signal);
    state.checkIsOpen();
  }

  return {
    async exportCatalog({ earlierCatalog }, { signal }) {
      const earlier = earlierCatalog.length === 0 ? undefined : decodeCatalog(earlierCatalog);

      await prepare(signal);

      if (earlier !== undefined && earlier.clusterId !== state.clusterId) {
        throw new TowpathError(
          'INVALID_ARGUMENT',
          'The earlier catalog is of another cluster. Begin again without it.',
        );
      }

      const { bytes, topics, subscriptionCount } = encodeCatalog(state, earlier);

      return {
        catalog: bytes,
        clusterId: state.clusterId,
        subscriptionCount,
        topics: topics.map(({ id, name, placements }) => ({
          id,
          name,
          partitions: placements.length,
          deadLetters: isReserved(name),
        })),
      };
    },

    async exportCursors(request, { signal }) {
      const afterSubscriptionId = Number(request.pageToken);

      if (!/^\d*$/.test(request.pageToken) || afterSubscriptionId >= 2 ** 32) {
        throw new TowpathError(
          'INVALID_ARGUMENT',
          `${quote(request.pageToken)} is not a page token. Use that of the page before.`,
        );
      }

      await prepare(signal);

      const { subscriptions, hasMore } = await atPartition(parts, request, signal, (target) =>
        routes.onAnyReplica(target, (node) =>
          calls.call(node, 'listProgress', { group: BigInt(target.group), afterSubscriptionId }, signal),
        ),
      );

      return {
        cursors: encodeCursors(subscriptions),
        nextPageToken: hasMore ? String(subscriptions.at(-1)?.subscriptionId) : '',
      };
    },

    async exportRecords(request, { signal }) {
      await prepare(signal);

      return atPartition(parts, request, signal, (target) =>
        routes.onAnyReplica(target, (node) => readPage(parts, { node, target }, request, signal)),
      );
    },
  };
}

async function readPage(
  { calls }: BackupParts,
  { node, target }: { node: NodeId; target: Target },
  request: ExportRecordsRequest,
  signal: AbortSignal,
): Promise<ExportRecordsResponse> {
  const group = BigInt(target.group);
  const position = { at: { case: 'offsetOrStart' as const, value: request.offset } };
  const { offset, endOffset, stale, replicaRun } = await calls.call(
    node,
    'seek',
    { group, position },
    signal,
  );

  if (stale) {
    throw new TowpathError(
      'NO_LEADER',
      `${partitionName(target.topic.name, target.partition)} has no leader, so a backup of it could be stale. ` +
        'Check "towpath cluster health".',
    );
  }

  if (request.endOffset > endOffset) {
    throw new TowpathError(
      'OFFSET_OUT_OF_RANGE',
      `${partitionName(target.topic.name, target.partition)} ends at offset ${endOffset}, before ${request.endOffset}. ` +
        'If it has lost records during the backup, begin another.',
    );
  }

  if (offset >= request.endOffset) {
    return create(ExportRecordsResponseSchema, { endOffset });
  }

  const pull = { ...PAGE, group, offset, endOffset: request.endOffset, skipExpired: true, replicaRun };
  const { fetched } = await calls.call(node, 'pull', pull, signal);
  const batches = present(fetched, 'a pull has a result').batches.map(
    ({ baseOffset, appendTimeMs, batch }) => ({
      baseOffset,
      appendTimeMs,
      batch,
      recordCount: countRecords(batch),
    }),
  );

  return create(ExportRecordsResponseSchema, { batches, endOffset });
}

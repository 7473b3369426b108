// The calls that a backup is restored with.

import type { MessageInitShape } from '@bufbuild/protobuf';
import { TowpathError } from '../base/error.js';
import { groupIdOf, partitionOf, topicIdOf } from '../base/ids.js';
import { Limiter } from '../base/scheduling.js';
import { throwIfAborted } from '../base/wait.js';
import type { LoadRequestSchema } from '../gen/towpath/internal/v1/peer_pb.js';
import { restorationOf } from '../metadata/decide-restore.js';
import type { MetadataState } from '../metadata/state.js';
import { decodeCursors, transplanted } from '../partition/cursor-page.js';
import { partitionName } from '../partition/replica.js';
import { atPartition, type BackupParts, requireCurrent } from './backup-route.js';
import type { Handlers } from './handler.js';
import type { MetadataChanges } from './metadata-changes.js';

const MAX_BATCHES = 4096;
const CHECKS_AT_ONCE = 64;

export interface ImportParts extends BackupParts {
  readonly changes: MetadataChanges;
}

interface Place {
  readonly topicId: number;
  readonly partition: number;
}

type Load = Pick<MessageInitShape<typeof LoadRequestSchema>, 'batches' | 'subscriptions'>;

export function importHandlers(
  parts: ImportParts,
): Handlers<'beginImport' | 'importRecords' | 'importCursors' | 'finishImport'> {
  const { metadata, changes } = parts;
  const { state } = metadata;

  return {
    async beginImport(request, { signal }) {
      await requireCurrent(metadata, signal);
      await changes.make({ case: 'beginImport', value: request }, signal);
    },

    async importRecords(request, { signal }) {
      const { batches } = request;

      await requireCurrent(metadata, signal);

      const endOffset = declaredEnd(state, request);

      if (batches.length > MAX_BATCHES) {
        throw new TowpathError(
          'BATCH_TOO_LARGE',
          `An import can have at most ${MAX_BATCHES} batches. Send fewer.`,
        );
      }

      if (batches.some(({ baseOffset, recordCount }) => Number(baseOffset) + recordCount > endOffset)) {
        throw new TowpathError(
          'INVALID_ARGUMENT',
          `The records go past offset ${endOffset}, where the partition's extent ends. Send only the backup's.`,
        );
      }

      return { endOffset: await load(parts, request, { batches }, signal) };
    },

    async importCursors(request, { signal }) {
      await requireCurrent(metadata, signal);

      const endOffset = declaredEnd(state, request);

      // A subscription that was made after the catalog was taken is not here, and its id may yet go to another.
      const subscriptions = decodeCursors(request.cursors).flatMap((whole) => {
        const moveNumber = state.subscriptionsById.get(whole.subscriptionId)?.stored.moveNumber;

        return moveNumber === undefined ? [] : [transplanted(whole, { moveNumber, endOffset })];
      });

      await load(parts, request, { subscriptions }, signal);
    },

    async finishImport(request, { signal }) {
      await requireCurrent(metadata, signal);
      await checkIsComplete(parts, restorationOf(state, request.backupId).endOffsets, signal);
      await changes.makeEverywhere({ case: 'finishImport', value: request }, signal, {});
    },
  };
}

function declaredEnd(
  state: MetadataState,
  { backupId, topicId, partition }: Place & { backupId: string },
): number {
  const { isFinished, endOffsets } = restorationOf(state, backupId);
  const endOffset = endOffsets[groupIdOf(topicId, partition)];

  if (isFinished) {
    throw new TowpathError('NOT_RESTORING', 'The restore has finished, and takes nothing more.');
  }

  if (endOffset === undefined) {
    throw new TowpathError(
      'PARTITION_NOT_FOUND',
      `The backup has no partition ${partition} of a topic with the id ${topicId}. Send only what its catalog names.`,
    );
  }

  return Number(endOffset);
}

/** Resolves with the partition's committed end. */
async function load(parts: BackupParts, place: Place, content: Load, signal: AbortSignal): Promise<bigint> {
  const { routes, calls } = parts;
  const { endOffset } = await atPartition(parts, place, signal, (target) =>
    routes.onLeader(target, (leader) =>
      calls.call(leader, 'load', { ...content, group: BigInt(target.group) }, signal),
    ),
  );

  return endOffset;
}

async function checkIsComplete(
  parts: BackupParts,
  endOffsets: Readonly<Record<string, bigint>>,
  signal: AbortSignal,
): Promise<void> {
  const { routes, calls } = parts;
  const turns = new Limiter(CHECKS_AT_ONCE);

  async function check(group: number, wanted: bigint): Promise<void> {
    throwIfAborted(signal);

    await atPartition(
      parts,
      { topicId: topicIdOf(group), partition: partitionOf(group) },
      signal,
      async (target) => {
        const name = partitionName(target.topic.name, target.partition);
        const { endOffset, stale } = await routes.onAnyReplica(target, (node) =>
          calls.call(node, 'seek', { group: BigInt(group) }, signal),
        );

        if (stale) {
          throw new TowpathError('NO_LEADER', `${name} has no leader. Check "towpath cluster health".`);
        }

        if (endOffset < wanted) {
          throw new TowpathError(
            'RESTORE_UNFINISHED',
            `${name} has reached offset ${endOffset} of ${wanted}. Run "towpath backup restore" again for the rest.`,
          );
        }
      },
    );
  }

  await Promise.all(
    Object.entries(endOffsets).map(([group, wanted]) => turns.run(() => check(Number(group), wanted))),
  );
}

// Marks the end of a log for a backup, and later finds out whether the log has lost records below the mark.
//
//   1. A backup reads a cursor at offset 5.
//   2. A power cut, or an accepted loss, takes the log back to offset 0.
//   3. Five other records get the offsets 0 to 4, in another term.
//   4. The backup copies those. After a restore, the cursor would skip them.

import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { TowpathError } from '../base/error.js';
import { MarkStateSchema, type TablePoint, TablePointSchema } from '../gen/towpath/internal/v1/backup_pb.js';
import { type LogMark, LogMarkSchema } from '../gen/towpath/v1/backup_pb.js';
import type { Replica } from './replica.js';

/** Before any change to a table. */
export const FIRST_POINT = create(TablePointSchema);

/** As in `MarkState`. */
export interface MarkedState {
  readonly listed: TablePoint;
  readonly reached: TablePoint;
  readonly compactedOffset: bigint;
}

export function stateOf(mark: LogMark | undefined): MarkedState {
  try {
    const state = fromBinary(MarkStateSchema, mark?.state ?? new Uint8Array());
    const { listed = FIRST_POINT, reached = FIRST_POINT, compactedOffset } = state;

    return { listed, reached, compactedOffset };
  } catch (cause) {
    throw new TowpathError('INVALID_ARGUMENT', 'The mark cannot be read. Send it as it was exported.', {
      cause,
    });
  }
}

/** As in `LogMark`. */
export function openTransactionsOf({ transactions }: Replica): Record<string, bigint> {
  return Object.fromEntries(
    [...transactions.open].map(([id, { firstOffset }]) => [String(id), BigInt(firstOffset)]),
  );
}

function tablePointOf({ group, tableSummary, lastAppendTimeMs }: Replica): TablePoint {
  return create(TablePointSchema, {
    index: BigInt(tableSummary.lastIndex),
    term: BigInt(group.termAt(tableSummary.lastIndex) ?? 0),
    timeMs: BigInt(lastAppendTimeMs),
    scheduledCount: BigInt(tableSummary.scheduledCount),
  });
}

/** The committed end, as it is at the call. Without `listed`, the export's listing of the table begins here. */
export async function markOf(
  replica: Replica,
  listed: TablePoint | undefined,
  signal: AbortSignal,
): Promise<LogMark> {
  const { reader } = replica;
  const endOffset = reader.highWatermark;
  const reached = tablePointOf(replica);
  const state = { listed: listed ?? reached, reached, compactedOffset: BigInt(replica.compactedEverywhere) };
  const mark = create(LogMarkSchema, {
    endOffset: BigInt(endOffset),
    openTransactions: openTransactionsOf(replica),
    lastReleased: replica.tableSummary.lastReleased,
    scheduledCount: reached.scheduledCount,
    state: toBinary(MarkStateSchema, create(MarkStateSchema, state)),
  });
  const last = { offset: Math.max(endOffset - 1, 0), endOffset, maxRecords: 1, maxBytes: 1 };
  const { batches } = await reader.pull({ ...last, skipExpired: true, maxWaitMs: 0, leftOut: {} }, signal);

  return { ...mark, lastTerm: BigInt(batches[0]?.term ?? 0) };
}

/** Waits until the replica is current. Throws if it cannot be, or if it has lost records below the mark. */
export async function boundsSince(
  replica: Replica,
  mark: LogMark | undefined,
  signal: AbortSignal,
): Promise<{ startOffset: number; endOffset: number }> {
  const { name } = replica.group;
  const { isStale } = await replica.reader.seek({ at: 'start' }, signal);
  const endOffset = replica.reader.highWatermark;

  if (isStale) {
    throw new TowpathError(
      'NO_LEADER',
      `${name} has no leader, so what it holds could be stale. Check "towpath cluster health".`,
    );
  }

  if (mark !== undefined && (mark.endOffset > endOffset || (await isReplaced(replica, mark, signal)))) {
    throw new TowpathError(
      'OFFSET_REUSED',
      `${name} has lost records below offset ${mark.endOffset} during the backup, and gives their offsets to others. ` +
        'Begin another backup.',
    );
  }

  if (hasLostChanges(replica, stateOf(mark).reached)) {
    throw new TowpathError(
      'OFFSET_REUSED',
      `${name} has lost scheduled messages or idempotency keys during the backup. Begin another backup.`,
    );
  }

  return { startOffset: Math.min(await replica.reader.startOffset(), endOffset), endOffset };
}

/** An entry that changes the table may take no offset. */
function hasLostChanges({ group, tableSummary }: Replica, { index, term }: TablePoint): boolean {
  const termNow = group.termAt(Number(index));

  return tableSummary.lastIndex < index || (term > 0 && termNow !== undefined && termNow !== Number(term));
}

async function isReplaced({ reader }: Replica, mark: LogMark, signal: AbortSignal): Promise<boolean> {
  try {
    await reader.seek(
      { at: 'offset', offset: Number(mark.endOffset), previousTerm: Number(mark.lastTerm) },
      signal,
    );

    return false;
  } catch (error) {
    const { reason } = TowpathError.from(error);

    if (reason !== 'OFFSET_REUSED' && reason !== 'OFFSET_OUT_OF_RANGE') {
      throw error;
    }

    // Once retention has passed the mark, nothing below it is copied, and so nothing can be skipped.
    return reason === 'OFFSET_REUSED';
  }
}

// Marks the end of a log for a backup, and later finds out whether the log has lost records below the mark.
//
//   1. A backup reads a cursor at offset 5.
//   2. A power cut, or an accepted loss, takes the log back to offset 0.
//   3. Five other records get the offsets 0 to 4, in another term.
//   4. The backup copies those. After a restore, the cursor would skip them.

import { create } from '@bufbuild/protobuf';
import { TowpathError } from '../base/error.js';
import { type LogMark, LogMarkSchema } from '../gen/towpath/v1/backup_pb.js';
import type { Replica } from './replica.js';

/** The committed end, as it is at the call. */
export async function markOf({ group, reader }: Replica, signal: AbortSignal): Promise<LogMark> {
  const endOffset = Math.max(group.endOffset, group.log.startOffset);
  const last = { offset: Math.max(endOffset - 1, 0), endOffset, maxRecords: 1, maxBytes: 1 };
  const { batches } = await reader.pull({ ...last, skipExpired: true, maxWaitMs: 0 }, signal);

  return create(LogMarkSchema, { endOffset: BigInt(endOffset), lastTerm: BigInt(batches[0]?.term ?? 0) });
}

/** Waits until the replica is current. Throws if it cannot be, or if it has lost records below the mark. */
export async function boundsSince(
  replica: Replica,
  mark: LogMark | undefined,
  signal: AbortSignal,
): Promise<{ startOffset: number; endOffset: number }> {
  const { name } = replica.group;
  const { endOffset, isStale } = await replica.reader.seek({ at: 'start' }, signal);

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

  return { startOffset: Math.min(await replica.reader.startOffset(), endOffset), endOffset };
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

// One page of a partition's records, as they were at a backup's mark.
//
// Compaction can undo that in two ways, and the export then fails:
//
//   1. It passes the mark, and drops a key's value for a later one that the backup will not have.
//   2. The backup copies a key's value. Compaction drops it, and later its tombstone, before the backup has come so far.
//      That cannot be if every replica had dropped the value by the time of the mark.

import { create } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { TowpathError } from '../../base/error.js';
import { type NodeId, parseIdPrefix } from '../../base/ids.js';
import { MIB } from '../../base/units.js';
import type { PullResponse } from '../../gen/towpath/internal/v1/peer_pb.js';
import { type BackupBatch, BackupBatchSchema, type LogMark } from '../../gen/towpath/v1/backup_pb.js';
import { stateOf } from '../../partition/log-mark.js';
import { hasRecords } from '../../partition/page.js';
import { partitionName } from '../../partition/replica.js';
import type { PeerCalls } from '../../peer/calls.js';
import { MAX_GAP_OFFSETS } from '../../storage/entry.js';
import type { Target } from '../target.js';

/** Only bytes bound a page. */
const PAGE = { maxBytes: 2 * MIB, maxRecords: 2 ** 31 };

export async function readPage(
  calls: PeerCalls,
  { node, target }: { node: NodeId; target: Target },
  { offset, mark, asStored }: { offset: bigint; mark: LogMark; asStored: boolean },
  signal: AbortSignal,
): Promise<BackupBatch[]> {
  const group = BigInt(target.group);
  const { endOffset } = mark;
  const survey = { group, earlierMark: mark };
  const { replicaRun, openTransactions: openNow } = await calls.call(node, 'survey', survey, signal);

  // A caller that was built for an earlier release may have dropped the mark's transactions.
  const openTransactions = { ...openNow, ...mark.openTransactions };
  const pull = { ...PAGE, group, offset, endOffset, skipExpired: true, replicaRun, asStored };
  const page = await calls.call(node, 'pull', { ...pull, asOf: { openTransactions } }, signal);

  if (offset < page.compactedOffset) {
    const { purgedOffset } = await calls.call(node, 'survey', survey, signal);
    const passesMark = [endOffset, ...Object.values(mark.openTransactions)].some(
      (limit) => page.compactedOffset > limit,
    );

    if (passesMark || (purgedOffset > stateOf(mark).compactedOffset && purgedOffset > offset)) {
      throw new TowpathError(
        'CONFLICT',
        `${partitionName(target.topic.name, target.partition)} has been compacted during the backup, which could now ` +
          'lack the latest record of a key. Begin another backup, and do not run "towpath topic compact" meanwhile.',
        { retryable: false },
      );
    }
  }

  return batchesOf(page);
}

/** Gaps that touch become one, with the time of the last. */
function batchesOf({ fetched, encodings }: PullResponse): BackupBatch[] {
  const { batches: pulled, nextOffset } = present(fetched, 'a pull has a result');
  const batches: BackupBatch[] = [];

  for (const [place, { baseOffset, appendTimeMs, batch, idPrefix }] of pulled.entries()) {
    const recordCount = Number((pulled[place + 1]?.baseOffset ?? nextOffset) - baseOffset);
    const last = batches.at(-1);

    if (
      !hasRecords({ batch }) &&
      last !== undefined &&
      !hasRecords(last) &&
      last.recordCount + recordCount <= MAX_GAP_OFFSETS
    ) {
      last.recordCount += recordCount;
      last.appendTimeMs = appendTimeMs;
    } else {
      const encoding = encodings[place] ?? 0;
      const idNonce = parseIdPrefix(idPrefix).nonce;

      batches.push(
        create(BackupBatchSchema, { baseOffset, appendTimeMs, batch, encoding, recordCount, idNonce }),
      );
    }
  }

  return batches;
}

// A partition's scheduled messages and idempotency keys, on their way out of a backup. A row that is in the log is trusted
// by every replica and by the scheduler, so each is checked first.

import { fromBinary } from '@bufbuild/protobuf';
import { latin1Of } from '../base/bytes.js';
import { messageOf, TowpathError } from '../base/error.js';
import { parseMessageId } from '../base/message-id.js';
import { MAX_TIMESTAMP_MS } from '../base/units.js';
import type { RowChange } from '../env/scratch.js';
import { KeyRowSchema, type Row } from '../gen/towpath/internal/v1/table_pb.js';
import type { PartitionExtent } from '../gen/towpath/v1/backup_pb.js';
import type { DivertedRecord } from '../gen/towpath/v1/broker_pb.js';
import { joinRecords, scanBatch } from '../record/scan.js';
import type { Load } from './load.js';
import type { Proposer } from './proposer.js';
import { MAX_SCHEDULED_MESSAGES } from './table/diverter.js';
import { scheduledChangeOf } from './table/proposed-rows.js';
import { isScheduleRow, isWellFormed, parseScheduledId } from './table/rows.js';
import type { WriteLine } from './write-line.js';

/** The rows as they may stand in the restored cluster. */
export function restoredRows(rows: readonly Row[], extent: PartitionExtent, partitionCount: number): Row[] {
  try {
    return rows.filter((row) => {
      check(isWellFormed(row.key), 'it is neither a scheduled message nor an idempotency key');

      return isScheduleRow(row.key) ? keepsScheduled(row, extent) : keepsKey(row, extent, partitionCount);
    });
  } catch (cause) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `The cursors have a row that cannot be restored (${messageOf(cause)}). Send each page as it was exported, to its own partition.`,
      { cause },
    );
  }
}

function check(holds: boolean, fault: string): asserts holds {
  if (!holds) {
    throw new Error(fault);
  }
}

function keepsScheduled({ key, value }: RowChange, { lastReleased }: PartitionExtent): boolean {
  check(
    value === undefined || !scanBatch(joinRecords([value])).hasDirectives,
    'its message still says how to write it',
  );

  return Buffer.compare(key, lastReleased) > 0;
}

function keepsKey({ value }: RowChange, extent: PartitionExtent, partitionCount: number): boolean {
  check(value !== undefined, 'its key has no result');

  const { partition, first } = fromBinary(KeyRowSchema, value);

  if (first === undefined) {
    check(extent.partition === 0 && partition !== 0, 'only the first partition leaves keys to others');

    // Nobody could be asked about a partition that was added during the backup.
    return partition < partitionCount;
  }

  check(isResultIn(extent, first), 'its key is of a message that the partition does not have');

  return true;
}

function isResultIn({ partition, endOffset }: PartitionExtent, first: DivertedRecord): boolean {
  const { id, offset, appendTimeMs, deliverAtMs = 0n } = first;
  const named = offset === undefined ? parseScheduledId(id) : parseMessageId(id);

  return (
    first.partition === partition &&
    named?.partition === partition &&
    (offset === undefined || offset < endOffset) &&
    [appendTimeMs, deliverAtMs].every((timeMs) => timeMs >= 0 && timeMs <= MAX_TIMESTAMP_MS)
  );
}

/** Proposes those of the changes that the table lacks, so a page can be sent again. */
export function loadRows(
  { line, proposer }: { readonly line: WriteLine; readonly proposer: Proposer },
  load: Pick<Load, 'rows' | 'declaredEnd'>,
): Promise<void> {
  const latest = [...new Map(load.rows.map((row) => [latin1Of(row.key), row])).values()];

  return line.run(async () => {
    const earlier = proposer.prepare();
    const { projection } = earlier;

    await projection.rows.whenRoom();

    const known = await projection.rows.get(latest.map(({ key }) => key));
    const rows = latest.filter(({ value }, place) => (value === undefined) !== (known[place] === undefined));
    const basis = proposer.prepareAgain(earlier);

    // Today's time would put the records that are still to come out of order.
    const nowMs =
      projection.endOffset < load.declaredEnd() ? Math.max(projection.lastAppendTimeMs, 1) : basis.nowMs;

    if (projection.rows.scheduledCount + scheduledChangeOf(rows) > MAX_SCHEDULED_MESSAGES) {
      throw new TowpathError(
        'LIMIT_REACHED',
        `A partition can have ${MAX_SCHEDULED_MESSAGES} scheduled messages. Send only the backup's.`,
      );
    }

    if (rows.length > 0) {
      proposer.propose({ ...basis, nowMs }, { rows, flush: true });
    }
  });
}

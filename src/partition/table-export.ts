// A partition's scheduled messages and idempotency keys, on their way into a backup. They are too many to copy in one
// instant, yet the backup must have them as they were at its mark:
//
//   1. The waiting messages are listed, while others come and go.
//   2. The log's end is marked.
//   3. The changes between the listing's first page and the mark are read from the log. A restore applies them after the
//      listing, which gives the table as of the mark: each message is then among the records or waiting, and never both.
//   4. The keys are listed, but for those of later messages. It is after every partition's mark, so that the first
//      partition has the claim of each key that another has taken.
//
// A page's token is a letter for its step, and the row or the index that it follows.

import { fromBinary } from '@bufbuild/protobuf';
import { MIB } from '../base/units.js';
import type { RowChange, ScratchRow } from '../env/scratch.js';
import type { TablePoint } from '../gen/towpath/internal/v1/backup_pb.js';
import { AnnexSchema } from '../gen/towpath/internal/v1/partition_pb.js';
import type { LogMark } from '../gen/towpath/v1/backup_pb.js';
import type { DivertedRecord } from '../gen/towpath/v1/broker_pb.js';
import type { Entry } from '../storage/entry.js';
import { type MarkedState, stateOf } from './log-mark.js';
import type { Replica } from './replica.js';
import {
  indexOfScheduled,
  decodeRows,
  isScheduleRow,
  KEY_ROWS,
  liveKeyRow,
  parseScheduledId,
  SCHEDULE_ROWS,
} from './table/rows.js';

const PAGE = { maxRows: 8192, maxBytes: MIB };

const Step = {
  schedule: 's',
  changes: 'c',
  keys: 'k',

  /** The keys, after retention has taken the changes. */
  keysOfListing: 'l',
} as const;

const TOKEN = /^(?:c\d{0,15}|[skl][\w-]{0,30})$/;

export const FIRST_SCHEDULE_TOKEN = Step.schedule;
export const FIRST_KEYS_TOKEN = Step.changes;

export interface TablePage {
  readonly rows: RowChange[];

  /** Empty on the last page. */
  readonly tableToken: string;
  readonly lacksChanges?: boolean;
}

export function isTableToken(token: string): boolean {
  return TOKEN.test(token);
}

/** The replica must be current, and have all that lay below the mark. */
export async function pageOfTable(
  replica: Replica,
  token: string,
  mark: LogMark,
  nowMs: number,
): Promise<TablePage> {
  const [step = '', position] = [token[0], token.slice(1)];
  const state = stateOf(mark);

  if (step === Step.changes) {
    return pageOfChanges(replica, Number(position), state);
  }

  const { after, before } = step === Step.schedule ? SCHEDULE_ROWS : KEY_ROWS;
  const range = { ...PAGE, after: Buffer.concat([after, Buffer.from(position, 'base64url')]), before };
  const rows = await replica.table.range(range, replica.tableSummary.lastIndex);
  const last = rows.at(-1)?.key;
  const tableToken = last === undefined ? '' : step + Buffer.from(last).toString('base64url', 1);

  if (step === Step.schedule) {
    return { rows, tableToken };
  }

  const lacksChanges = step === Step.keysOfListing;
  const isKept = ({ value }: ScratchRow): boolean => {
    const row = liveKeyRow(value, nowMs);

    return row !== undefined && isInBackup(row.first, mark, lacksChanges ? state.listed : state.reached);
  };

  return { rows: rows.filter(isKept), tableToken, lacksChanges };
}

/** A key without its message would make the repeat of a lost message look like a duplicate. A claim does no harm. */
function isInBackup(first: DivertedRecord | undefined, { endOffset }: LogMark, point: TablePoint): boolean {
  const scheduled = first && parseScheduledId(first.id);

  if (first === undefined || scheduled === undefined) {
    return first?.offset === undefined || first.offset < endOffset;
  }

  // The time alone cannot part the messages of one millisecond, and the index alone misjudges one that was restored.
  return first.appendTimeMs < point.timeMs || indexOfScheduled(scheduled.key) < point.index;
}

async function pageOfChanges(
  replica: Replica,
  afterIndex: number,
  { listed, reached }: MarkedState,
): Promise<TablePage> {
  const { group, tableSummary } = replica;
  const index = Math.max(afterIndex, Number(listed.index), tableSummary.firstIndex - 1) + 1;

  // Nothing is listed if nothing waits at the first page.
  if (index > reached.index || listed.scheduledCount + reached.scheduledCount === 0n) {
    return { rows: [], tableToken: Step.keys };
  }

  const entries = await group.log.reader
    .read({ index }, Number(reached.index), PAGE.maxBytes)
    .catch((error: unknown) => {
      group.fail(error);
      throw group.notLeading();
    });

  if (entries.length === 0) {
    return { rows: [], tableToken: Step.keysOfListing };
  }

  // A large entry gets a page to itself, so that a page's rows always fit in one entry again.
  const firstLarge = entries.findIndex(({ size }, place) => place > 0 && size > PAGE.maxBytes);
  const taken = entries.slice(0, firstLarge === -1 ? undefined : firstLarge);

  return { rows: taken.flatMap(scheduleChangesOf), tableToken: `${Step.changes}${index + taken.length - 1}` };
}

function scheduleChangesOf({ annex }: Entry): RowChange[] {
  const rows = annex ? decodeRows(fromBinary(AnnexSchema, annex).rows) : [];

  return rows.filter(({ key }) => isScheduleRow(key));
}

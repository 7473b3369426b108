// Keeps a node's copy of the audit log in LevelDB. Admins' changes, others' changes and denials have a shelf each, so
// that nobody else can push out what an admin did.
//
//   audit/SHELF/ID      an entry, as a towpath.v1.AuditEntry
//   audit/SHELF-bytes   the size of all its entries

import { fromBinary, toBinary } from '@bufbuild/protobuf';
import type { BatchOperation, Level } from 'level';
import { MIB } from '../base/units.js';
import { throwIfAborted } from '../base/wait.js';
import { isMatch, isOutdatedBy, isWithdrawal, newestFirst } from '../broker/audit/entry.js';
import type { AuditStore } from '../broker/audit/keeper.js';
import {
  type AuditEntry,
  AuditEntrySchema,
  AuditOutcome,
  type ListAuditEntriesRequest,
} from '../gen/towpath/v1/access_pb.js';
import { AS_BYTES, LAST } from './keys.js';

const SHELVES = ['audit/admins', 'audit/changes', 'audit/denials'] as const;

export type Operation = BatchOperation<Level, string, Uint8Array>;

function shelfOf({ outcome, admin }: AuditEntry): (typeof SHELVES)[number] {
  return outcome === AuditOutcome.DENIED ? 'audit/denials' : admin ? 'audit/admins' : 'audit/changes';
}

/** What puts every entry into another database. Sizes are counted anew, since damage may have taken some entries. */
export async function copyAuditLog(database: Level): Promise<Operation[]> {
  const operations: Operation[] = [];

  for (const shelf of SHELVES) {
    const range = { gt: `${shelf}/`, lt: `${shelf}/${LAST}`, ...AS_BYTES };
    let bytes = 0;

    for await (const [key, value] of database.iterator<string, Uint8Array>(range)) {
      operations.push({ type: 'put', key, value });
      bytes += value.length;
    }

    if (bytes > 0) {
      operations.push(sizeNote(shelf, bytes));
    }
  }

  return operations;
}

function sizeNote(shelf: string, bytes: number): Operation {
  return { type: 'put', key: `${shelf}-bytes`, value: Buffer.from(String(bytes)) };
}

export class LevelAuditStore implements AuditStore {
  /** Spares each removal a walk over what LevelDB still holds of the earlier ones. */
  private readonly lastRemoved = new Map<string, string>();

  constructor(
    private readonly database: Level,

    /** Asks for the database to be reopened. */
    private readonly onFailedWrite?: () => void,

    /** Of each shelf. Past it, the oldest entries go. */
    private readonly maxBytes = 32 * MIB,
  ) {}

  /** One call at a time, and no id twice in it. */
  async write(entries: readonly AuditEntry[]): Promise<void> {
    try {
      const operations = await Promise.all(
        SHELVES.map((shelf) =>
          this.plan(
            shelf,
            entries.filter((entry) => shelfOf(entry) === shelf),
          ),
        ),
      );

      await this.database.batch(operations.flat(), {
        ...AS_BYTES,
        sync: entries.some(({ outcome }) => outcome !== AuditOutcome.DENIED),
      });
    } catch (error) {
      this.lastRemoved.clear();
      this.onFailedWrite?.();
      throw error;
    }
  }

  async find(query: ListAuditEntriesRequest, limit: number, signal: AbortSignal): Promise<AuditEntry[]> {
    const wantsDenials = query.outcome === AuditOutcome.DENIED;
    const shelves = SHELVES.filter((shelf) => !query.outcome || wantsDenials === (shelf === 'audit/denials'));

    const found = await Promise.all(shelves.map((shelf) => this.search(shelf, query, limit, signal)));

    return found.flat().sort(newestFirst).slice(0, limit);
  }

  private async search(
    shelf: string,
    query: ListAuditEntriesRequest,
    limit: number,
    signal: AbortSignal,
  ): Promise<AuditEntry[]> {
    const range = { gt: `${shelf}/`, lt: `${shelf}/${query.pageToken || LAST}`, reverse: true };
    const found: AuditEntry[] = [];

    for await (const bytes of this.database.values<string, Uint8Array>({ ...range, ...AS_BYTES })) {
      const entry = fromBinary(AuditEntrySchema, bytes);

      throwIfAborted(signal);

      if (found.length >= limit || entry.timeMs < query.sinceTimeMs) {
        break;
      }

      if (isMatch(entry, query)) {
        found.push(entry);
      }
    }

    return found;
  }

  /** What puts the entries on their shelf, and takes the oldest off if it is then too full. */
  private async plan(shelf: string, entries: readonly AuditEntry[]): Promise<Operation[]> {
    if (entries.length === 0) {
      return [];
    }

    const keys = entries.map(({ id }) => `${shelf}/${id}`);
    const stored = await this.database.getMany<string, Uint8Array | undefined>(keys, AS_BYTES);
    const operations: Operation[] = [];
    let bytes = Number((await this.database.get(`${shelf}-bytes`)) ?? 0);

    for (const [position, entry] of entries.entries()) {
      const key = `${shelf}/${entry.id}`;
      const earlier = stored[position];

      if (isWithdrawal(entry)) {
        operations.push({ type: 'del', key });
        bytes -= earlier?.length ?? 0;
      } else if (!isOutdatedBy(entry, earlier && fromBinary(AuditEntrySchema, earlier))) {
        const value = toBinary(AuditEntrySchema, entry);

        operations.push({ type: 'put', key, value });
        bytes += value.length - (earlier?.length ?? 0);
      }
    }

    if (bytes > this.maxBytes) {
      const range = { gt: this.lastRemoved.get(shelf) ?? `${shelf}/`, lt: `${shelf}/${LAST}`, ...AS_BYTES };

      for await (const [key, oldest] of this.database.iterator<string, Uint8Array>(range)) {
        if (bytes <= this.maxBytes || keys.includes(key)) {
          break;
        }

        operations.push({ type: 'del', key });
        this.lastRemoved.set(shelf, key);
        bytes -= oldest.length;
      }
    }

    return [...operations, sizeNote(shelf, bytes)];
  }
}

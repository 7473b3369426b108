// Keeps a node's copy of the audit log in LevelDB. Admins' changes, others' changes and denials have a shelf each, so
// that nobody else can push out what an admin did.
//
//   audit/SHELF/ID      an entry, as a towpath.v1.AuditEntry
//   audit/SHELF-bytes   the size of all its entries

import { fromBinary, toBinary } from '@bufbuild/protobuf';
import type { Level } from 'level';
import { Limiter } from '../base/scheduling.js';
import { MIB } from '../base/units.js';
import { throwIfAborted } from '../base/wait.js';
import type { AuditStore } from '../broker/audit.js';
import {
  type AuditEntry,
  AuditEntrySchema,
  AuditOutcome,
  type ListAuditEntriesRequest,
} from '../gen/towpath/v1/access_pb.js';
import { AS_BYTES, LAST } from './keys.js';

const SHELVES = ['audit/admins', 'audit/changes', 'audit/denials'] as const;

function shelfOf({ outcome, admin }: AuditEntry): (typeof SHELVES)[number] {
  return outcome === AuditOutcome.DENIED ? 'audit/denials' : admin ? 'audit/admins' : 'audit/changes';
}

export class LevelAuditStore implements AuditStore {
  private readonly turns = new Limiter(1);

  /** Spares each removal a walk over what LevelDB still holds of the earlier ones. */
  private readonly lastRemoved = new Map<string, string>();

  constructor(
    private readonly database: Level,

    /** Of each shelf. Past it, the oldest entries go. */
    private readonly maxBytes = 32 * MIB,
  ) {}

  keep(entry: AuditEntry): Promise<void> {
    return this.turns.run(() => this.write(entry));
  }

  async find(query: ListAuditEntriesRequest, limit: number, signal: AbortSignal): Promise<AuditEntry[]> {
    const wantsDenials = query.outcome === AuditOutcome.DENIED;
    const shelves = SHELVES.filter((shelf) => !query.outcome || wantsDenials === (shelf === 'audit/denials'));

    // An entry that was on its way when the question came belongs in the answer.
    await this.turns.run(async () => {});

    const found = await Promise.all(shelves.map((shelf) => this.search(shelf, query, limit, signal)));

    return found
      .flat()
      .sort((left, right) => (left.id < right.id ? 1 : -1))
      .slice(0, limit);
  }

  private async search(
    shelf: string,
    { principal, outcome, sinceTimeMs, pageToken }: ListAuditEntriesRequest,
    limit: number,
    signal: AbortSignal,
  ): Promise<AuditEntry[]> {
    const range = { gt: `${shelf}/`, lt: `${shelf}/${pageToken || LAST}`, reverse: true };
    const found: AuditEntry[] = [];

    for await (const bytes of this.database.values<string, Uint8Array>({ ...range, ...AS_BYTES })) {
      const entry = fromBinary(AuditEntrySchema, bytes);

      throwIfAborted(signal);

      if (found.length >= limit || entry.timeMs < sinceTimeMs) {
        break;
      }

      if (
        entry.principal === (principal || entry.principal) &&
        entry.outcome === (outcome || entry.outcome)
      ) {
        found.push(entry);
      }
    }

    return found;
  }

  private async write(entry: AuditEntry): Promise<void> {
    const shelf = shelfOf(entry);
    const value = toBinary(AuditEntrySchema, entry);
    const removed: string[] = [];
    let bytes = Number((await this.database.get(`${shelf}-bytes`)) ?? 0) + value.length;

    if (bytes > this.maxBytes) {
      const range = { gt: this.lastRemoved.get(shelf) ?? `${shelf}/`, lt: `${shelf}/${LAST}` };

      for await (const [key, oldest] of this.database.iterator<string, Uint8Array>({
        ...range,
        ...AS_BYTES,
      })) {
        removed.push(key);
        this.lastRemoved.set(shelf, key);
        bytes -= oldest.length;

        if (bytes <= this.maxBytes) {
          break;
        }
      }
    }

    const batch = this.database
      .batch()
      .put(`${shelf}/${entry.id}`, value, AS_BYTES)
      .put(`${shelf}-bytes`, String(bytes));

    removed.forEach((key) => batch.del(key));
    await batch.write({ sync: entry.outcome !== AuditOutcome.DENIED });
  }
}

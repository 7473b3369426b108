// Keeps this node's copy of the audit log. Entries go to the store in groups. While the store fails, they wait within a
// bound and are tried again, and those of changes are kept in a file meanwhile, so that they outlive the process.
//
// The file is one block (storage/block.ts), whose body is a towpath.internal.v1.FindAuditEntriesResponse.

import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { messageOf, TowpathError } from '../../base/error.js';
import { Coalescer } from '../../base/scheduling.js';
import { MIB, SECOND_MS } from '../../base/units.js';
import { sleep } from '../../base/wait.js';
import type { Env } from '../../env/env.js';
import { FindAuditEntriesResponseSchema } from '../../gen/towpath/internal/v1/history_pb.js';
import {
  type AuditEntry,
  AuditEntrySchema,
  AuditOutcome,
  type ListAuditEntriesRequest,
} from '../../gen/towpath/v1/access_pb.js';
import { decodeBlock, encodeBlock, type Format, isDamage } from '../../storage/block.js';
import { readFile, replaceFile } from '../../storage/files.js';
import { isMatch, isOutdatedBy, isWithdrawal, newestFirst } from './entry.js';
import { LossCount } from '../trace/loss-count.js';

const FILE_NAME = 'audit-backlog';
const FORMAT: Format = { name: 'audit backlog', magic: 'TWAB', version: 1 };

const MAX_WAITING_BYTES = MIB;
const RETRY_INTERVAL_MS = 500;

/** A write that takes this long counts as a failure. */
const STALL_MS = 10 * SECOND_MS;

/** Any call may fail. */
export interface AuditStore {
  /** Each entry takes the place of any with its id. It is durable unless all are denials. */
  write(entries: readonly AuditEntry[]): Promise<void>;

  /** The newest that match. */
  find(query: ListAuditEntriesRequest, limit: number, signal: AbortSignal): Promise<AuditEntry[]>;
}

function isDenial({ outcome }: AuditEntry): boolean {
  return outcome === AuditOutcome.DENIED;
}

/** Denials cannot use up the room for changes, nor others' changes the room for an admin's. */
function roomFor(entry: AuditEntry): number {
  return MAX_WAITING_BYTES / (isDenial(entry) ? 4 : entry.admin ? 1 : 2);
}

function sizeOf(entry: AuditEntry | undefined): number {
  return entry === undefined ? 0 : toBinary(AuditEntrySchema, entry).length;
}

export class AuditKeeper {
  /** What the store does not hold yet, by id. */
  private readonly waiting = new Map<string, AuditEntry>();
  private waitingBytes = 0;
  private readonly flushes = new Coalescer(() => this.flush());
  private readonly losses: LossCount;
  private storeError: string | undefined;
  private writingSinceMs = Infinity;
  private hasFile = false;
  private isFileOutdated = false;
  private isClosed = false;

  constructor(
    private readonly env: Pick<Env, 'clock' | 'disk' | 'logger'>,
    private readonly store: AuditStore,
    private readonly isLowOnDisk: () => boolean,
  ) {
    this.losses = new LossCount(env, 'This node is not keeping all of the audit log');
  }

  /** Why the store takes no entries, while it does not. */
  get failure(): string | undefined {
    const isStalled = this.env.clock.monotonicMs() - this.writingSinceMs > STALL_MS;

    return isStalled ? 'a write does not end' : this.storeError;
  }

  /** Takes up what an earlier run left waiting. */
  async load(): Promise<void> {
    const { disk, logger } = this.env;

    this.hasFile = (await disk.list('')).includes(FILE_NAME);

    try {
      const body = this.hasFile && decodeBlock(FORMAT, await readFile(disk, FILE_NAME), FILE_NAME);

      for (const entry of body ? fromBinary(FindAuditEntriesResponseSchema, body).entries : []) {
        this.add(entry);
      }
    } catch (error) {
      if (!isDamage(error)) {
        throw error;
      }

      logger.error({ cause: error.message }, 'Audit entries that waited to be stored are lost on this node');
    }
  }

  /** Tries again with what waits, until the signal is aborted. Nothing is written after it has ended. */
  async run(signal: AbortSignal): Promise<void> {
    try {
      for (;;) {
        await this.flushes.run().catch(() => {});
        await sleep(this.env.clock, RETRY_INTERVAL_MS, signal);
      }
    } finally {
      this.isClosed = true;
      await this.flushes.run().catch(() => {});
    }
  }

  /** Resolves once the entry of a change is durable. One that is not may still be written later. */
  async keep(entry: AuditEntry): Promise<void> {
    const isFull = !this.waiting.has(entry.id) && this.waitingBytes + sizeOf(entry) > roomFor(entry);

    if (isFull || this.isClosed) {
      const reason = this.isClosed ? 'the node is shutting down' : 'too many entries wait for the disk';

      this.losses.add(1, reason);
      throw new TowpathError('UNAVAILABLE', reason);
    }

    this.add(entry);
    this.isFileOutdated ||= !isDenial(entry);
    await this.flushes.run();
  }

  /** The newest that match, among those that wait too. */
  async find(query: ListAuditEntriesRequest, limit: number, signal: AbortSignal): Promise<AuditEntry[]> {
    const waiting = new Map(this.waiting);
    const stored = await this.store.find(query, limit + waiting.size, signal);

    return [...stored.filter(({ id }) => !waiting.has(id)), ...waiting.values()]
      .filter((entry) => !isWithdrawal(entry) && isMatch(entry, query))
      .sort(newestFirst)
      .slice(0, limit);
  }

  private add(entry: AuditEntry): void {
    const earlier = this.waiting.get(entry.id);

    if (!isOutdatedBy(entry, earlier)) {
      this.waiting.set(entry.id, entry);
      this.waitingBytes += sizeOf(entry) - sizeOf(earlier);
    }
  }

  /** Rejects if the entries of changes are neither in the store nor in the file. */
  private async flush(): Promise<void> {
    // Anyone can cause a denial, and so could use up what is left of the disk.
    const due = [...this.waiting.values()].filter((entry) => !isDenial(entry) || !this.isLowOnDisk());

    if (due.length > 0 && !(await this.tryStoring(due))) {
      await this.saveChanges();
    } else if (this.hasFile) {
      await this.env.disk.remove(FILE_NAME).then(
        () => (this.hasFile = false),
        () => {},
      );
    }
  }

  private async tryStoring(entries: readonly AuditEntry[]): Promise<boolean> {
    const { clock, logger } = this.env;
    const hadFailed = this.storeError !== undefined;

    this.writingSinceMs = clock.monotonicMs();
    this.storeError = await this.store.write(entries).then(() => undefined, messageOf);
    this.writingSinceMs = Infinity;

    if (this.storeError !== undefined) {
      if (!hadFailed) {
        logger.error({ reason: this.storeError }, 'The audit log cannot be written. Its entries wait');
      }

      return false;
    }

    if (hadFailed) {
      logger.info({ entries: entries.length }, 'The audit log is being written again');
    }

    for (const entry of entries.filter((each) => this.waiting.get(each.id) === each)) {
      this.waiting.delete(entry.id);
      this.waitingBytes -= sizeOf(entry);
    }

    return true;
  }

  private async saveChanges(): Promise<void> {
    if (!this.isFileOutdated) {
      return;
    }

    const schema = FindAuditEntriesResponseSchema;
    const entries = [...this.waiting.values()].filter((entry) => !isDenial(entry));
    const block = encodeBlock(FORMAT, toBinary(schema, create(schema, { entries })));

    this.isFileOutdated = false;
    this.hasFile = true;

    try {
      await replaceFile(this.env.disk, FILE_NAME, block);
    } catch (error) {
      this.isFileOutdated = true;
      throw new TowpathError('UNAVAILABLE', messageOf(error), { cause: error });
    }
  }
}

// A replica's idempotency keys and scheduled messages, which may be too many for memory. They are changed by rows in the
// log's annexes, and this follows those into a scratch table on disk.
//
// Before the log's start moves past any such row, the table is saved as an attachment of the oldest checkpoint. It is
// built again from that and the rest of the log. A saved table may have later changes too, since it is copied while it
// changes. That does no harm, as applying a change twice comes to the same.

import { fromBinary } from '@bufbuild/protobuf';
import { messageOf, TowpathError } from '../../base/error.js';
import { Limiter } from '../../base/scheduling.js';
import { MIB, SECOND_MS } from '../../base/units.js';
import { Condition, sleep, withTimeout } from '../../base/wait.js';
import type { NodeEnv } from '../../env/env.js';
import type { RowChange, RowRange, ScratchRow, ScratchTable } from '../../env/scratch.js';
import { AnnexSchema } from '../../gen/towpath/internal/v1/partition_pb.js';
import { RowsSchema } from '../../gen/towpath/internal/v1/table_pb.js';
import type { Group } from '../../replication/group.js';
import type { Attachments } from '../../storage/attachment.js';
import type { Entry } from '../../storage/entry.js';
import { randomAttachmentId } from '../attachment-id.js';
import type { PartitionState } from '../state.js';
import { ALL_ROWS, decodeRows, encodeRows, isScheduleRow, KEY_ROWS, liveKeyRow } from './rows.js';

const PAGE = { maxRows: 2048, maxBytes: MIB / 2 };
const RETRY_MS = SECOND_MS;

/** A caller that would wait longer for the table is told to try again. */
const MAX_WAIT_MS = 5 * SECOND_MS;

/** The table is saved once a restart would read this much of the log, and four times the table's own size. */
const MAX_REPLAY_BYTES = 256 * MIB;

/** What a scheduled message counts for in that size until it has been saved. */
const SCHEDULED_BYTES = 128;

export class Table {
  /** The scratch table has every change up to this entry. 0 while it is being built. */
  throughIndex = 0;

  /** No entry up to this one is needed to build it. */
  private savedIndex = 0;
  private store: ScratchTable | undefined;
  private isFollowing = false;

  /** For the replica to stop, so that the store can be discarded. */
  private isWatching = false;

  /** Whether the store may hold idempotency keys, and when the expired ones were last removed. */
  private keys = { areAny: false, sweptMs: 0 };
  private readonly writes = new Limiter(1);
  private readonly advanced = new Condition();

  constructor(
    private readonly env: Pick<NodeEnv, 'clock' | 'random' | 'scratch' | 'logger'>,
    private readonly group: Group,
    private readonly state: PartitionState,
  ) {
    this.follow();
  }

  get isDueToSave(): boolean {
    const { log } = this.group;
    const { lastIndex, scheduledCount } = this.state.table;
    const ownBytes = Math.max(log.attachments.table?.ref.size ?? 0, scheduledCount * SCHEDULED_BYTES);
    const replayed = (): number =>
      log.segments
        .filter(({ baseIndex, summary }) => baseIndex > this.savedIndex && summary.lastIndex <= lastIndex)
        .reduce((total, { summary }) => total + summary.size, 0);

    return this.store !== undefined && replayed() > Math.max(MAX_REPLAY_BYTES, 4 * ownBytes);
  }

  /** Whether the table can be built without the entries up to this one. */
  isSavedThrough(index: number): boolean {
    const { firstIndex, lastIndex } = this.state.table;

    return index < firstIndex || this.savedIndex >= Math.min(index, lastIndex);
  }

  /** Call when an entry with rows has been applied. There are none between it and `previousIndex`. */
  noteChange(index: number, previousIndex: number): void {
    if (this.store !== undefined && this.throughIndex >= previousIndex) {
      this.throughIndex = Math.max(this.throughIndex, index - 1);
    }

    this.follow();
  }

  /** Call when a snapshot has been installed. */
  noteRestore(): void {
    this.drop();
    this.follow();
  }

  /** Resolves once the table has the changes up to this entry, which is the leader's or has been applied. */
  async reach(index: number): Promise<void> {
    const isReached = (): boolean => this.throughIndex >= index;

    if (!isReached()) {
      await withTimeout(this.env.clock, MAX_WAIT_MS, [], (signal) =>
        this.advanced.until(isReached, signal),
      ).catch(() => {
        throw this.notReady();
      });
    }
  }

  /** Both see at least the changes up to the given entry. */
  async get(keys: readonly Uint8Array[], index: number): Promise<(Uint8Array | undefined)[]> {
    return index === 0 || keys.length === 0 ? [] : this.use(index, (store) => store.get(keys));
  }

  async range(range: RowRange, index: number): Promise<ScratchRow[]> {
    return index === 0 ? [] : this.use(index, (store) => store.range(range));
  }

  /** As `Group.moveStart`, with the table saved as one more change. `checkHasRoom` is called before each write. */
  async saveAt(baseIndex: number, changes: Attachments, checkHasRoom: () => void): Promise<void> {
    const { group, env } = this;

    await this.reach(this.state.table.lastIndex);

    const { store, throughIndex: reachedIndex } = this;

    // While a snapshot is being installed, the log is the new one and the store is still the old.
    if (reachedIndex === 0 || group.appliedIndex < group.log.firstIndex - 1) {
      throw this.notReady();
    }

    const index = Math.max(reachedIndex, group.log.firstIndex - 1);
    const through = { index, term: group.termAt(index) ?? 0 };
    const start = { kind: 'table', id: randomAttachmentId(env.random), baseOffset: 0 } as const;

    const table = await group.log.writeAttachment(start, async (writer) => {
      for (let after: Uint8Array | undefined = ALL_ROWS.after; after !== undefined;) {
        const rows: ScratchRow[] = await this.range({ ...ALL_ROWS, ...PAGE, after }, reachedIndex);
        const nowMs = env.clock.earliestMs();
        const live = rows.filter(({ key, value }) => isScheduleRow(key) || liveKeyRow(value, nowMs));

        checkHasRoom();
        await writer.add([{ kind: 'command', flush: true, term: 0, payload: encodeRows(live, through) }]);
        after = rows.at(-1)?.key;
      }
    });

    // After an install since, no segment has that base index, and the log refuses the table.
    await group.moveStart(baseIndex, { ...changes, table });

    if (group.log.attachments.table === table && store === this.store) {
      this.savedIndex = index;
    }
  }

  /** Removes the idempotency keys that have expired, once in each window, so that each is looked at about twice. */
  sweep(windowMs: number): void {
    const nowMs = this.env.clock.earliestMs();

    if (this.keys.areAny && Math.abs(nowMs - this.keys.sweptMs) >= windowMs) {
      this.keys = { areAny: false, sweptMs: nowMs };

      // The table that takes the place of one that has failed is swept in its turn.
      this.removeExpired(nowMs).catch(() => {});
    }
  }

  private async removeExpired(nowMs: number): Promise<void> {
    for (let after: Uint8Array | undefined = KEY_ROWS.after; after !== undefined;) {
      const range: RowRange = { ...KEY_ROWS, ...PAGE, after };

      after = await this.use(1, (store) =>
        this.writes.run(async () => {
          const rows = await store.range(range);
          const expired = rows.filter(({ value }) => liveKeyRow(value, nowMs) === undefined);

          this.keys.areAny ||= expired.length < rows.length;
          await store.write(expired.map(({ key }) => ({ key })));

          return rows.at(-1)?.key;
        }),
      );
    }
  }

  private async use<T>(index: number, work: (store: ScratchTable) => Promise<T>): Promise<T> {
    await this.reach(index);

    const { store } = this;
    const result = await (store && work(store))?.catch((error: unknown) => this.noteFailure(store, error));

    if (store === undefined || store !== this.store) {
      throw this.notReady();
    }

    return result as T;
  }

  private notReady(): TowpathError {
    return new TowpathError(
      'BUSY',
      `${this.group.name} is still reading its idempotency keys and scheduled messages. Try again.`,
    );
  }

  private noteFailure(store: ScratchTable | undefined, error: unknown): void {
    if (store === this.store && !this.group.stopped) {
      this.env.logger.warn({ cause: messageOf(error) }, 'A scratch table has failed, and is built again');
      this.drop();
      this.follow();
    }
  }

  private drop(): void {
    this.store?.discard();
    this.store = undefined;
    this.throughIndex = 0;
    this.savedIndex = 0;
  }

  private get isBehind(): boolean {
    return !this.group.stopped && this.throughIndex < this.state.table.lastIndex;
  }

  private follow(): void {
    if (!this.isFollowing && this.isBehind) {
      this.isFollowing = true;
      void this.catchUp();
    }
  }

  private async catchUp(): Promise<void> {
    while (this.isBehind) {
      const store = this.store ?? this.env.scratch.open();
      const isNew = this.store === undefined;

      this.store = store;

      if (!this.isWatching) {
        this.isWatching = true;
        this.group.until(() => false).catch(() => this.drop());
      }

      try {
        await (isNew ? this.load(store) : this.advance(store));
      } catch (error) {
        this.noteFailure(store, error);
        await sleep(this.env.clock, RETRY_MS);
      }

      this.advanced.notify();
    }

    this.isFollowing = false;
  }

  private async load(store: ScratchTable): Promise<void> {
    const { group } = this;
    const { table } = group.log.attachments;
    let savedIndex = Math.max(group.log.firstIndex, this.state.table.firstIndex) - 1;

    for (let index = 1; table !== undefined && index <= table.lastIndex;) {
      for (const entry of await this.fromLog(group.log.reader.readAttachment(table, index, PAGE.maxBytes))) {
        const { rows, throughIndex, throughTerm } = fromBinary(RowsSchema, entry.payload);

        // The log may not have come so far yet, or may have other entries there after an accepted loss.
        if (group.termAt(Number(throughIndex)) === Number(throughTerm)) {
          savedIndex = Math.max(savedIndex, Number(throughIndex));
        }

        await this.write(store, rows);
        index += 1;
      }
    }

    if (store === this.store) {
      this.throughIndex = this.savedIndex = savedIndex;
    }
  }

  private async advance(store: ScratchTable): Promise<void> {
    const start = { index: this.throughIndex + 1 };
    const entries = await this.fromLog(this.group.log.reader.read(start, this.state.table.lastIndex, MIB));

    await this.write(
      store,
      entries.flatMap(({ annex }) => (annex ? decodeRows(fromBinary(AnnexSchema, annex).rows) : [])),
    );

    if (store === this.store) {
      this.throughIndex = Math.max(this.throughIndex, start.index + entries.length - 1);
    }
  }

  private write(store: ScratchTable, rows: readonly RowChange[]): Promise<void> {
    this.keys.areAny ||= rows.some(({ key }) => !isScheduleRow(key));

    return this.writes.run(() => store.write(rows));
  }

  private async fromLog(read: Promise<Entry[] | undefined>): Promise<Entry[]> {
    const entries = await read.catch((error: unknown) => this.group.fail(error));

    if (!entries?.length) {
      throw new Error('The log has been replaced.');
    }

    return entries;
  }
}

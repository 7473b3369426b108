// A node's scratch tables. Each lies in two stores: its idempotency keys in one that finds single rows quickly, and its
// scheduled messages in one that sorts cheaply. A store is made when the first row is written to it.

import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { RowRange, Scratch, RowChange, ScratchRow, ScratchTable } from '../env/scratch.js';
import { isScheduleRow } from '../partition/table/rows.js';
import { LevelStore } from './level-store.js';
import { RunStore } from './run-store.js';
import type { Store } from './store.js';

/** In the order of their rows. */
const KINDS = ['keys', 'schedules'] as const;
const STORES = { keys: LevelStore, schedules: RunStore };

type Kind = (typeof KINDS)[number];

function kindOf(key: Uint8Array): Kind {
  return isScheduleRow(key) ? 'schedules' : 'keys';
}

/** The stores from one start or failure to the next. */
class Stores {
  private readonly made = new Map<Kind, Store>();
  private closed: Promise<void> | undefined;

  constructor(
    private readonly folder: string,

    /** Resolves once the folder is empty. */
    private readonly ready: Promise<void>,
  ) {}

  get isClosed(): boolean {
    return this.closed !== undefined;
  }

  async use<T>(kind: Kind, work: (store: Store) => Promise<T>): Promise<T> {
    await this.ready;

    try {
      return await work(this.storeOf(kind));
    } catch (error) {
      void this.close();
      throw error;
    }
  }

  /** It never rejects. */
  close(): Promise<void> {
    return (this.closed ??= this.ready
      .then(() => Promise.allSettled([...this.made.values()].map((store) => store.close())))
      .then(() => remove(this.folder)));
  }

  private storeOf(kind: Kind): Store {
    if (this.isClosed) {
      throw new Error('The scratch tables have been closed.');
    }

    const store = this.made.get(kind) ?? new STORES[kind](join(this.folder, kind));

    this.made.set(kind, store);

    return store;
  }
}

class DiskTable implements ScratchTable {
  private readonly written = new Set<Kind>();
  private isDiscarded = false;

  constructor(
    private readonly stores: Stores,
    private readonly number: number,
  ) {}

  async get(keys: readonly Uint8Array[]): Promise<(Uint8Array | undefined)[]> {
    const values = keys.map((): Uint8Array | undefined => undefined);

    for (const kind of this.written) {
      const places = keys.flatMap((key, place) => (kindOf(key) === kind ? place : []));
      const asked = places.map((place) => keys[place] as Uint8Array);
      const found =
        asked.length === 0 ? [] : await this.stores.use(kind, (store) => store.get(this.number, asked));

      places.forEach((place, order) => (values[place] = found[order]));
    }

    return values;
  }

  async range(range: RowRange): Promise<ScratchRow[]> {
    for (const kind of KINDS.slice(KINDS.indexOf(kindOf(range.after))).filter((each) =>
      this.written.has(each),
    )) {
      const rows = await this.stores.use(kind, (store) => store.range(this.number, range));

      if (rows.length > 0) {
        return rows;
      }
    }

    return [];
  }

  async write(changes: readonly RowChange[]): Promise<void> {
    const writes = KINDS.map(async (kind) => {
      const own = changes.filter(({ key }) => kindOf(key) === kind);

      // A replica may stop while it reads the rows from its log, and nobody would remove them.
      if (own.length > 0 && !this.isDiscarded) {
        this.written.add(kind);
        await this.stores.use(kind, (store) => store.write(this.number, own));
      }
    });

    await Promise.all(writes);
  }

  discard(): void {
    this.isDiscarded = true;

    for (const kind of this.written) {
      this.stores.use(kind, (store) => store.discard(this.number)).catch(() => {});
    }
  }
}

export class DiskScratch implements Scratch {
  private stores: Stores;
  private tableCount = 0;
  private isClosed = false;

  /** The folder must be this process's alone. What an earlier one has left there is removed. */
  constructor(private readonly folder: string) {
    this.stores = new Stores(folder, remove(folder));
  }

  open(): ScratchTable {
    // A failure has closed them.
    if (this.stores.isClosed && !this.isClosed) {
      this.stores = new Stores(this.folder, this.stores.close());
    }

    return new DiskTable(this.stores, this.tableCount++);
  }

  /** It never rejects. */
  close(): Promise<void> {
    this.isClosed = true;

    return this.stores.close();
  }
}

function remove(folder: string): Promise<void> {
  return rm(folder, { recursive: true, force: true }).catch(() => {});
}

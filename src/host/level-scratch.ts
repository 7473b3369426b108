// A node's scratch tables, in one LevelDB that is made when the first is needed. Nothing in it is ever flushed.

import { rm } from 'node:fs/promises';
import { crc32 } from 'node:zlib';
import { Level } from 'level';
import { MIB } from '../base/units.js';
import type { RowRange, Scratch, ScratchRow, ScratchTable } from '../env/scratch.js';

type Database = Level<Buffer, Buffer>;

const PREFIX_BYTES = 4;
const CHECKSUM_BYTES = 4;

/** LevelDB does not check what it reads, and a scheduled message must not enter its topic with a flipped bit. */
function sealed(key: Buffer, value: Uint8Array): Buffer {
  const stored = Buffer.allocUnsafe(CHECKSUM_BYTES + value.length);

  stored.set(value, CHECKSUM_BYTES);
  stored.writeInt32LE(crc32(key) ^ crc32(value));

  return stored;
}

function unsealed(key: Buffer, stored: Buffer): Buffer {
  const value = stored.subarray(CHECKSUM_BYTES);

  if (stored.readInt32LE(0) !== (crc32(key) ^ crc32(value))) {
    throw new Error('A row of a scratch table fails its checksum.');
  }

  return value;
}

class LevelTable implements ScratchTable {
  constructor(
    private readonly database: Promise<Database>,
    private readonly number: number,
    private readonly onFailure: () => void,
  ) {}

  get(keys: readonly Uint8Array[]): Promise<(Uint8Array | undefined)[]> {
    const whole = keys.map((key) => this.keyOf(key));

    return this.use(async (database) =>
      (await database.getMany(whole)).map(
        (stored, place) => stored && unsealed(whole[place] as Buffer, stored),
      ),
    );
  }

  range({ after, before, maxRows, maxBytes }: RowRange): Promise<ScratchRow[]> {
    const bounds = {
      gt: this.keyOf(after),
      lt: this.keyOf(before),
      limit: maxRows,
      highWaterMarkBytes: maxBytes,
    };

    return this.use(async (database) => {
      const iterator = database.iterator(bounds);
      const found = await iterator.nextv(maxRows).finally(() => iterator.close());

      return found.map(([key, stored]) => ({
        key: key.subarray(PREFIX_BYTES),
        value: unsealed(key, stored),
      }));
    });
  }

  /** Not as a chained batch, whose native memory is freed only by a garbage collection. */
  write(rows: Parameters<ScratchTable['write']>[0]): Promise<void> {
    const operations = rows.map(({ key, value }) => {
      const whole = this.keyOf(key);

      return value === undefined
        ? ({ type: 'del', key: whole } as const)
        : ({ type: 'put', key: whole, value: sealed(whole, value) } as const);
    });

    return this.use((database) => database.batch(operations));
  }

  discard(): void {
    const bounds = { gte: this.keyOf(Buffer.of()), lt: this.keyOf(Buffer.of(), this.number + 1) };

    this.use((database) => database.clear(bounds)).catch(() => {});
  }

  private keyOf(key: Uint8Array, number = this.number): Buffer {
    const whole = Buffer.allocUnsafe(PREFIX_BYTES + key.length);

    whole.set(key, whole.writeUInt32BE(number));

    return whole;
  }

  private async use<T>(work: (database: Database) => Promise<T>): Promise<T> {
    try {
      return await work(await this.database);
    } catch (error) {
      this.onFailure();
      throw error;
    }
  }
}

export class LevelScratch implements Scratch {
  private database: Promise<Database> | undefined;
  private removed: Promise<void>;
  private tableCount = 0;

  /** The folder must be this process's alone. What an earlier one has left there is removed. */
  constructor(private readonly folder: string) {
    this.removed = this.remove(undefined);
  }

  open(): ScratchTable {
    const database = (this.database ??= this.removed.then(() => this.create()));

    // After one failed write LevelDB fails them all, so the next table gets a new database.
    return new LevelTable(
      database,
      this.tableCount++,
      () => void (this.database === database && this.close()),
    );
  }

  /** It never rejects. */
  close(): Promise<void> {
    const { database } = this;

    this.database = undefined;

    return (this.removed = this.removed.then(() => this.remove(database)));
  }

  private async create(): Promise<Database> {
    const database: Database = new Level(this.folder, {
      keyEncoding: 'buffer',
      valueEncoding: 'buffer',
      errorIfExists: true,
      cacheSize: 4 * MIB,
    });

    await database.open();

    return database;
  }

  private async remove(database: Promise<Database> | undefined): Promise<void> {
    await database?.then((opened) => opened.close()).catch(() => {});
    await rm(this.folder, { recursive: true, force: true }).catch(() => {});
  }
}

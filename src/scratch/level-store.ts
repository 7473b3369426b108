// Scratch tables in one LevelDB, whose filters make it quick to find that a key is not there. Nothing in it is ever flushed.

import { crc32 } from 'node:zlib';
import { Level } from 'level';
import { MIB } from '../base/units.js';
import type { RowRange, RowChange, ScratchRow } from '../env/scratch.js';
import type { Store } from './store.js';

const PREFIX_BYTES = 4;
const CHECKSUM_BYTES = 4;

/** LevelDB does not check what it reads, and a repeated message must not get a result with a flipped bit. */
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

function keyIn(table: number, key: Uint8Array = Buffer.of()): Buffer {
  const whole = Buffer.allocUnsafe(PREFIX_BYTES + key.length);

  whole.set(key, whole.writeUInt32BE(table));

  return whole;
}

export class LevelStore implements Store {
  /** It opens by itself, and its calls wait for that. */
  private readonly database: Level<Buffer, Buffer>;

  constructor(folder: string) {
    this.database = new Level(folder, {
      keyEncoding: 'buffer',
      valueEncoding: 'buffer',
      errorIfExists: true,
      cacheSize: 4 * MIB,
    });
  }

  async get(table: number, keys: readonly Uint8Array[]): Promise<(Uint8Array | undefined)[]> {
    const whole = keys.map((key) => keyIn(table, key));
    const found = await this.database.getMany(whole);

    return found.map((stored, place) => stored && unsealed(whole[place] as Buffer, stored));
  }

  async range(table: number, { after, before, maxRows, maxBytes }: RowRange): Promise<ScratchRow[]> {
    const bounds = {
      gt: keyIn(table, after),
      lt: keyIn(table, before),
      limit: maxRows,
      highWaterMarkBytes: maxBytes,
    };

    await this.database.open({ passive: true });

    const iterator = this.database.iterator(bounds);
    const found = await iterator.nextv(maxRows).finally(() => iterator.close());

    return found.map(([key, stored]) => ({ key: key.subarray(PREFIX_BYTES), value: unsealed(key, stored) }));
  }

  /** Not as a chained batch, whose native memory is freed only by a garbage collection. */
  write(table: number, changes: readonly RowChange[]): Promise<void> {
    const operations = changes.map(({ key, value }) => {
      const whole = keyIn(table, key);

      return value === undefined
        ? ({ type: 'del', key: whole } as const)
        : ({ type: 'put', key: whole, value: sealed(whole, value) } as const);
    });

    return this.database.batch(operations);
  }

  discard(table: number): Promise<void> {
    return this.database.clear({ gte: keyIn(table), lt: keyIn(table + 1) });
  }

  close(): Promise<void> {
    return this.database.close();
  }
}

// Decides where a node looks inside a batch that is not plain, and keeps the plain form of those that were read last.
// The readers of a tail then share one conversion, and so do the pages of one large batch.

import { KIB, MIB } from '../base/units.js';
import type { BatchWorker, EncodedBatch } from '../env/batch-worker.js';
import type { ScannedBatch } from '../record/scan.js';
import { compressionOfBatch, scanEncoded, unpack } from '../record/unpack.js';
import { type Entry, ENTRY_HEAP_BYTES } from '../storage/entry.js';

/** A batch that is larger, or compressed, goes to the worker. */
const MAX_BYTES_ON_LOOP = 256 * KIB;
const MAX_CACHED_BYTES = 16 * MIB;

interface Cached {
  readonly plain: Promise<Uint8Array>;
  bytes: number;
}

export class Unpacker {
  /** The oldest first. */
  private readonly cache = new Map<string, Cached>();
  private cachedBytes = 0;

  constructor(private readonly worker: BatchWorker) {}

  /** Answers at once unless the batch is compressed. */
  scan(batch: EncodedBatch): ScannedBatch | Promise<ScannedBatch> {
    return compressionOfBatch(batch) === 'none' ? scanEncoded(batch) : this.worker.scan(batch);
  }

  /** For a batch that has been scanned. */
  async unpack(batch: EncodedBatch): Promise<Uint8Array> {
    return batch.bytes.length <= MAX_BYTES_ON_LOOP && compressionOfBatch(batch) === 'none'
      ? unpack(batch)
      : (await this.worker.unpack(batch)).bytes;
  }

  /** For a committed entry of the replica with this run. */
  plainOf(run: string, { index, payload, encoding }: Entry): Promise<Uint8Array> {
    const key = `${run} ${index}`;
    const known = this.cache.get(key);

    if (known !== undefined) {
      return known.plain;
    }

    const cached: Cached = { plain: this.unpack({ bytes: payload, encoding }), bytes: 0 };

    this.cache.set(key, cached);
    cached.plain.then(
      (plain) => this.admit(key, cached, plain.length + ENTRY_HEAP_BYTES),
      () => this.cache.delete(key),
    );

    return cached.plain;
  }

  /** The newest stays whatever its size. */
  private admit(key: string, cached: Cached, bytes: number): void {
    cached.bytes = bytes;
    this.cachedBytes += bytes;

    for (const [oldKey, old] of this.cache) {
      if (this.cachedBytes <= MAX_CACHED_BYTES) {
        break;
      }

      if (oldKey !== key && old.bytes > 0) {
        this.cache.delete(oldKey);
        this.cachedBytes -= old.bytes;
      }
    }
  }
}

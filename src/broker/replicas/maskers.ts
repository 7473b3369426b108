// Decides where a node masks each batch, so that no turn of its event loop is spent on masking for long.

import { Masker } from '../../masking/masker.js';
import { KIB } from '../../base/units.js';
import type { Clock } from '../../env/clock.js';
import type { BatchWorker } from '../../env/batch-worker.js';
import type { ScannedBatch } from '../../record/scan.js';
import { compressionOfBatch, unpack } from '../../record/unpack.js';

const MAX_CACHED_MASKERS = 256;

/** How much is masked on the event loop in one turn. A batch that is larger by itself goes to the worker. */
const TURN_BYTES = 16 * KIB;

/** Each time that a list has this many letters, a byte costs about as much again. */
const LETTERS_PER_PASS = 256;

/** A longer list takes too long to compile. */
const MAX_LETTERS_ON_LOOP = 512;

export class MaskerCache {
  private readonly maskers = new Map<string, Masker>();

  of(names: readonly string[], key = names.join()): Masker {
    const masker = this.maskers.get(key) ?? new Masker(names);

    if (this.maskers.set(key, masker).size > MAX_CACHED_MASKERS) {
      this.maskers.delete(this.maskers.keys().next().value as string);
    }

    return masker;
  }
}

export class Maskers {
  /** Of the batches that wait in all of the node's partitions, which keep this count. */
  waitingBytes = 0;
  private readonly cache = new MaskerCache();
  private spentBytes = 0;

  constructor(
    private readonly clock: Clock,
    private readonly worker: BatchWorker,
  ) {}

  mask(names: readonly string[], batch: ScannedBatch): ScannedBatch | Promise<ScannedBatch> {
    const key = names.join();
    const cost = batch.bytes.length * (1 + key.length / LETTERS_PER_PASS);

    if (cost > TURN_BYTES || key.length > MAX_LETTERS_ON_LOOP || compressionOfBatch(batch) !== 'none') {
      return this.worker.mask(names, batch);
    }

    // A small batch waits for a later turn, and never behind a large one.
    if (this.spentBytes >= TURN_BYTES) {
      return new Promise<void>((resolve) => this.clock.defer(resolve)).then(() => this.mask(names, batch));
    }

    if (this.spentBytes === 0) {
      this.clock.defer(() => (this.spentBytes = 0));
    }

    this.spentBytes += cost;

    return this.cache.of(names, key).mask({ bytes: unpack(batch) });
  }
}

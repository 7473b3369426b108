// Randomness that a seed repeats exactly: the keystream of AES in counter mode, keyed by the seed.

import { type Cipher, createCipheriv, createHash } from 'node:crypto';
import { assert } from '../../src/base/assert.js';
import type { Random } from '../../src/env/random.js';

const REFILL_BYTES = 4096;

/** The widest integer that a Buffer reads as a number. */
const DRAW_BYTES = 6;
const DRAW_RANGE = 2 ** (8 * DRAW_BYTES);

export class FakeRandom implements Random {
  private readonly keystream: Cipher;
  private unused: Buffer = Buffer.alloc(0);

  constructor(seed: number | string) {
    const key = createHash('sha256').update(String(seed)).digest();

    this.keystream = createCipheriv('aes-256-ctr', key, Buffer.alloc(16));
  }

  below(bound: number): number {
    assert(Number.isInteger(bound) && bound > 0 && bound <= DRAW_RANGE, 'a bound is a whole number from 1');

    return Math.floor((this.take(DRAW_BYTES).readUIntLE(0, DRAW_BYTES) / DRAW_RANGE) * bound);
  }

  bytes(length: number): Buffer {
    return Buffer.from(this.take(length));
  }

  /** True about once in this many calls. */
  oneIn(calls: number): boolean {
    return this.below(calls) === 0;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)] as T;
  }

  /** A separate stream, so that what one part draws does not shift what another gets. */
  fork(): FakeRandom {
    return new FakeRandom(this.take(16).toString('hex'));
  }

  private take(length: number): Buffer {
    if (this.unused.length < length) {
      this.unused = this.keystream.update(Buffer.alloc(Math.max(length, REFILL_BYTES)));
    }

    const taken = this.unused.subarray(0, length);

    this.unused = this.unused.subarray(length);

    return taken;
  }
}

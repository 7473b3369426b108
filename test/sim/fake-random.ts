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
  private stock: Buffer = Buffer.alloc(0);
  private usedBytes = 0;

  constructor(seed: number | string) {
    const key = createHash('sha256').update(String(seed)).digest();

    this.keystream = createCipheriv('aes-256-ctr', key, Buffer.alloc(16));
  }

  below(bound: number): number {
    assert(Number.isInteger(bound) && bound > 0 && bound <= DRAW_RANGE, 'a bound is a whole number from 1');

    const position = this.reserve(DRAW_BYTES);

    return Math.floor((this.stock.readUIntLE(position, DRAW_BYTES) / DRAW_RANGE) * bound);
  }

  bytes(length: number): Buffer {
    const position = this.reserve(length);

    return Buffer.from(this.stock.subarray(position, position + length));
  }

  /** True about once in this many calls. */
  oneIn(calls: number): boolean {
    return this.below(calls) === 0;
  }

  /** A whole number, with both ends included. */
  between(least: number, most: number): number {
    return least + this.below(most - least + 1);
  }

  shuffled<T>(items: readonly T[]): T[] {
    const left = [...items];

    return items.flatMap(() => left.splice(this.below(left.length), 1));
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)] as T;
  }

  /** A separate stream, so that what one part draws does not shift what another gets. */
  fork(): FakeRandom {
    return new FakeRandom(this.bytes(16).toString('hex'));
  }

  /** Returns where in the stock the bytes are. */
  private reserve(length: number): number {
    if (this.stock.length - this.usedBytes < length) {
      this.stock = this.keystream.update(Buffer.alloc(Math.max(length, REFILL_BYTES)));
      this.usedBytes = 0;
    }

    this.usedBytes += length;

    return this.usedBytes - length;
  }
}

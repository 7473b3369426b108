// Memory that is claimed before it is used. Claims that find none left wait for it.

import { Deferred } from './deferred.js';

export class BytePool {
  private usedBytes = 0;
  private readonly waiting: ByteClaim[] = [];
  private isNewestNext = false;

  /** The last claim that is granted may pass the bound, so that one of any size gets through. */
  constructor(private readonly maxBytes: number) {}

  get hasWaiters(): boolean {
    return this.waiting.length > 0;
  }

  claim(bytes: number): ByteClaim {
    const claim = new ByteClaim(this, bytes);

    if (this.usedBytes < this.maxBytes) {
      this.usedBytes += bytes;
    } else {
      claim.turn = new Deferred();
      this.waiting.push(claim);
    }

    return claim;
  }

  /** For `ByteClaim`. */
  withdraw(claim: ByteClaim): void {
    this.waiting.splice(this.waiting.indexOf(claim), 1);
  }

  /**
   * For `ByteClaim`. Room goes to the oldest claim and the newest by turns. So none waits for ever, and a client that
   * comes after a crowd of stalled ones need not wait until each of them has had its try.
   */
  giveBack(bytes: number): void {
    this.usedBytes -= bytes;

    while (this.usedBytes < this.maxBytes && this.hasWaiters) {
      this.isNewestNext = !this.isNewestNext;

      const claim = (this.isNewestNext ? this.waiting.pop() : this.waiting.shift()) as ByteClaim;

      this.usedBytes += claim.bytes;
      claim.turn?.resolve();
      claim.turn = undefined;
    }
  }
}

export class ByteClaim {
  /** Present while the claim waits. It never settles if the claim is released first. */
  turn: Deferred | undefined;

  constructor(
    readonly pool: BytePool,
    public bytes: number,
  ) {}

  /** For a claim that has been granted, and turns out to need less. */
  shrink(bytes: number): void {
    const spareBytes = Math.max(this.bytes - bytes, 0);

    this.bytes -= spareBytes;
    this.pool.giveBack(spareBytes);
  }

  /** It may be called again, and while the claim waits. */
  release(): void {
    if (this.turn === undefined) {
      this.shrink(0);
    } else {
      this.turn = undefined;
      this.bytes = 0;
      this.pool.withdraw(this);
    }
  }
}

// Hands out small buffers that lie side by side. A buffer keeps its whole slab alive, so those that live long should
// not share Node's own pool with those that do not.

export class Slabs {
  private slab = Buffer.alloc(0);
  private usedBytes = 0;

  constructor(private readonly slabBytes: number) {}

  /** It is filled with zeros. */
  take(bytes: number): Buffer {
    if (this.usedBytes + bytes > this.slab.length) {
      this.slab = Buffer.alloc(Math.max(this.slabBytes, bytes));
      this.usedBytes = 0;
    }

    this.usedBytes += bytes;

    return this.slab.subarray(this.usedBytes - bytes, this.usedBytes);
  }
}

// Reads the requests of one stream within the node's `Intake`, whatever the protocol. The stream is paused while
// its request has no room, which slows the client.

import type { Readable } from 'node:stream';
import { Claim } from '../../base/budget.js';
import { TowpathError } from '../../base/error.js';
import { Queue } from '../../base/queue.js';
import { SECOND_MS } from '../../base/units.js';
import { type Compression, inflateUpTo } from './inflate.js';
import { FREE_BYTES, type Intake, type Sender } from './intake.js';
import { Pace } from './pace.js';

const PATIENCE_MS = 3 * SECOND_MS;

/** About what a chunk takes beside its bytes. */
const CHUNK_OVERHEAD_BYTES = 256;

const NO_BYTES = Buffer.alloc(0);

export interface RequestLimit {
  readonly maxBytes: number;
  readonly tooLarge: () => TowpathError;
}

/** It serves one read at a time. What a read returns keeps its room until `release`, the next read or `close`. */
export class RequestReader implements Sender {
  /** Whether the last byte has arrived. Some may be unread. */
  hasEnded = false;

  private readonly chunks = new Queue<Buffer>();

  /** How much of the first chunk has been read. */
  private position = 0;

  /** What has arrived and is unread, here or in the source's own buffer. */
  private earlyBytes = 0;
  private failure: TowpathError | undefined;
  private claims: Claim[] = [];
  private readonly pace: Pace;

  /** What the current read waits for. */
  private waiter: (() => void) | undefined;

  constructor(
    private readonly intake: Intake,
    private readonly source: Readable,

    /** Called if the node takes its room back, which may happen between reads too. */
    private readonly onRefused?: (error: TowpathError) => void,

    /** All that has been read from the connection, if other streams share it. */
    linkBytes?: () => number,
  ) {
    const push = source.push.bind(source);

    this.pace = new Pace(PATIENCE_MS, linkBytes);

    // A paused stream goes on filling its buffer as far as flow control allows, and has no event for that.
    source.push = (chunk: Buffer | null) => {
      this.countEarly(chunk === null ? 0 : chunk.length + CHUNK_OVERHEAD_BYTES);

      return push(chunk);
    };

    source.on('data', (chunk: Buffer) => this.receive(chunk));
    source.on('end', () => {
      this.hasEnded = true;
      this.wake();
    });
  }

  /** Throws once the reader is closed. */
  hasBytes(): boolean {
    this.throwIfClosed();

    return this.chunks.length > 0;
  }

  /** Calls back once, on more bytes, the end or `close`. A client that keeps a request's room meanwhile counts as stalled. */
  onChange(waiter: () => void): void {
    if (this.claims.length > 0) {
      this.intake.arriving.add(this);
    }

    this.waiter = waiter;
    this.source.resume();
  }

  /** The next bytes, if they have arrived in one chunk and are too few to need room. */
  readNow(length: number): Buffer | undefined {
    return length > FREE_BYTES ? undefined : this.takeWhole(length);
  }

  /** A request of a known length, or the framing before one. */
  async read(length: number, limit: RequestLimit, compression?: Compression): Promise<Buffer> {
    this.release();

    if (length > limit.maxBytes) {
      throw limit.tooLarge();
    }

    if (compression !== undefined) {
      return this.readCompressed(length, limit, compression);
    }

    if (length > FREE_BYTES) {
      await this.claim(length, length);
    }

    return this.takeWhole(length) ?? this.gatherAll(length);
  }

  /** A request that lasts to the end of the stream. It moves from tier to tier as it grows. */
  async readToEnd({ maxBytes, tooLarge }: RequestLimit): Promise<Buffer> {
    let bytes: Buffer = NO_BYTES;

    while (bytes.length <= maxBytes) {
      const roomBytes = Math.min(this.intake.tierFor(bytes.length + 1).requestBytes, maxBytes + 1);

      await this.claim(roomBytes, roomBytes);
      bytes = await this.gather(roomBytes, bytes);
      this.keepOnly(bytes.length);

      if (bytes.length < roomBytes) {
        return bytes;
      }
    }

    throw tooLarge();
  }

  release(): void {
    while (this.claims.length > 0) {
      this.claims.pop()?.release();
    }
  }

  /** Fails the current read and all later ones. What still arrives is dropped. */
  close(failure: TowpathError): void {
    if (this.failure === undefined) {
      this.countEarly(-this.earlyBytes);
      this.failure = failure;
      this.chunks.drain();
      this.intake.arriving.delete(this);
      this.release();
      this.source.resume();
      this.wake();
    }
  }

  isInTheWay(): boolean {
    return this.claims.at(-1)?.budget.hasWaiters === true && this.pace.check();
  }

  refuse(): void {
    const error = new TowpathError(
      'BUSY',
      'The node is short of memory for requests, and this one was not moving. Try again.',
    );

    this.close(error);
    this.onRefused?.(error);
  }

  /** The size that a request declares for itself is not trusted, so it is tried in each tier until it fits. */
  private async readCompressed(
    length: number,
    limit: RequestLimit,
    compression: Compression,
  ): Promise<Buffer> {
    let packed: Buffer | undefined;

    for (let roomBytes = length - 1; roomBytes < limit.maxBytes;) {
      roomBytes = Math.min(this.intake.tierFor(roomBytes + 1).requestBytes, limit.maxBytes);
      await this.claim(roomBytes, packed === undefined ? length + roomBytes : roomBytes);
      packed ??= await this.gatherAll(length);

      const bytes = await inflateUpTo(packed, compression, roomBytes, () => this.failure === undefined);

      this.throwIfClosed();

      if (bytes !== undefined) {
        this.keepOnly(bytes.length);

        return bytes;
      }

      // Only the first claim has to cover something, which is the compressed bytes.
      this.claims.forEach((claim, place) => claim.shrink(place === 0 ? length : 0));
    }

    throw limit.tooLarge();
  }

  private async claim(requestBytes: number, bytes: number): Promise<void> {
    this.throwIfClosed();

    const claim = new Claim(this.intake.tierFor(requestBytes).pool, bytes, () => this.wake());

    this.claims.push(claim);

    if (claim.isWaiting) {
      this.intake.noteWaiting();
    }

    while (claim.isWaiting) {
      await new Promise<void>((resolve) => (this.waiter = resolve));
      this.throwIfClosed();
    }
  }

  /** Leaves the last claim, at this size. */
  private keepOnly(bytes: number): void {
    this.claims.splice(0, this.claims.length - 1).forEach((claim) => claim.release());
    this.claims[0]?.shrink(bytes);
  }

  /** Saves a copy when the bytes lie in one chunk, unless they would keep a far larger one alive. */
  private takeWhole(length: number): Buffer | undefined {
    const chunk = this.chunks.first;

    if (chunk === undefined || chunk.length - this.position < length) {
      return undefined;
    }

    const bytes = this.take(chunk, length);

    return chunk.buffer.byteLength > 2 * length + FREE_BYTES ? Buffer.from(bytes) : bytes;
  }

  private async gatherAll(length: number): Promise<Buffer> {
    const bytes = await this.gather(length);

    if (bytes.length < length) {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        'The stream ended in the middle of a request. Send all of it.',
      );
    }

    return bytes;
  }

  /** Copies chunks as they come, which spreads that work over turns of the event loop. */
  private async gather(length: number, start: Buffer = NO_BYTES): Promise<Buffer> {
    const bytes = Buffer.allocUnsafe(length);
    let filled = start.copy(bytes);

    this.throwIfClosed();
    this.pace.restart();

    while (filled < length && (this.chunks.length > 0 || !this.hasEnded)) {
      const chunk = this.chunks.first;

      if (chunk === undefined) {
        await new Promise<void>((resolve) => this.onChange(resolve));
        this.throwIfClosed();
      } else {
        const copied = this.take(chunk, length - filled).copy(bytes, filled);

        filled += copied;
        this.pace.noteMoved(copied, length);
      }
    }

    return filled === length ? bytes : bytes.subarray(0, filled);
  }

  private take(chunk: Buffer, maxBytes: number): Buffer {
    const bytes = chunk.subarray(this.position, this.position + maxBytes);

    this.position += bytes.length;

    if (this.position === chunk.length) {
      this.chunks.shift();
      this.position = 0;
      this.countEarly(-chunk.length - CHUNK_OVERHEAD_BYTES);
    }

    return bytes;
  }

  /** A read that waits takes a chunk before the next one comes, so a second one means that none is waiting. */
  private receive(chunk: Buffer): void {
    if (this.failure === undefined) {
      this.chunks.push(chunk);
      this.wake();

      if (this.chunks.length > 1) {
        this.source.pause();
      }
    }
  }

  private countEarly(addedBytes: number): void {
    const wasCounted = this.earlyBytes > FREE_BYTES;

    if (this.failure === undefined) {
      // The source may have had chunks before this reader was made.
      this.earlyBytes = Math.max(this.earlyBytes + addedBytes, 0);

      if (wasCounted || this.earlyBytes > FREE_BYTES) {
        this.intake.noteEarly(this, this.earlyBytes > FREE_BYTES ? this.earlyBytes : 0);
      }
    }
  }

  private wake(): void {
    const { waiter } = this;

    if (this.claims.length > 0) {
      this.intake.arriving.delete(this);
    }

    this.waiter = undefined;
    waiter?.();
  }

  private throwIfClosed(): void {
    if (this.failure !== undefined) {
      throw this.failure;
    }
  }
}

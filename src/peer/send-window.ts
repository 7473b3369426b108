// Bounds the bulk data that is on its way to a peer, so that whatever is sent next does not wait long behind it.
//
// A socket's own backlog cannot show this, since the kernels and proxies on the way take megabytes. So the sender puts
// marks among its frames, the peer answers each as it reads it, and the window follows how long that took.

import { Queue } from '../base/queue.js';
import { KIB, MIB } from '../base/units.js';
import type { Clock } from '../env/clock.js';
import { ProtocolError } from './frames.js';

/** How long a frame may wait behind others on its way. A busy node's own pauses stay well below it. */
const TARGET_WAIT_MS = 200;

const NARROWEST_BYTES = 256 * KIB;
const WIDEST_BYTES = 16 * MIB;
const MARKS_PER_WINDOW = 4;

interface Mark {
  readonly sentMs: number;

  /** All that was on its way when the mark was sent, and how much of that came after the mark before. */
  readonly aheadBytes: number;
  readonly ownBytes: number;
}

export class SendWindow {
  private readonly marks = new Queue<Mark>();
  private windowBytes = NARROWEST_BYTES;
  private inFlightBytes = 0;
  private unmarkedBytes = 0;

  /** The quickest answer so far, which stands for the distance to the peer. */
  private roundTripMs = Infinity;

  constructor(private readonly clock: Clock) {}

  get roomBytes(): number {
    return this.windowBytes - this.inFlightBytes;
  }

  noteSent(bytes: number): void {
    this.inFlightBytes += bytes;
    this.unmarkedBytes += bytes;
  }

  /** If it returns true, the caller must send a mark now. */
  takeMark(): boolean {
    if (this.unmarkedBytes * MARKS_PER_WINDOW < this.windowBytes) {
      return false;
    }

    this.marks.push({
      sentMs: this.clock.monotonicMs(),
      aheadBytes: this.inFlightBytes,
      ownBytes: this.unmarkedBytes,
    });
    this.unmarkedBytes = 0;

    return true;
  }

  /** The window narrows at once to what the link moves in time. It widens only as far as twice what was in use. */
  noteReceipt(): void {
    const mark = this.marks.shift();

    if (mark === undefined) {
      throw new ProtocolError('a receipt answers no mark');
    }

    const tookMs = this.clock.monotonicMs() - mark.sentMs;

    this.inFlightBytes -= mark.ownBytes;
    this.roundTripMs = Math.min(this.roundTripMs, tookMs);

    const factor = (this.roundTripMs + TARGET_WAIT_MS) / tookMs;
    const fittingBytes = Math.floor(mark.aheadBytes * Math.min(factor, 2));
    const wantedBytes = factor < 1 ? fittingBytes : Math.max(fittingBytes, this.windowBytes);

    this.windowBytes = Math.min(Math.max(wantedBytes, NARROWEST_BYTES), WIDEST_BYTES);
  }
}

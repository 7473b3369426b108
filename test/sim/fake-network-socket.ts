// One end of a connection on the fake network: its backlog, its window, and the events that it gives.

import { assert } from '../../src/base/assert.js';
import { Queue } from '../../src/base/queue.js';
import { KIB, SECOND_MS } from '../../src/base/units.js';
import type { Clock } from '../../src/env/clock.js';
import type { Socket, SocketEvents } from '../../src/env/peer-network.js';
import type { Random } from '../../src/env/random.js';

const MAX_CHUNK_BYTES = 64 * KIB;

export interface Process {
  readonly address: string;

  /** Its sockets' events come from this, so they wait while it is paused. */
  readonly clock: Clock;
  readonly sockets: Set<FakeSocket>;
  onConnection: ((socket: Socket) => void) | undefined;
  isAlive: boolean;
}

/** What a socket needs of the network. */
export interface Medium {
  readonly random: Random;
  windowBytes(): number;
  bytesPerSecond(): number;
  send(from: string, to: string, arrive: () => void): void;
}

/** Bytes in order, with no trace of where one write ended and the next began. */
class ByteQueue {
  length = 0;

  private readonly buffers = new Queue<Buffer>();
  private takenOfFirst = 0;

  push(bytes: Buffer): void {
    this.buffers.push(bytes);
    this.length += bytes.length;
  }

  take(maxBytes: number): Buffer {
    const taken = Buffer.alloc(Math.min(maxBytes, this.length));

    for (let filled = 0; filled < taken.length;) {
      const first = this.buffers.first as Buffer;
      const copied = first.copy(taken, filled, this.takenOfFirst);

      filled += copied;
      this.takenOfFirst += copied;

      if (this.takenOfFirst === first.length) {
        this.buffers.shift();
        this.takenOfFirst = 0;
      }
    }

    this.length -= taken.length;

    return taken;
  }
}

export class FakeSocket implements Socket {
  private backlog = new ByteQueue();
  private inbox = new ByteQueue();

  /** Why the connection ended, until that has been told. It is told after the last of the inbox. */
  private endReason: string | undefined;
  private peer: FakeSocket | undefined;
  private events: SocketEvents | undefined;

  /** Sent, and not yet read by the peer. */
  private unreadBytes = 0;
  private isPaused = false;
  private isThrottled = false;
  private isClosed = false;
  private isReset = false;
  private owesDrained = false;
  private isWakeDue = false;

  constructor(
    private readonly medium: Medium,
    private readonly process: Process,
    readonly remoteAddress: string,
  ) {
    process.sockets.add(this);
  }

  get backlogBytes(): number {
    return this.backlog.length;
  }

  start(events: SocketEvents): void {
    assert(this.events === undefined, 'a socket is started once');
    this.events = events;
    this.wake();
  }

  write(chunks: readonly Uint8Array[]): void {
    const bytes = Buffer.concat(chunks);

    if (!this.isClosed && bytes.length > 0) {
      this.backlog.push(bytes);
      this.owesDrained = true;
      this.transmit();
    }
  }

  setPaused(paused: boolean): void {
    this.isPaused = paused;
    this.wake();
  }

  /** What was handed to the network still arrives. The backlog does not. */
  close(): void {
    if (!this.isClosed) {
      this.shut();
      this.endReason = 'closed by this side';
      this.sendEnd();
      this.wake();
    }
  }

  /** What is on its way, in either direction, is lost. This side hears at once, and the other over the network. */
  reset(): void {
    if (!this.isClosed && this.peer !== undefined) {
      this.peer.isReset = true;
      this.close();
      this.endReason = 'read ECONNRESET';
    }
  }

  establish(peer: FakeSocket): void {
    this.peer = peer;

    if (this.isClosed) {
      this.sendEnd();
    } else {
      this.transmit();
    }
  }

  receiveEnd(reason: string): void {
    if (!this.isClosed) {
      this.endReason = reason;
      this.wake();
    }
  }

  receive(bytes: Buffer): void {
    if (!this.isClosed && !this.isReset) {
      this.inbox.push(bytes);
      this.wake();
    }
  }

  private sendEnd(): void {
    this.sendToPeer((peer) => peer.receiveEnd('closed by the other side'));
  }

  private sendToPeer(arrive: (peer: FakeSocket) => void): void {
    const { peer } = this;

    if (peer !== undefined) {
      this.medium.send(this.process.address, this.remoteAddress, () => arrive(peer));
    }
  }

  private transmit(): void {
    const room = this.medium.windowBytes() - this.unreadBytes;

    if (this.peer === undefined || this.backlogBytes === 0 || room <= 0) {
      return;
    }

    const bytes = this.backlog.take(room);

    this.unreadBytes += bytes.length;
    this.sendToPeer((peer) => peer.receive(bytes));

    if (this.backlogBytes === 0) {
      this.wake();
    }
  }

  /** Events come from the clock, one at a time, and never from inside a call on the socket. */
  private wake(): void {
    if (!this.isWakeDue) {
      this.isWakeDue = true;
      this.process.clock.defer(() => {
        this.isWakeDue = false;
        this.emitOne();
      });
    }
  }

  private emitOne(): void {
    const { events, endReason } = this;

    if (events === undefined || !this.process.isAlive) {
      return;
    }

    if (endReason !== undefined && this.inbox.length === 0) {
      this.shut();
      events.closed(endReason);
    } else if (this.owesDrained && this.backlogBytes === 0) {
      this.owesDrained = false;
      this.wakeIfUnread();
      events.drained();
    } else if (this.inbox.length > 0 && !this.isPaused && !this.isThrottled) {
      const chunk = this.readChunk();

      this.throttleFor((chunk.length * SECOND_MS) / this.medium.bytesPerSecond());
      this.wakeIfUnread();
      events.data(chunk);
    }
  }

  private throttleFor(delayMs: number): void {
    if (delayMs > 0) {
      this.isThrottled = true;
      this.process.clock.after(delayMs, () => {
        this.isThrottled = false;
        this.wake();
      });
    }
  }

  private wakeIfUnread(): void {
    if (this.inbox.length > 0 || this.endReason !== undefined) {
      this.wake();
    }
  }

  /** It may join writes, and may end anywhere in one. */
  private readChunk(): Buffer {
    const { random } = this.medium;
    const available = Math.min(this.inbox.length, MAX_CHUNK_BYTES);
    const length = random.below(3) === 0 ? 1 + random.below(available) : available;

    this.sendToPeer((peer) => {
      peer.unreadBytes -= length;
      peer.transmit();
    });

    return this.inbox.take(length);
  }

  private shut(): void {
    this.isClosed = true;
    this.owesDrained = false;
    this.endReason = undefined;
    this.backlog = new ByteQueue();
    this.inbox = new ByteQueue();
    this.process.sockets.delete(this);
  }
}

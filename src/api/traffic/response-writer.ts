// Writes the responses of one call in order and within the node's `Outflow`, whatever the protocol.

import type { Writable } from 'node:stream';
import { Deferred } from '../../base/deferred.js';
import { Queue } from '../../base/queue.js';
import { KIB, SECOND_MS } from '../../base/units.js';
import type { Receiver } from './outflow.js';
import { Pace } from './pace.js';
import type { Traffic } from './traffic.js';

/** A socket's buffer hides a slow link's progress for some seconds at a time. */
const PATIENCE_MS = 5 * SECOND_MS;

/** A write reports only its end, so a large response is written in pieces to see that it moves. */
const PIECE_BYTES = 256 * KIB;

/** About what a response that waits takes beside its bytes. */
const RESPONSE_OVERHEAD_BYTES = KIB;

const NO_BYTES = new Uint8Array(0);

export interface Outgoing {
  /** The memory that it keeps until its last piece has been taken. */
  readonly heldBytes: number;

  /** Of all its pieces, if that is known before they are made. */
  readonly length?: number;

  /** Each is made only when the one before it has been taken. An empty one only lets other work run. */
  readonly pieces: Iterable<Uint8Array>;
}

/** The pieces are copies, since one that is stuck in a socket must not keep the whole alive. */
function* copiesOf(prefix: Uint8Array, bytes: Uint8Array): Generator<Uint8Array> {
  for (let start = 0; start < bytes.length; start += PIECE_BYTES) {
    yield Buffer.concat([start === 0 ? prefix : NO_BYTES, bytes.subarray(start, start + PIECE_BYTES)]);
  }
}

export function outgoingOf(bytes: Uint8Array, prefix: Uint8Array = NO_BYTES): Outgoing {
  const pieces = bytes.length > PIECE_BYTES ? copiesOf(prefix, bytes) : [Buffer.concat([prefix, bytes])];

  return { heldBytes: bytes.length, length: prefix.length + bytes.length, pieces };
}

function costOf({ heldBytes }: Outgoing): number {
  return heldBytes + RESPONSE_OVERHEAD_BYTES;
}

export class ResponseWriter implements Receiver {
  heldBytes = 0;
  private readonly pace: Pace;
  private readonly queue = new Queue<{ response: Outgoing; taken: Deferred }>();
  private isClosed = false;
  private endWrite: (() => void) | undefined;

  constructor(
    private readonly parts: Pick<Traffic, 'outflow' | 'turns'>,
    private readonly target: Writable,

    /** Ends the call in a way that frees what the target holds. */
    private readonly reset: () => void,

    /** All that has been written to the connection, if other calls share it. */
    linkBytes?: () => number,
  ) {
    this.pace = new Pace(PATIENCE_MS, linkBytes);
  }

  /** Resolves when the connection has taken the response, or the writer has been closed. */
  write(response: Outgoing): Promise<void> {
    if (this.isClosed) {
      return Promise.resolve();
    }

    const taken = new Deferred();

    this.queue.push({ response, taken });
    this.heldBytes += costOf(response);
    this.parts.outflow.add(this, costOf(response));

    if (this.queue.length === 1) {
      this.writeAll().catch(() => this.drop());
    }

    return taken.promise;
  }

  async whenIdle(): Promise<void> {
    await this.queue.last?.taken.promise;
  }

  /** For a call that has ended. A stream never calls back for a write that its end overtook. */
  close(): void {
    this.isClosed = true;
    this.endWrite?.();

    while (this.queue.length > 0) {
      this.finishFirst();
    }
  }

  hasStalled(): boolean {
    return this.pace.check();
  }

  drop(): void {
    this.close();
    this.reset();
  }

  private async writeAll(): Promise<void> {
    const { target, queue, parts } = this;

    for (let next = queue.first; next !== undefined; next = queue.first) {
      for (const piece of next.response.pieces) {
        // The call's deadline can end the stream in the middle of a response.
        if (target.writableEnded || target.destroyed) {
          return this.drop();
        }

        if (piece.length > 0) {
          await new Promise<void>((resolve) => {
            this.endWrite = resolve;
            target.write(piece, () => resolve());
          });
        }

        // The next piece or response takes work, and a socket with room would let that go on without a pause.
        if (parts.turns.isOver) {
          await parts.turns.next();
        }

        if (this.isClosed) {
          return;
        }

        this.pace.restart();
        parts.outflow.noteMoved(this, 0);
      }

      this.finishFirst();
    }
  }

  private finishFirst(): void {
    const first = this.queue.shift();

    if (first !== undefined) {
      this.heldBytes -= costOf(first.response);
      this.parts.outflow.noteMoved(this, costOf(first.response));
      first.taken.resolve();
    }
  }
}

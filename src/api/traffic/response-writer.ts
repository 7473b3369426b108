// Writes the responses of one call in order and within the node's `Outflow`, whatever the protocol.
//
// One write is under way at a time. The small responses that gather behind it share the next one.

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

  /** All of it, or its pieces. Each is made only when the one before it has been taken. An empty one only lets other work run. */
  readonly content: Uint8Array | Iterator<Uint8Array>;
}

/** The pieces are copies, since one that is stuck in a socket must not keep the whole alive. */
function* copiesOf(prefix: Uint8Array, bytes: Uint8Array): Generator<Uint8Array> {
  for (let start = 0; start < bytes.length; start += PIECE_BYTES) {
    yield Buffer.concat([start === 0 ? prefix : NO_BYTES, bytes.subarray(start, start + PIECE_BYTES)]);
  }
}

export function outgoingOf(bytes: Uint8Array, prefix: Uint8Array = NO_BYTES): Outgoing {
  const content =
    prefix.length + bytes.length > PIECE_BYTES ? copiesOf(prefix, bytes) : Buffer.concat([prefix, bytes]);

  return { heldBytes: bytes.length, length: prefix.length + bytes.length, content };
}

function costOf({ heldBytes }: Outgoing): number {
  return heldBytes + RESPONSE_OVERHEAD_BYTES;
}

export class ResponseWriter implements Receiver {
  heldBytes = 0;
  private readonly pace: Pace;
  private readonly queue = new Queue<{ response: Outgoing; onTaken: (() => void) | undefined }>();
  private onceIdle: (() => void) | undefined;
  private isWriting = false;
  private isClosed = false;

  /** How many responses are over once the write that is under way has been taken. */
  private endingCount = 0;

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

  /** Calls back when the connection has taken the response, or the writer has been closed. */
  write(response: Outgoing, onTaken?: () => void): void {
    if (this.isClosed) {
      return onTaken?.();
    }

    this.queue.push({ response, onTaken });
    this.heldBytes += costOf(response);
    this.parts.outflow.add(this, costOf(response));

    if (!this.isWriting) {
      this.isWriting = true;
      this.writeNext();
    }
  }

  /** Resolves in a turn that has time for the next response, since a socket with room would let them go on without a pause. */
  writeAndWait(response: Outgoing): Promise<void> {
    const taken = new Deferred();

    this.write(response, () => void this.parts.turns.run(taken.resolve));

    return taken.promise;
  }

  /** For the end of the call: calls back when all has been taken, or the writer has been closed. */
  onIdle(callback: () => void): void {
    if (this.queue.length === 0) {
      callback();
    } else {
      this.onceIdle = callback;
    }
  }

  /** For a call that has ended. A stream never calls back for a write that its end overtook. */
  close(): void {
    this.isClosed = true;
    this.finish(this.queue.length);
  }

  hasStalled(): boolean {
    return this.pace.check();
  }

  drop(): void {
    this.close();
    this.reset();
  }

  private readonly writeNext = (): void => {
    const { target } = this;

    if (this.isClosed) {
      return;
    }

    // The call's deadline can end the stream in the middle of a response.
    if (target.writableEnded || target.destroyed) {
      return this.drop();
    }

    try {
      const piece = this.nextPiece();

      if (piece.length > 0) {
        target.write(piece, this.noteTaken);
      } else {
        queueMicrotask(this.noteTaken);
      }
    } catch {
      this.drop();
    }
  };

  private nextPiece(): Uint8Array {
    const wholes: Uint8Array[] = [];
    let content = this.queue.first?.response.content;

    if (content !== undefined && !(content instanceof Uint8Array)) {
      const next = content.next();

      this.endingCount = Number(next.done === true);

      return next.done ? NO_BYTES : next.value;
    }

    for (let bytes = 0; content instanceof Uint8Array && bytes + content.length <= PIECE_BYTES;) {
      wholes.push(content);
      bytes += content.length;
      content = this.queue.at(wholes.length)?.response.content;
    }

    this.endingCount = wholes.length;

    return wholes.length === 1 ? (wholes[0] as Uint8Array) : Buffer.concat(wholes);
  }

  private readonly noteTaken = (): void => {
    this.pace.restart();

    if (this.endingCount === 0) {
      this.parts.outflow.noteMoved(this, 0);
    }

    this.finish(this.endingCount);
    this.isWriting = this.queue.length > 0;

    if (this.isWriting) {
      void this.parts.turns.run(this.writeNext);
    }
  };

  private finish(count: number): void {
    for (let left = count; left > 0; left -= 1) {
      const first = this.queue.shift();

      if (first !== undefined) {
        this.heldBytes -= costOf(first.response);
        this.parts.outflow.noteMoved(this, costOf(first.response));
        first.onTaken?.();
      }
    }

    if (this.queue.length === 0) {
      const { onceIdle } = this;

      this.onceIdle = undefined;
      onceIdle?.();
    }
  }
}

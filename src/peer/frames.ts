// Length-prefixed frames over a socket.
//
//   frame = u32 body length (little-endian), u8 type, body

import { totalLength } from '../base/bytes.js';
import { messageOf } from '../base/error.js';
import { KIB, MIB } from '../base/units.js';
import type { Socket } from '../env/peer-network.js';

export const FrameType = {
  hello: 1,
  ping: 2,
  raft: 3,
  call: 4,
  reply: 5,
  cancel: 6,
  challenge: 7,
  proof: 8,
  piece: 9,
  time: 10,
  mark: 11,
  receipt: 12,
} as const;

export type FrameType = (typeof FrameType)[keyof typeof FrameType];

const HEADER_BYTES = 5;

/** Before the handshake, so that a stranger cannot make us allocate. */
export const MAX_HELLO_BYTES = 4 * KIB;
export const MAX_FRAME_BYTES = 32 * MIB;

/** The other side broke the protocol. Its connection is closed, and nothing else is harmed. */
export class ProtocolError extends Error {
  override readonly name = 'ProtocolError';
}

export function encodeFrame(type: FrameType, body: readonly Uint8Array[]): Uint8Array[] {
  const header = Buffer.allocUnsafe(HEADER_BYTES);

  header.writeUInt32LE(totalLength(body), 0);
  header[4] = type;

  return [header, ...body];
}

export class FrameDecoder {
  maxBodyBytes = MAX_HELLO_BYTES;

  /** The header or the body that is being filled, when it spans chunks. */
  private partial: Buffer | undefined;
  private filled = 0;

  /** Set once a header has been read, until its body has. */
  private expected: { type: number; length: number } | undefined;

  constructor(private readonly onFrame: (type: number, body: Buffer) => void) {}

  push(chunk: Buffer): void {
    let position = 0;

    while (position < chunk.length || this.expected?.length === 0) {
      const needed = this.expected?.length ?? HEADER_BYTES;
      const part = chunk.subarray(position, position + needed - this.filled);

      position += part.length;

      if (part.length === needed) {
        this.complete(part);
      } else {
        this.fill(part, needed);
      }
    }
  }

  private fill(part: Buffer, needed: number): void {
    const whole = (this.partial ??= Buffer.allocUnsafe(needed));

    this.filled += part.copy(whole, this.filled);

    if (this.filled === needed) {
      this.partial = undefined;
      this.filled = 0;
      this.complete(whole);
    }
  }

  private complete(bytes: Buffer): void {
    const { expected } = this;

    if (expected !== undefined) {
      this.expected = undefined;
      this.onFrame(expected.type, bytes);
    } else if (bytes.readUInt32LE(0) > this.maxBodyBytes) {
      throw new ProtocolError(
        `a frame of ${bytes.readUInt32LE(0)} bytes is too long; is this a Towpath peer port?`,
      );
    } else {
      this.expected = { length: bytes.readUInt32LE(0), type: bytes.readUInt8(4) };
    }
  }
}

export interface FrameListener {
  /** An exception closes the socket. */
  frame(type: number, body: Buffer): void;
  drained?(): void;
  closed(reason: string): void;
}

/** A socket that carries frames. Its listener changes when the handshake ends. */
export class FramedSocket {
  /** Counted up by the owner, and reset by any incoming byte. */
  silentTicks = 0;

  private isClosed = false;
  private readonly decoder = new FrameDecoder((type, body) => {
    if (!this.isClosed) {
      this.listener.frame(type, body);
    }
  });

  constructor(
    readonly socket: Socket,
    private listener: FrameListener,
  ) {
    socket.start({
      data: (chunk) => this.receive(chunk),
      drained: () => this.listener.drained?.(),
      closed: (reason) => this.close(reason),
    });
  }

  /** Ends the handshake. */
  trust(listener: FrameListener): void {
    this.listener = listener;
    this.decoder.maxBodyBytes = MAX_FRAME_BYTES;
  }

  send(type: FrameType, body: readonly Uint8Array[]): void {
    this.write(encodeFrame(type, body));
  }

  /** Whole frames, already encoded. */
  write(chunks: readonly Uint8Array[]): void {
    if (!this.isClosed) {
      this.socket.write(chunks);
    }
  }

  close(reason: string): void {
    if (!this.isClosed) {
      this.isClosed = true;
      this.socket.close();
      this.listener.closed(reason);
    }
  }

  private receive(chunk: Buffer): void {
    this.silentTicks = 0;

    try {
      if (!this.isClosed) {
        this.decoder.push(chunk);
      }
    } catch (error) {
      this.close(messageOf(error));
    }
  }
}

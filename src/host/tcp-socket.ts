// One connection between nodes, over TCP or TLS.

import type { Socket as NetSocket } from 'node:net';
import { TLSSocket } from 'node:tls';
import { joinSmall } from '../base/bytes.js';
import type { Socket, SocketEvents } from '../env/peer-network.js';

// The `tls-exporter` channel binding of RFC 9266.
const BINDING_LABEL = 'EXPORTER-Channel-Binding';
const BINDING_BYTES = 32;

export class TcpSocket implements Socket {
  private reason = 'closed by the other side';

  constructor(
    private readonly socket: NetSocket,
    public refusal?: string,
  ) {
    socket.setNoDelay(true);
    socket.on('error', (error) => (this.reason = error.message));
  }

  get backlogBytes(): number {
    return this.socket.writableLength;
  }

  get isTls(): boolean {
    return this.socket instanceof TLSSocket;
  }

  sessionBinding(): Uint8Array | undefined {
    return this.socket instanceof TLSSocket
      ? this.socket.exportKeyingMaterial(BINDING_BYTES, BINDING_LABEL, Buffer.alloc(0))
      : undefined;
  }

  start(events: SocketEvents): void {
    this.socket.on('data', (chunk) => events.data(chunk));
    this.socket.on('drain', () => events.drained());
    this.socket.on('end', () => this.socket.destroy());
    this.socket.on('close', () => events.closed(this.reason));
    this.socket.resume();
  }

  write(chunks: readonly Uint8Array[]): void {
    // Corked, the chunks leave in one system call.
    this.socket.cork();
    joinSmall(chunks).forEach((chunk) => this.socket.write(chunk));
    this.socket.uncork();
  }

  setPaused(paused: boolean): void {
    if (paused) {
      this.socket.pause();
    } else {
      this.socket.resume();
    }
  }

  close(): void {
    this.socket.destroy();
  }
}

// The real peer network, over TCP.

import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket as NetSocket } from 'node:net';
import { parseAddress } from '../base/address.js';
import type { PeerNetwork, Socket, SocketEvents } from '../env/peer-network.js';

class TcpSocket implements Socket {
  private reason = 'closed by the other side';

  constructor(private readonly socket: NetSocket) {
    socket.setNoDelay(true);
    socket.on('error', (error) => (this.reason = error.message));
  }

  get backlogBytes(): number {
    return this.socket.writableLength;
  }

  start(events: SocketEvents): void {
    this.socket.on('data', (chunk) => events.data(chunk));
    this.socket.on('drain', () => events.drained());
    this.socket.on('end', () => this.socket.destroy());
    this.socket.on('close', () => events.closed(this.reason));
  }

  write(chunks: readonly Uint8Array[]): void {
    // Corked, the chunks leave in one system call.
    this.socket.cork();
    chunks.forEach((chunk) => this.socket.write(chunk));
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

export class TcpNetwork implements PeerNetwork {
  private onSocket = (socket: Socket): void => socket.close();
  private readonly server = createServer((socket) => this.onSocket(new TcpSocket(socket)));

  /** Returns the port. Until `accept` is called, connections are turned away. */
  async listen(address: string): Promise<number> {
    await once(this.server.listen(parseAddress(address)), 'listening');

    // A connection that cannot be accepted, say for want of file descriptors, is its dialler's to retry.
    this.server.on('error', () => {});

    return (this.server.address() as AddressInfo).port;
  }

  accept(callback: (socket: Socket) => void): void {
    this.onSocket = callback;
  }

  connect(address: string): Socket {
    return new TcpSocket(connect(parseAddress(address)));
  }

  /** The sockets are their owners' to close. */
  close(): void {
    this.server.close();
  }
}

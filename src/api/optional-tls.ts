// Lets a TLS server take plain connections too, by their first byte.

import type { Socket } from 'node:net';
import type { Server } from 'node:tls';
import type { UnprotectedClients } from './unprotected-clients.js';

/** The type of the record that opens a handshake. */
export const TLS_OPENING = 0x16;

/** A plain connection is passed on as if its handshake had ended, so it meets the same listeners and bounds. */
export function takePlainToo(server: Server, timeoutMs: number, unprotected: UnprotectedClients): void {
  const handshakers = server.listeners('connection');

  server.removeAllListeners('connection').on('connection', (socket: Socket) => {
    const timer = setTimeout(() => socket.destroy(), timeoutMs).unref();

    socket.on('error', () => {}).once('close', () => clearTimeout(timer));
    socket.once('readable', () => {
      const opening = socket.read() as Buffer | null;

      clearTimeout(timer);

      if (opening === null) {
        return void socket.destroy();
      }

      socket.unshift(opening);

      if (opening.readUInt8() === TLS_OPENING) {
        handshakers.forEach((handshaker) => handshaker.call(server, socket));
      } else {
        socket.once(
          'close',
          unprotected.enter('tls', socket.remoteAddress ?? '', `port ${socket.localPort}`),
        );
        server.emit('secureConnection', socket);
      }
    });
  });
}

// The port for clients. It ends TLS, and hands each connection to gRPC or to Kafka's protocol by its first byte.

import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import * as tls from 'node:tls';
import { parseAddress } from '../base/address.js';
import { MINUTE_MS, SECOND_MS } from '../base/units.js';
import type { Logger } from '../env/logger.js';
import type { TlsSource } from '../env/tls-source.js';
import { takePlainToo, TLS_OPENING } from './optional-tls.js';
import type { UnprotectedClients } from './unprotected-clients.js';

/** So that clients cannot take the file descriptors which the logs need. */
const MAX_CONNECTIONS = 8192;
const DROP_WARNING_INTERVAL_MS = MINUTE_MS;

/** For a client's TLS handshake, and again for its first byte. */
const ARRIVAL_TIMEOUT_MS = 120 * SECOND_MS;

/**
 * HTTP/2 opens with "PRI", and TLS with 0x16. A Kafka frame that began so would be hundreds of megabytes long. A client
 * that wrongly speaks TLS needs an answer to find its mistake, and HTTP/2 gives one.
 */
const NOT_KAFKA = new Set(['P'.charCodeAt(0), TLS_OPENING]);

export interface Protocol {
  accept(socket: Socket, isPublic: boolean): void;
}

export interface ClientProtocols {
  readonly grpc: Protocol;

  /** Absent if it is turned off. */
  readonly kafka?: Protocol | undefined;
}

export class ClientPort {
  private readonly servers: Server[] = [];

  /** Beneath TLS, if there is any. */
  private readonly sockets = new Set<Socket>();
  private dropWarnedMs = -Infinity;

  constructor(
    private readonly protocols: ClientProtocols,
    private readonly logger: Logger,
    private readonly certificates?: TlsSource,

    /** Given while TLS is optional. Plain connections are then taken too, and noted there. */
    private readonly plainClients?: UnprotectedClients,
  ) {}

  /** Returns the port. A name is listened on at each of its addresses that this machine has. */
  async listen(address: string, { isPublic = false } = {}): Promise<number> {
    const { host, port: wanted } = parseAddress(address);
    const arrive = this.arrivalOf(isPublic);
    let port: number | undefined;
    let failure: unknown;

    for (const { address: ip } of await lookup(host, { all: true })) {
      const server = createServer({ noDelay: true }, (socket) => this.receive(socket, arrive));

      try {
        await once(server.listen(port ?? wanted, ip), 'listening');

        // A connection that cannot be accepted, say for want of file descriptors, is its client's to retry.
        this.servers.push(server.on('error', () => {}));
        port = (server.address() as AddressInfo).port;
      } catch (error) {
        failure ??= error;
      }
    }

    if (port === undefined) {
      throw failure;
    }

    return port;
  }

  /** Takes no more connections. */
  stopListening(): void {
    this.servers.forEach((server) => server.close());
  }

  close(): void {
    this.stopListening();
    this.sockets.forEach((socket) => socket.destroy());
  }

  /** New connections get a new certificate, and the open ones are left alone. */
  private arrivalOf(isPublic: boolean): (socket: Socket) => void {
    const { certificates, plainClients } = this;

    if (certificates === undefined) {
      return (socket) => this.sort(socket, isPublic);
    }

    const pair = (): tls.SecureContextOptions => ({
      cert: certificates.current.cert,
      key: certificates.current.key,
    });
    const options = { ...pair(), ALPNProtocols: ['h2'], handshakeTimeout: ARRIVAL_TIMEOUT_MS };
    const server = tls.createServer(options, (socket) => this.sort(socket, isPublic));

    server.on('tlsClientError', (_, socket) => socket.destroy());
    certificates.onChange(() => server.setSecureContext(pair()));

    if (plainClients !== undefined) {
      takePlainToo(server, ARRIVAL_TIMEOUT_MS, plainClients);
    }

    return (socket) => void server.emit('connection', socket);
  }

  private receive(socket: Socket, arrive: (socket: Socket) => void): void {
    if (this.sockets.size >= MAX_CONNECTIONS) {
      socket.destroy();

      return this.warnOfDrop();
    }

    this.sockets.add(socket);
    socket.on('error', () => {}).once('close', () => this.sockets.delete(socket));
    arrive(socket);
  }

  private sort(socket: Socket, isPublic: boolean): void {
    const { grpc, kafka } = this.protocols;

    socket.on('error', () => {});

    if (kafka === undefined || (socket instanceof tls.TLSSocket && socket.alpnProtocol === 'h2')) {
      return grpc.accept(socket, isPublic);
    }

    const timer = setTimeout(() => socket.destroy(), ARRIVAL_TIMEOUT_MS).unref();

    socket.once('close', () => clearTimeout(timer));
    socket.once('data', (opening: Buffer) => {
      clearTimeout(timer);
      socket.pause().unshift(opening);
      (NOT_KAFKA.has(opening.readUInt8()) ? grpc : kafka).accept(socket, isPublic);
    });
  }

  private warnOfDrop(): void {
    if (performance.now() - this.dropWarnedMs >= DROP_WARNING_INTERVAL_MS) {
      this.dropWarnedMs = performance.now();
      this.logger.warn(
        { connections: MAX_CONNECTIONS },
        'The client port is full, and drops new connections. Share one client in each program, or add nodes',
      );
    }
  }
}

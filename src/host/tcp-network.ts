// The real peer network, over TCP or TLS. The port looks at a caller's first bytes before it starts TLS, so that two
// nodes of which only one has TLS can both say so, and so that it can take both kinds while TLS is optional.

import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket as NetSocket } from 'node:net';
import * as tls from 'node:tls';
import { parseAddress } from '../base/address.js';
import type { PeerNetwork, Socket } from '../env/peer-network.js';
import type { TlsSource } from '../env/tls-source.js';
import { TcpSocket } from './tcp-socket.js';

const MAX_CONNECTIONS = 1024;

/** For a caller's first bytes and its TLS handshake. */
const ARRIVAL_TIMEOUT_MS = 2000;

const ONE_SIDED_TLS =
  'one node has TLS on and the other has not; give all --tls-cert and --tls-key or none, or go by rounds of --phase-in';

/** A TLS handshake record starts 22, 3 and 1 or more. No first frame of ours does: it would be over 64 KiB long. */
const OPENING_BYTES = 3;

function opensTls([type, major, minor]: Buffer): boolean {
  return type === 22 && major === 3 && minor !== 0;
}

function untrusted(whose: string, cause: unknown): string {
  return (
    `the certificate of the ${whose} node is not trusted (${String(cause)}); give each node one from an ` +
    'authority in --tls-ca, for its name in --cluster, and for both server and client use'
  );
}

/** Tells apart the connections to one port. */
function endsOf({ remoteAddress, remotePort, localAddress }: NetSocket): string {
  return `${remoteAddress} ${remotePort} ${localAddress}`;
}

function contextOptions({ current }: TlsSource): tls.SecureContextOptions {
  return { ...current, minVersion: 'TLSv1.3' };
}

export class TcpNetwork implements PeerNetwork {
  private onSocket = (socket: Socket): void => socket.close();
  private readonly server = createServer((socket) => this.receive(socket));

  /** It listens on nothing, and is handed the connections that open with TLS. */
  private readonly tlsServer: tls.Server | undefined;
  private dialContext: tls.SecureContext | undefined;

  /** The connections that have no owner yet, by their ends. */
  private readonly arriving = new Map<string, NetSocket>();

  constructor(
    private readonly certificates?: TlsSource,
    private readonly isTlsOptional = false,
  ) {
    this.server.maxConnections = MAX_CONNECTIONS;
    this.tlsServer = certificates && this.createTlsServer(certificates);
  }

  private get checksCertificates(): boolean {
    return this.certificates?.current.ca !== undefined;
  }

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

  connect(address: string, { isPlain = false } = {}): Socket {
    if (this.certificates === undefined || isPlain) {
      return new TcpSocket(connect(parseAddress(address)));
    }

    const secure = tls.connect({
      ...parseAddress(address),
      secureContext: (this.dialContext ??= tls.createSecureContext(contextOptions(this.certificates))),
      rejectUnauthorized: this.checksCertificates,
    });
    const socket = new TcpSocket(secure);

    // By the message, since the code depends on whether a read or a write met the fault.
    secure.on('error', ({ message }: Error) => {
      if (message.includes('wrong version number')) {
        socket.refusal = ONE_SIDED_TLS;
      } else if (this.checksCertificates && secure.authorizationError) {
        socket.refusal = untrusted('answering', secure.authorizationError);
      }
    });

    return socket;
  }

  /** The sockets that have owners are theirs to close. */
  close(): void {
    this.server.close();
    this.arriving.forEach((socket) => socket.destroy());
  }

  private createTlsServer(certificates: TlsSource): tls.Server {
    // An untrusted caller gets as far as the handshake of peers, which tells it why it is refused.
    const options = { requestCert: this.checksCertificates, rejectUnauthorized: false };
    const server = tls.createServer({ ...contextOptions(certificates), ...options }, (socket) => {
      const isTrusted = socket.authorized || !this.checksCertificates;

      this.handOver(socket, isTrusted ? undefined : untrusted('calling', socket.authorizationError));
    });

    certificates.onChange(() => {
      server.setSecureContext(contextOptions(certificates));
      this.dialContext = undefined;
    });

    return server;
  }

  private receive(socket: NetSocket): void {
    const ends = endsOf(socket);
    const isArriving = (): boolean => this.arriving.get(ends) === socket;
    const timer = setTimeout(() => isArriving() && socket.destroy(), ARRIVAL_TIMEOUT_MS).unref();

    const onReadable = (): void => {
      const opening = socket.read(OPENING_BYTES) as Buffer | null;

      if (opening?.length === OPENING_BYTES) {
        socket.off('readable', onReadable).unshift(opening);
        this.sort(socket, opensTls(opening));
      }
    };

    this.arriving.set(ends, socket);
    socket.on('readable', onReadable);
    socket.on('error', () => {});
    socket.on('close', () => {
      clearTimeout(timer);

      if (isArriving()) {
        this.arriving.delete(ends);
      }
    });
  }

  private sort(socket: NetSocket, isTls: boolean): void {
    if (isTls && this.tlsServer !== undefined) {
      this.tlsServer.emit('connection', socket);
    } else {
      const takesPlain = this.tlsServer === undefined || this.isTlsOptional;

      this.handOver(socket, !isTls && takesPlain ? undefined : ONE_SIDED_TLS);
    }
  }

  private handOver(socket: NetSocket, refusal: string | undefined): void {
    this.arriving.delete(endsOf(socket));
    this.onSocket(new TcpSocket(socket, refusal));
  }
}

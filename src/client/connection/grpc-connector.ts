// How a gRPC channel gets its socket, with or without TLS.
//
// This is ours because that of grpc-js outlives its channel. A dial that failed is made again after the channel has
// closed, and nothing ever closes that connection. A handshake with a frozen node keeps the process from ending.
// It also sends an IP address as the server's name, which Node.js warns of.

import { isIP, type Socket } from 'node:net';
import { checkServerIdentity, connect, createSecureContext, type SecureContext } from 'node:tls';
import { CallCredentials, ChannelCredentials, type experimental } from '@grpc/grpc-js';
import { parseAddress } from '../../base/address.js';
import type { Security } from './transport.js';

/** A context takes long to make, so a client's channels share one. */
const contexts = new WeakMap<object, SecureContext>();

const CLOSED = 'The channel was closed.';

/** Is given the TCP socket, beneath any TLS. */
type SocketListener = (socket: Socket) => void;

class Connector implements experimental.SecureConnector {
  /** Ends the handshake that is under way, if one is. */
  private abandon: (() => void) | undefined;
  private isDestroyed = false;

  constructor(
    private readonly host: string,
    private readonly secureContext: SecureContext | undefined,
    private readonly onSocket: SocketListener,
  ) {}

  connect(plain: Socket): Promise<experimental.SecureConnectResult> {
    const { host, secureContext } = this;

    this.onSocket(plain);

    if (secureContext === undefined) {
      return Promise.resolve({ socket: plain, secure: false });
    }

    return new Promise((resolve, reject) => {
      const socket = connect({
        socket: plain,
        secureContext,
        servername: isIP(host) === 0 ? host : undefined,
        ALPNProtocols: ['h2'],
        rejectUnauthorized: true,
        checkServerIdentity: (_, certificate) =>
          checkServerIdentity(host, certificate) &&
          new Error(`wrong host <${certificate.subjectaltname ?? String(certificate.subject?.CN)}>`),
      });

      this.abandon = () => socket.destroy(new Error(CLOSED));
      socket.on('error', reject);
      socket.once('secureConnect', () => {
        this.abandon = undefined;
        resolve({ socket, secure: true });
      });

      if (this.isDestroyed) {
        this.abandon();
      }
    });
  }

  /** grpc-js awaits this before each dial. */
  waitForReady(): Promise<void> {
    return this.isDestroyed ? Promise.reject(new Error(CLOSED)) : Promise.resolve();
  }

  getCallCredentials(): CallCredentials {
    return CallCredentials.createEmpty();
  }

  destroy(): void {
    this.isDestroyed = true;
    this.abandon?.();
  }
}

class Credentials extends ChannelCredentials {
  constructor(
    private readonly host: string,
    private readonly onSocket: SocketListener,
    private readonly context?: SecureContext,
  ) {
    super();
  }

  _isSecure(): boolean {
    return this.context !== undefined;
  }

  _equals(other: ChannelCredentials): boolean {
    return other === this;
  }

  _createSecureConnector(): experimental.SecureConnector {
    return new Connector(this.host, this.context, this.onSocket);
  }
}

export function channelCredentials(
  address: string,
  tls: Security['tls'],
  onSocket: SocketListener,
): ChannelCredentials {
  const { host } = parseAddress(address);

  if (tls === undefined) {
    return new Credentials(host, onSocket);
  }

  const context = contexts.get(tls) ?? createSecureContext({ ca: tls.ca });

  contexts.set(tls, context);

  return new Credentials(host, onSocket, context);
}

// TLS for the gRPC transport: whom a channel trusts, and what a failed handshake means to a user.
//
// The handshake is ours because that of grpc-js has two faults. It sends an IP address as the server's name, which
// Node.js warns of. And it outlives its channel, so that a frozen node keeps the process from ending.

import { isIP, type Socket } from 'node:net';
import { checkServerIdentity, connect, createSecureContext, type SecureContext } from 'node:tls';
import { CallCredentials, ChannelCredentials, type experimental } from '@grpc/grpc-js';
import { parseAddress } from '../base/address.js';
import { quote } from '../base/error.js';
import type { Security } from './transport.js';

/** A context takes long to make, so a client's channels share one. */
const contexts = new WeakMap<object, SecureContext>();

class TlsConnector implements experimental.SecureConnector {
  /** Ends the handshake that is under way, if one is. */
  private abandon: (() => void) | undefined;
  private isDestroyed = false;

  constructor(
    private readonly host: string,
    private readonly secureContext: SecureContext,
  ) {}

  connect(plain: Socket): Promise<experimental.SecureConnectResult> {
    const { host, secureContext } = this;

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

      this.abandon = () => socket.destroy(new Error('The channel was closed.'));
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

  waitForReady(): Promise<void> {
    return Promise.resolve();
  }

  getCallCredentials(): CallCredentials {
    return CallCredentials.createEmpty();
  }

  destroy(): void {
    this.isDestroyed = true;
    this.abandon?.();
  }
}

class TlsCredentials extends ChannelCredentials {
  constructor(
    private readonly host: string,
    private readonly context: SecureContext,
  ) {
    super();
  }

  _isSecure(): boolean {
    return true;
  }

  _equals(other: ChannelCredentials): boolean {
    return other === this;
  }

  _createSecureConnector(): experimental.SecureConnector {
    return new TlsConnector(this.host, this.context);
  }
}

export function channelCredentials(address: string, tls: Security['tls']): ChannelCredentials {
  if (tls === undefined) {
    return ChannelCredentials.createInsecure();
  }

  const context = contexts.get(tls) ?? createSecureContext({ ca: tls.ca });

  contexts.set(tls, context);

  return new TlsCredentials(parseAddress(address).host, context);
}

/** The cause and the fix, if TLS is why a connection could not be made. grpc-js passes on nothing but text. */
export function explainTlsFailure(address: string, details: string): string | undefined {
  const names = /wrong host <(.*)>/.exec(details)?.[1];

  if (names !== undefined) {
    return (
      `The certificate of ${address} is for ${quote(names)}, not for ${parseAddress(address).host}. ` +
      'Connect by one of its names, or give the node a certificate with this one.'
    );
  }

  if (/wrong version number|packet length too long/i.test(details)) {
    return `${address} does not serve TLS. Connect without it (no tls option, --tls or --tls-ca), or check the port.`;
  }

  if (/certificate (has expired|is not yet valid)/.test(details)) {
    return `The certificate of ${address} has expired or is not valid yet. Renew it, or check the clocks.`;
  }

  const distrust = /(self.signed|unable to (verify|get)|invalid CA|certificate signature)[a-z ]*[a-z]/.exec(
    details,
  );

  return distrust === null
    ? undefined
    : `The certificate of ${address} is not trusted (${distrust[0]}). ` +
        'Give the CA that signed it, with tls: { ca } or --tls-ca FILE.';
}

// TLS for the gRPC transport: whom a channel trusts, and what a failed handshake means to a user.

import { isIP } from 'node:net';
import { checkServerIdentity, createSecureContext, type SecureContext } from 'node:tls';
import { type ChannelCredentials, type ChannelOptions, credentials } from '@grpc/grpc-js';
import { parseAddress } from '../base/address.js';
import { quote } from '../base/error.js';
import type { Security } from './transport.js';

/** grpc-js always sends the host as the server's name, and Node.js warns of an IP address there, or refuses it. */
const NAME_FOR_IP_ADDRESSES = 'ip-address.invalid';

/** A context takes long to make, so a client's channels share one. */
const contexts = new WeakMap<object, SecureContext>();

export function channelSecurity(
  address: string,
  tls: Security['tls'],
): { credentials: ChannelCredentials; options: ChannelOptions } {
  if (tls === undefined) {
    return { credentials: credentials.createInsecure(), options: {} };
  }

  const { host } = parseAddress(address);
  const context = contexts.get(tls) ?? createSecureContext({ ca: tls.ca });

  contexts.set(tls, context);

  return {
    credentials: credentials.createFromSecureContext(context, {
      checkServerIdentity: (_, certificate) =>
        checkServerIdentity(host, certificate) &&
        new Error(`wrong host <${certificate.subjectaltname ?? String(certificate.subject?.CN)}>`),
    }),
    options: isIP(host) === 0 ? {} : { 'grpc.ssl_target_name_override': NAME_FOR_IP_ADDRESSES },
  };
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

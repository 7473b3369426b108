// What a failed TLS handshake means to a user.

import { parseAddress } from '../../base/address.js';
import { quote } from '../../base/error.js';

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

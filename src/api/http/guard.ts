// Keeps a web page from driving a broker that its visitor's browser can reach.
//
// A browser names the page in `Origin` on every POST, so another site's request is seen as such. A page can also
// point its own name at 127.0.0.1, which makes the origins match; then `Host` has a name that is not ours.

import type { IncomingMessage } from 'node:http';
import { isIP } from 'node:net';
import { TLSSocket } from 'node:tls';
import { quote, TowpathError } from '../../base/error.js';

/** The node's own names. Once credentials are required any will do, since such a page has no credentials. */
export type HostNames = readonly string[] | 'any';

function plainName(host: string): string {
  return host.toLowerCase().replace(/\.$/, '');
}

function isOwnHost(header: string, names: readonly string[]): boolean {
  const [, bracketed, bare] = /^(?:\[(.+)\]|([^:]+))(?::\d*)?$/.exec(header) ?? [];
  const host = plainName(bracketed ?? bare ?? '');

  return isIP(host) !== 0 || host === 'localhost' || names.some((name) => plainName(name) === host);
}

/** A proxy may end TLS, so an HTTPS page may call a plain port, but not the other way round. */
function isOwnOrigin(origin: string, host: string, isTls: boolean): boolean {
  const schemes = isTls ? ['https'] : ['https', 'http'];

  return schemes.some((scheme) => origin === URL.parse(`${scheme}://${host}`)?.origin);
}

/** Whether a browser says that one of the node's own pages made the request. */
export function isFromOwnPage({ headers, socket }: IncomingMessage): boolean {
  const { origin, host = '', 'sec-fetch-site': site = 'same-origin' } = headers;

  return (
    origin !== undefined && site === 'same-origin' && isOwnOrigin(origin, host, socket instanceof TLSSocket)
  );
}

export function checkProvenance({ headers, socket }: IncomingMessage, names: HostNames): void {
  const { origin, host = '' } = headers;

  if (origin !== undefined && !isOwnOrigin(origin, host, socket instanceof TLSSocket)) {
    throw new TowpathError(
      'PERMISSION_DENIED',
      `Requests from the web origin ${quote(origin)} are refused. Call the broker from a server, not from a page.`,
    );
  }

  if (names !== 'any' && !isOwnHost(host, names)) {
    throw new TowpathError(
      'PERMISSION_DENIED',
      `This node does not go by the name ${quote(host)}. Use its IP address, give it the name with ` +
        '--advertise-http, or turn access control on.',
    );
  }
}

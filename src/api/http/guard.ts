// Keeps a web page from driving a broker that its visitor's browser can reach.
//
// A browser names the page in `Origin` on every POST, and on a GET whose answer another site could read. A page can also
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

/**
 * A browser sends no `Origin` with a GET to the page's own, so there the console names it by itself. Another site's page
 * cannot add a header without CORS, and then its true `Origin` is sent too.
 */
export function pageOriginOf({ headers }: IncomingMessage): string | undefined {
  return headers.origin ?? headers['towpath-page-origin']?.toString();
}

/** Whether a browser says that one of the node's own pages made the request. */
export function isFromOwnPage(request: IncomingMessage): boolean {
  const { host = '', 'sec-fetch-site': site = 'same-origin' } = request.headers;
  const origin = pageOriginOf(request);

  return (
    origin !== undefined &&
    site === 'same-origin' &&
    isOwnOrigin(origin, host, request.socket instanceof TLSSocket)
  );
}

export function checkProvenance(
  { headers, socket }: IncomingMessage,
  names: HostNames,
  corsOrigins: readonly string[],
): void {
  const { origin, host = '' } = headers;

  if (
    origin !== undefined &&
    !corsOrigins.includes(origin) &&
    !isOwnOrigin(origin, host, socket instanceof TLSSocket)
  ) {
    // A browser that takes the node for the page's own origin has reached it through something that changed the request.
    const advice =
      headers['sec-fetch-site'] === 'same-origin'
        ? `They arrive for the host ${quote(host)}. Have the proxy pass the Host header on unchanged, with its port.`
        : 'To allow its pages, give it to the node in --cors-origin.';

    throw new TowpathError(
      'PERMISSION_DENIED',
      `Requests from the web origin ${quote(origin)} are refused. ${advice}`,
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

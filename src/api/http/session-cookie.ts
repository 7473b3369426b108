// The cookie that holds a console's session, out of the reach of scripts.
//
// Browsers keep cookies by host and not by port. So the name has the port in it, which keeps two clusters on one host
// apart, and SameSite is not relied on: to it, a page on another port is the same site.

import type { IncomingMessage } from 'node:http';
import { isFromOwnPage, pageOriginOf } from './guard.js';

/** By the page's origin rather than the socket, since a proxy may end TLS or change the port. */
function cookieOf(request: IncomingMessage): { name: string; isSecure: boolean } {
  const { protocol, port } = new URL(pageOriginOf(request) ?? '');
  const isSecure = protocol === 'https:';

  return { name: `${isSecure ? '__Host-' : ''}towpath-session${port && `-${port}`}`, isSecure };
}

/** The session's token, if the request comes from the console itself. */
export function sessionOf(request: IncomingMessage): string | undefined {
  const { cookie } = request.headers;

  if (cookie === undefined || !isFromOwnPage(request)) {
    return undefined;
  }

  const start = `${cookieOf(request).name}=`;
  const pairs = cookie.split(';').map((pair) => pair.trim());
  const token = pairs.find((pair) => pair.startsWith(start))?.slice(start.length);

  // With a colon it would be a password or a secret, which the node never puts there.
  return token && !token.includes(':') ? token : undefined;
}

/** The `Set-Cookie` header for a request from the console. A lifetime of 0 removes the cookie. */
export function sessionCookie(request: IncomingMessage, token: string, lifetimeMs: number): string {
  const { name, isSecure } = cookieOf(request);
  const seconds = Math.max(Math.floor(lifetimeMs / 1000), 0);

  return `${name}=${token}; Max-Age=${seconds}; Path=/; HttpOnly; SameSite=Strict${isSecure ? '; Secure' : ''}`;
}

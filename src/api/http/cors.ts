// Lets the pages of the origins in `--cors-origin` call the node and read its answers. `guard.ts` refuses other pages.
//
// Credentials are never allowed, and `session-cookie.ts` takes the console's cookie only from the console. So such a
// page has the rights of the token that it sends, and none of its visitor's.

import type { RequestListener } from 'node:http';
import { REASON_TRAILER } from '../../protocol/methods.js';

const EXPOSED_HEADERS = `retry-after, www-authenticate, ${REASON_TRAILER}`;

/** The most that Chrome takes. Each request is checked too, so an origin that is taken off the list gains nothing by it. */
const PREFLIGHT_MAX_AGE_SECONDS = 7200;

/** It stands before the router, so that errors and the answers that routes write by themselves have the headers too. */
export function withCors(origins: readonly string[], listener: RequestListener): RequestListener {
  if (origins.length === 0) {
    return listener;
  }

  return (request, response) => {
    const { origin = '', 'access-control-request-headers': wanted = '' } = request.headers;

    response.setHeader('vary', 'Origin');

    if (!origins.includes(origin)) {
      return listener(request, response);
    }

    response.setHeader('access-control-allow-origin', origin);

    if (request.method !== 'OPTIONS') {
      return listener(request, response.setHeader('access-control-expose-headers', EXPOSED_HEADERS));
    }

    // The page may send any header, as a program may.
    response.writeHead(204, {
      vary: 'Origin, Access-Control-Request-Headers',
      'access-control-allow-methods': 'GET, POST',
      'access-control-allow-headers': wanted,
      'access-control-max-age': String(PREFLIGHT_MAX_AGE_SECONDS),
    });
    response.end();
  };
}

// One POST on one connection. The result is known with the final status; the body is then read only to keep the
// connection. Node's client passes over interim answers, also a `100 Continue` that nobody asked for.

import { type IncomingMessage, STATUS_CODES } from 'node:http';
import { KIB, SECOND_MS } from '../base/units.js';
import { onAbort } from '../base/wait.js';
import type { HttpPost, PushResult } from '../env/outbound.js';
import type { HttpEndpoint } from './http-endpoint.js';
import { CANCELLED, describeFailure, noAnswerWithin } from './push-failure.js';

const MAX_BODY_BYTES = 64 * KIB;

/** The pusher does not count these, so a receiver that never ends its bodies would gather connections. */
const MAX_DRAINING = 64;

/** Reads seconds or an HTTP date. How much of it to grant is for the caller to decide. */
export function parseRetryAfter(value: string, nowMs: number): number | undefined {
  const text = value.trim();

  if (/^\d+$/.test(text)) {
    return Math.min(Number(text) * SECOND_MS, Number.MAX_SAFE_INTEGER);
  }

  // `Date.parse` finds a date in nearly anything, and would take the one form without a zone for local time.
  const dateMs = /^[A-Z][a-z]{2}.* \d\d:\d\d:\d\d /.test(text)
    ? Date.parse(/\d\d:\d\d \d{4}$/.test(text) ? `${text} GMT` : text)
    : Number.NaN;

  return Number.isNaN(dateMs) ? undefined : Math.max(0, dateMs - nowMs);
}

function resultOf({ statusCode: status = 0, headers }: IncomingMessage): PushResult {
  const kind = Math.floor(status / 100);

  if (kind === 2) {
    return { status };
  }

  const retryAfterMs = parseRetryAfter(headers['retry-after'] ?? '', Date.now());
  const answer = `${status} ${STATUS_CODES[status] ?? ''}`.trim();
  const error = `The endpoint answered ${answer}.${kind === 3 ? ' Redirects are not followed.' : ''}`;

  return retryAfterMs === undefined ? { error, status } : { error, status, retryAfterMs };
}

function drain(endpoint: HttpEndpoint, response: IncomingMessage): void {
  let bytes = 0;

  endpoint.draining += 1;
  response.on('close', () => (endpoint.draining -= 1));
  response.on('data', (chunk: Buffer) => {
    bytes += chunk.length;

    if (bytes > MAX_BODY_BYTES) {
      response.destroy();
    }
  });

  if (endpoint.draining > MAX_DRAINING) {
    response.destroy();
  }
}

/** Rejects only if the request cannot be written. Either signal cancels it. */
export function exchange(
  endpoint: HttpEndpoint,
  { headers, body, timeoutMs }: HttpPost,
  signals: readonly AbortSignal[],
): Promise<PushResult> {
  return new Promise((resolve) => {
    const request = endpoint.request(headers);
    let answer: PushResult | undefined;

    function end(failure: PushResult): void {
      resolve(answer ?? failure);
      request.destroy();
    }

    // After a stall, timers run before sockets are read, and the answer may be there already.
    const timer = setTimeout(() => setImmediate(end, noAnswerWithin(timeoutMs)), timeoutMs);
    const listeners = signals.map((signal) => onAbort(signal, () => end(CANCELLED)));

    request.on('response', (response) => {
      answer = resultOf(response);
      drain(endpoint, response);

      // By then a body that came with the status has been read, and the next post can have this connection.
      setImmediate(resolve, answer);
    });
    request.on('upgrade', (response, socket) => {
      resolve(resultOf(response));
      socket.destroy();
    });
    request.on('error', (error) => end({ error: describeFailure(error) }));
    request.on('close', () => {
      clearTimeout(timer);
      listeners.forEach((stopListening) => stopListening());
    });
    request.end(body);
  });
}

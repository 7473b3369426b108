// One POST on one connection. The result is known with the status; the body is then read only to keep the connection.

import { STATUS_CODES } from 'node:http';
import type { Dispatcher } from 'undici';
import { KIB, SECOND_MS } from '../base/units.js';
import { onAbort } from '../base/wait.js';
import type { HttpPost, PushResult } from '../env/outbound.js';
import type { HttpConnection, HttpEndpoint } from './http-endpoint.js';
import { CANCELLED, describeFailure, noAnswerWithin } from './push-failure.js';

const MAX_BODY_BYTES = 64 * KIB;
const SWITCHING_PROTOCOLS = 101;

/** The pusher does not count these, so a receiver that never ends its bodies would gather connections. */
const MAX_DRAINING = 64;

type ResponseHeaders = Record<string, string | string[] | undefined>;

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

function resultOf(status: number, headers: ResponseHeaders): PushResult {
  if (status >= 200 && status < 300) {
    return { status };
  }

  const [retryAfter = ''] = [headers['retry-after']].flat();
  const retryAfterMs = parseRetryAfter(retryAfter, Date.now());
  const answer = `${status} ${STATUS_CODES[status] ?? ''}`.trim();
  const error = `The endpoint answered ${answer}.${status >= 300 && status < 400 ? ' Redirects are not followed.' : ''}`;

  return retryAfterMs === undefined ? { error, status } : { error, status, retryAfterMs };
}

export class HttpExchange implements Dispatcher.DispatchHandler {
  private state: 'asking' | 'draining' | 'ended' = 'asking';
  private bodyBytes = 0;
  private timer: NodeJS.Timeout | undefined;
  private stopListening: (() => void) | undefined;

  /** `open` holds the exchange for as long as it has the connection. Only the first call of `settle` counts. */
  constructor(
    private readonly endpoint: HttpEndpoint,
    private readonly connection: HttpConnection,
    private readonly open: Set<HttpExchange>,
    private readonly settle: (result: PushResult) => void,
  ) {}

  start({ headers, body, timeoutMs }: HttpPost, signal: AbortSignal): void {
    const { path, headers: ownHeaders } = this.endpoint;

    this.open.add(this);
    this.stopListening = onAbort(signal, () => this.fail(CANCELLED));

    // After a stall, timers run before sockets are read, and the answer may be there already.
    this.timer = setTimeout(() => setImmediate(() => this.fail(noAnswerWithin(timeoutMs))), timeoutMs);

    this.connection.client.dispatch(
      { method: 'POST', path, headers: { ...headers, ...ownHeaders }, body },
      this,
    );
  }

  fail(result: PushResult): void {
    this.settle(result);
    this.end(false);
  }

  /** By this method undici tells which of its two handler interfaces is meant. */
  onRequestStart(): void {}

  onResponseStart(_controller: unknown, status: number, headers: ResponseHeaders): void {
    if (status === SWITCHING_PROTOCOLS) {
      this.settle(resultOf(status, headers));
      this.dropBody();
    }

    if (status < 200 || this.state !== 'asking') {
      return;
    }

    this.settle(resultOf(status, headers));
    this.state = 'draining';
    this.endpoint.draining += 1;

    if (this.endpoint.draining > MAX_DRAINING) {
      this.dropBody();
    }
  }

  onResponseData(_controller: unknown, chunk: Buffer): void {
    this.bodyBytes += chunk.length;

    if (this.bodyBytes > MAX_BODY_BYTES) {
      this.dropBody();
    }
  }

  onResponseEnd(): void {
    this.end(true);
  }

  onResponseError(_controller: unknown, error: Error): void {
    this.fail(
      error.message === 'bad upgrade' ? resultOf(SWITCHING_PROTOCOLS, {}) : { error: describeFailure(error) },
    );
  }

  /** Not from inside undici's parser, which may also have the end of the body at hand. */
  private dropBody(): void {
    queueMicrotask(() => this.end(false));
  }

  private end(isReusable: boolean): void {
    if (this.state === 'ended') {
      return;
    }

    if (this.state === 'draining') {
      this.endpoint.draining -= 1;
    }

    this.state = 'ended';
    clearTimeout(this.timer);
    this.stopListening?.();
    this.open.delete(this);
    this.endpoint.giveBack(this.connection, isReusable);
  }
}

// Turns an HTTP request into a call of the broker: credentials, deadline, cancellation, and a body within bounds.

import type { IncomingMessage } from 'node:http';
import { headerTimeout } from '@connectrpc/connect/protocol-connect';
import { formatAddress } from '../../base/address.js';
import { TowpathError } from '../../base/error.js';
import { formatSize } from '../../base/units.js';
import { tokenOf } from '../authorization.js';
import { ClientCall } from '../client-call.js';
import { CLIENT_LEFT } from '../dispatch.js';
import { HttpError } from './errors.js';
import { RequestReader } from '../traffic/request-reader.js';
import { sessionOf } from './session-cookie.js';
import { Traffic } from '../traffic/traffic.js';

/** Requests can be pipelined, so the number of connections is no bound on them. */
const MAX_CALLS = 4096;

const TIMEOUT_HEADER = headerTimeout.toLowerCase();

export interface BodyLimit {
  readonly maxBytes: number;
  readonly reason: 'RECORD_TOO_LARGE' | 'BATCH_TOO_LARGE';
}

function tooLarge({ maxBytes, reason }: BodyLimit): TowpathError {
  return new TowpathError(
    reason,
    `The body of this request can have at most ${formatSize(maxBytes)}. Send less.`,
  );
}

function timeoutOf({ headers }: IncomingMessage): number | undefined {
  const text = headers[TIMEOUT_HEADER];

  if (text !== undefined && !/^\d{1,10}$/.test(String(text))) {
    throw new TowpathError('INVALID_ARGUMENT', `${headerTimeout} is not a number. Give whole milliseconds.`);
  }

  return text === undefined ? undefined : Number(text);
}

function describe(call: ClientCall, request: IncomingMessage): void {
  const { remoteAddress: host, remotePort: port = 0 } = request.socket;

  call.token = tokenOf(request.headers.authorization) ?? sessionOf(request);
  call.clientAddress = host === undefined ? undefined : formatAddress({ host, port });
  call.connection = request.socket;
  call.mayBeTurnedAway = true;
  call.timeoutMs = timeoutOf(request);
}

async function readBody(
  { headers }: IncomingMessage,
  reader: RequestReader,
  bodyLimit: BodyLimit,
): Promise<Buffer> {
  const { 'content-encoding': encoding = 'identity', 'content-length': declaredBytes = 0 } = headers;
  const limit = { maxBytes: bodyLimit.maxBytes, tooLarge: () => tooLarge(bodyLimit) };

  if (encoding.toLowerCase() !== 'identity') {
    throw new HttpError(
      415,
      'INVALID_ARGUMENT',
      'The body is compressed. Send it without a Content-Encoding.',
    );
  }

  const body = await (headers['transfer-encoding'] === undefined
    ? reader.read(Number(declaredBytes), limit)
    : reader.readToEnd(limit));

  // A socket that is left paused would not show that its client has gone.
  while (!reader.hasBytes() && !reader.hasEnded) {
    await new Promise<void>((resolve) => reader.onChange(resolve));
  }

  return body;
}

export class HttpCalls {
  private callCount = 0;

  constructor(readonly traffic = new Traffic()) {}

  /** The call's signal is aborted at the end, so work that answers with records also sends them. */
  async run<T>(
    request: IncomingMessage,
    limit: BodyLimit,
    serve: (call: ClientCall, body: Buffer) => Promise<T>,
  ): Promise<T> {
    const { socket } = request;
    const { intake, turns } = this.traffic;

    if (socket.destroyed) {
      throw CLIENT_LEFT;
    }

    if (this.callCount >= MAX_CALLS) {
      throw new TowpathError(
        'BUSY',
        'The node has too many HTTP requests in flight. Try again, more slowly.',
      );
    }

    const reader = new RequestReader(intake, request);
    const call = new ClientCall(() => reader.release());

    // After a refusal the rest of the body is read and dropped, since a reset could overtake the answer.
    const leave = (): void => {
      reader.close(CLIENT_LEFT);
      call.end(CLIENT_LEFT);
    };

    // The socket, because a pipelined request's response never hears that the client has gone.
    socket.setMaxListeners(0).once('close', leave);
    this.callCount += 1;

    try {
      describe(call, request);

      const body = await readBody(request, reader, limit);

      return await turns.run(() => serve(call, body));
    } finally {
      socket.off('close', leave);
      this.callCount -= 1;
      leave();
    }
  }
}

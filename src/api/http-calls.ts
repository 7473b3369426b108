// Turns an HTTP request into a call of the broker: credentials, deadline, cancellation, and a body within bounds.

import type { IncomingMessage } from 'node:http';
import { headerTimeout } from '@connectrpc/connect/protocol-connect';
import { formatAddress } from '../base/address.js';
import { TowpathError } from '../base/error.js';
import { formatSize, KIB, MIB } from '../base/units.js';
import { abortable, sharedAbortController } from '../base/wait.js';
import type { Call } from '../broker/call.js';
import { tokenOf } from './authorization.js';
import { CLIENT_LEFT } from './dispatch.js';
import { HttpError } from './http-errors.js';
import { sessionOf } from './session-cookie.js';

/** For the bodies of all calls in flight. */
const BUDGET_BYTES = 128 * MIB;

/** What a call counts for beside its body, which bounds the number of calls that can be pipelined. */
const CALL_BYTES = 32 * KIB;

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
  const text = headers[headerTimeout.toLowerCase()];

  if (text !== undefined && !/^\d{1,10}$/.test(String(text))) {
    throw new TowpathError('INVALID_ARGUMENT', `${headerTimeout} is not a number. Give whole milliseconds.`);
  }

  return text === undefined ? undefined : Number(text);
}

function callOf(request: IncomingMessage, signal: AbortSignal): Call {
  const { remoteAddress: host, remotePort: port = 0 } = request.socket;

  return {
    token: tokenOf(request.headers.authorization) ?? sessionOf(request),
    clientAddress: host === undefined ? undefined : formatAddress({ host, port }),
    signal,
    timeoutMs: timeoutOf(request),
  };
}

/** After a refusal the rest of the body is read and dropped, since a reset could overtake the answer. */
function readBody(
  request: IncomingMessage,
  limit: BodyLimit,
  charge: (bytes: number) => void,
): Promise<Buffer> {
  const { 'content-encoding': encoding = 'identity', 'content-length': declaredBytes } = request.headers;

  if (encoding.toLowerCase() !== 'identity') {
    throw new HttpError(
      415,
      'INVALID_ARGUMENT',
      'The body is compressed. Send it without a Content-Encoding.',
    );
  }

  if (Number(declaredBytes) > limit.maxBytes) {
    throw tooLarge(limit);
  }

  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let length = 0;

    const onEnd = (): void => resolve(Buffer.concat(chunks.splice(0)));
    const onData = (chunk: Buffer): void => {
      try {
        length += chunk.length;

        if (length > limit.maxBytes) {
          throw tooLarge(limit);
        }

        charge(chunk.length);
        chunks.push(chunk);
      } catch (error) {
        request.off('data', onData).off('end', onEnd);
        reject(error);
      }
    };

    request.on('data', onData).on('end', onEnd);
  });
}

export class HttpCalls {
  private heldBytes = 0;

  /** The call's signal is aborted at the end, so work that answers with records also sends them. */
  async run<T>(
    request: IncomingMessage,
    limit: BodyLimit,
    serve: (call: Call, body: Buffer) => Promise<T>,
  ): Promise<T> {
    const { socket } = request;
    const controller = sharedAbortController();
    const leave = (): void => controller.abort(CLIENT_LEFT);
    let ownBytes = 0;

    const charge = (bytes: number): void => {
      if (this.heldBytes + bytes > BUDGET_BYTES) {
        throw new TowpathError(
          'BUSY',
          'The node has too many HTTP requests in flight. Try again, more slowly.',
        );
      }

      this.heldBytes += bytes;
      ownBytes += bytes;
    };

    if (socket.destroyed) {
      throw CLIENT_LEFT;
    }

    // The socket, because a pipelined request's response never hears that the client has gone.
    socket.setMaxListeners(0).once('close', leave);

    try {
      const call = callOf(request, controller.signal);

      charge(CALL_BYTES);

      return await serve(call, await abortable(readBody(request, limit, charge), call.signal));
    } finally {
      socket.off('close', leave);
      this.heldBytes -= ownBytes;
      leave();
    }
  }
}

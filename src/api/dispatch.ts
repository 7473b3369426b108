// The one way from a transport into the broker: a request's bytes are bounded and decoded, and each method is served
// by the broker's call of the same name, which is where access is checked.

import { TowpathError } from '../base/error.js';
import type { BrokerApi } from '../broker/rpc/broker-api.js';
import { OPERATIONS } from '../broker/rpc/operations.js';
import type { Logger } from '../env/logger.js';
import { type Method, methods } from '../protocol/methods.js';
import { checkRequestBounds } from '../protocol/request-bounds.js';
import type { Traffic } from './traffic/traffic.js';

export const CLIENT_LEFT = new TowpathError('CANCELLED', 'The client cancelled the call.');

export interface Operation {
  readonly method: Method<unknown, unknown>;

  /** Whether it changes nothing, so that its answer may be thrown away. */
  readonly onlyLooks: boolean;

  /** Takes the call, the request or requests, and for a stream its sink. */
  readonly serve: (...args: unknown[]) => Promise<unknown>;
}

/** Calls that come before the broker is ready wait for it. */
export function operationsOf(api: Promise<BrokerApi>): Operation[] {
  let ready: BrokerApi | undefined;

  return (Object.keys(methods) as (keyof typeof methods)[]).map((name) => ({
    method: methods[name] as Method<unknown, unknown>,
    onlyLooks: OPERATIONS[name].effect === 'look',

    serve(...args) {
      const run = (broker: BrokerApi): Promise<unknown> =>
        Reflect.apply(broker[name], broker, args) as Promise<unknown>;

      return ready === undefined ? api.then((broker) => run((ready = broker))) : run(ready);
    },
  }));
}

export function decodeRequest<Request>(method: Method<Request, unknown>, bytes: Buffer): Request {
  try {
    checkRequestBounds(method, bytes);

    return method.request.decode(bytes);
  } catch (error) {
    if (error instanceof TowpathError && error.reason !== 'MALFORMED_BATCH') {
      throw error;
    }

    throw undecodable(error);
  }
}

export function undecodable(cause: unknown): TowpathError {
  return new TowpathError(
    'INVALID_ARGUMENT',
    "The request cannot be decoded. Generate the client from Towpath's .proto files.",
    { cause },
  );
}

/** A unary call's response, in a turn that has time for it. */
export function encodeAnswer(
  { turns, outflow }: Traffic,
  operation: Operation,
  response: unknown,
): Uint8Array | Promise<Uint8Array> {
  return turns.run(() => {
    const bytes = operation.method.response.encode(response);

    if (operation.onlyLooks) {
      outflow.checkRoom(bytes.length);
    }

    return bytes;
  });
}

/** Logs a failure that is the node's own, and not the caller's. */
export function noteFailure(logger: Logger, path: string, error: TowpathError): void {
  if (error.reason === 'INTERNAL' || error.reason === 'DATA_DAMAGED') {
    logger.error({ method: path, err: error.cause ?? error }, 'A call failed');
  }
}

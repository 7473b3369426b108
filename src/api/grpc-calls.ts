// Adapts grpc-js's three shapes of call to the broker's: deadlines, cancellation, backpressure and errors.

import { toBinary } from '@bufbuild/protobuf';
import {
  Metadata,
  type MethodDefinition,
  type sendUnaryData,
  type ServerDuplexStream,
  type ServerUnaryCall,
  type ServerWritableStream,
  type StatusObject,
  type UntypedHandleCall,
} from '@grpc/grpc-js';
import { formatAddress } from '../base/address.js';
import { asBuffer } from '../base/bytes.js';
import { TowpathError } from '../base/error.js';
import { errorToWire } from '../base/error-codec.js';
import { PendingWrites } from '../base/pending-writes.js';
import { onAbort, sharedAbortController } from '../base/wait.js';
import type { Call, Sink } from '../broker/call.js';
import type { Logger } from '../env/logger.js';
import { ErrorSchema } from '../gen/towpath/v1/error_pb.js';
import { ERROR_TRAILER, type Method, REASON_TRAILER } from '../record/methods.js';
import { tokenOf } from './authorization.js';
import { CLIENT_LEFT, decodeRequest, noteFailure } from './dispatch.js';
import { readOneAhead } from './flow-control.js';

export interface Route {
  readonly definition: MethodDefinition<Buffer, unknown>;
  readonly handler: UntypedHandleCall;
}

interface AnyCall {
  readonly metadata: Metadata;
  getPeer(): string;
  getDeadline(): Date | number;
  once(event: 'cancelled', listener: () => void): unknown;
}

export class GrpcCalls {
  constructor(private readonly logger: Logger) {}

  unary<Request, Response>(
    method: Method<Request, Response>,
    serve: (call: Call, request: Request) => Promise<Response>,
  ): Route {
    return route(method, (grpcCall: ServerUnaryCall<Buffer, Response>, reply: sendUnaryData<Response>) => {
      const answer = async (): Promise<Response> =>
        serve(callOf(grpcCall), decodeRequest(method, grpcCall.request));

      answer().then(
        (response) => reply(null, response),
        (error: unknown) => reply(this.failureOf(method, error)),
      );
    });
  }

  serverStream<Request, Response>(
    method: Method<Request, Response>,
    serve: (call: Call, request: Request, sink: Sink<Response>) => Promise<unknown>,
  ): Route {
    return route(method, (stream: ServerWritableStream<Buffer, Response>) => {
      void this.run(method, stream, (call, sink) => serve(call, decodeRequest(method, stream.request), sink));
    });
  }

  duplex<Request, Response>(
    method: Method<Request, Response>,
    serve: (call: Call, requests: AsyncIterable<Request>, sink: Sink<Response>) => Promise<unknown>,
  ): Route {
    return route(method, (stream: ServerDuplexStream<Buffer, Response>) => {
      // The default iterator would destroy the stream at the client's last request, with responses still to send.
      async function* requests(): AsyncIterable<Request> {
        for await (const bytes of stream.iterator({ destroyOnReturn: false })) {
          yield decodeRequest(method, bytes as Buffer);
        }
      }

      readOneAhead(stream);
      void this.run(method, stream, (call, sink) => serve(call, requests(), sink), 'unknown');
    });
  }

  private async run<Response>(
    method: Method<unknown, Response>,
    stream: ServerWritableStream<Buffer, Response> | ServerDuplexStream<Buffer, Response>,
    serve: (call: Call, sink: Sink<Response>) => Promise<unknown>,
    outcome?: 'unknown',
  ): Promise<void> {
    const call = callOf(stream);
    const writes = new PendingWrites();
    const isOpen = (): boolean => !stream.writableEnded && !call.signal.aborted;

    // `write` alone would push back by a count of messages, whatever their size, so each one is waited for.
    const send = (response: Response): Promise<void> =>
      isOpen() ? writes.add((callback) => stream.write(response, callback)) : Promise.resolve();

    onAbort(call.signal, () => writes.end());

    try {
      await serve(call, { send });
      stream.end();
    } catch (error) {
      if (isOpen()) {
        stream.emit(
          'error',
          this.failureOf(method, outcome ? TowpathError.from(error).withOutcome(outcome) : error),
        );
      }
    }
  }

  private failureOf(method: Method<unknown, unknown>, thrown: unknown): StatusObject {
    const error = TowpathError.from(thrown);

    noteFailure(this.logger, method.path, error);

    return statusOf(error);
  }
}

export function statusOf(error: TowpathError): StatusObject {
  const metadata = new Metadata();

  metadata.set(REASON_TRAILER, error.reason);
  metadata.set(ERROR_TRAILER, asBuffer(toBinary(ErrorSchema, errorToWire(error))));

  return { code: error.code, details: error.message, metadata };
}

/** Requests are decoded by us, because grpc-js would report bad bytes as a fault of the server. */
function route<Response>(method: Method<unknown, Response>, handler: UntypedHandleCall): Route {
  const same = (bytes: Buffer): Buffer => bytes;

  return {
    handler,
    definition: {
      path: method.path,
      requestStream: method.kind === 'bidi_streaming',
      responseStream: method.kind !== 'unary',
      requestSerialize: same,
      requestDeserialize: same,
      responseSerialize: (response) => asBuffer(method.response.encode(response as Response)),
      responseDeserialize: method.response.decode,
    },
  };
}

/** grpc-js puts no brackets round an IPv6 host, and says `unknown` once the socket has gone. */
function addressOf(peer: string): string | undefined {
  const colon = peer.lastIndexOf(':');

  return colon < 0
    ? undefined
    : formatAddress({ host: peer.slice(0, colon), port: Number(peer.slice(colon + 1)) });
}

function callOf(grpcCall: AnyCall): Call {
  const controller = sharedAbortController();
  const timeoutMs = Number(grpcCall.getDeadline()) - Date.now();

  grpcCall.once('cancelled', () => controller.abort(CLIENT_LEFT));

  // grpc-js starts a call whose deadline passed while its request was arriving, and never says that it has ended.
  if (timeoutMs <= 1) {
    controller.abort(
      new TowpathError('TIMED_OUT', 'The deadline passed before the call began. Allow more time.'),
    );
  }

  return {
    token: tokenOf(grpcCall.metadata.get('authorization')[0]?.toString()),
    clientAddress: addressOf(grpcCall.getPeer()),
    signal: controller.signal,
    timeoutMs: Number.isFinite(timeoutMs) ? timeoutMs : undefined,
  };
}

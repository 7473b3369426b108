// Adapts a gRPC call to the broker's three shapes of call: deadlines, cancellation and errors.

import type { MethodDefinition, ServerWritableStream, UntypedHandleCall } from '@grpc/grpc-js';
import { formatAddress } from '../../base/address.js';
import { TowpathError } from '../../base/error.js';
import { sharedAbortController } from '../../base/wait.js';
import type { Call, Sink } from '../../broker/rpc/call.js';
import type { Logger } from '../../env/logger.js';
import { tokenOf } from '../authorization.js';
import { CLIENT_LEFT, decodeRequest, encodeAnswer, noteFailure, type Operation } from '../dispatch.js';
import type { GrpcKeepalive } from './keepalive.js';
import { type GrpcStream, statusOf } from './stream.js';
import type { Traffic } from '../traffic/traffic.js';

export interface Route {
  readonly definition: MethodDefinition<unknown, unknown>;
  readonly handler: UntypedHandleCall;
}

/** To grpc-js every method is a server stream, whose one request is the `GrpcStream` that carries the real ones. */
type GrpcCall = ServerWritableStream<GrpcStream, never>;

function unused(): never {
  throw new Error('Messages pass through GrpcStream');
}

export class GrpcCalls {
  constructor(
    private readonly logger: Logger,
    private readonly traffic: Traffic,
    private readonly keepalive: GrpcKeepalive,
  ) {}

  routeOf(operation: Operation): Route {
    return {
      handler: (grpcCall: GrpcCall) => void this.run(operation, grpcCall),
      definition: {
        path: operation.method.path,
        requestStream: false,
        responseStream: true,
        requestSerialize: unused,
        requestDeserialize: unused,
        responseSerialize: unused,
        responseDeserialize: unused,
      },
    };
  }

  private async run(operation: Operation, grpcCall: GrpcCall): Promise<void> {
    const { method } = operation;
    const stream = grpcCall.request;
    const controller = sharedAbortController();

    grpcCall.once('cancelled', () => controller.abort(CLIENT_LEFT));

    try {
      if (method.kind === 'unary') {
        await stream.send(await this.answer(operation, grpcCall, controller));
      } else {
        await this.serveStream(operation, grpcCall, controller);
      }

      await stream.finish();
    } catch (thrown) {
      const error = TowpathError.from(thrown);

      noteFailure(this.logger, method.path, error);
      await stream.finish(statusOf(method.kind === 'bidi_streaming' ? error.withOutcome('unknown') : error));
    }
  }

  private async answer(
    operation: Operation,
    grpcCall: GrpcCall,
    controller: AbortController,
  ): Promise<Uint8Array> {
    const stream = grpcCall.request;
    const request = await stream.readOnly((bytes) => decodeRequest(operation.method, bytes));
    const response = await operation.serve(callOf(grpcCall, controller, this.keepalive), request);

    stream.releaseRequest();

    return encodeAnswer(this.traffic, operation, response);
  }

  private async serveStream(
    { method, serve }: Operation,
    grpcCall: GrpcCall,
    controller: AbortController,
  ): Promise<void> {
    const stream = grpcCall.request;
    const decode = (bytes: Buffer): unknown => decodeRequest(method, bytes);
    const sink: Sink<unknown> = { send: async (response) => stream.send(method.response.encode(response)) };

    if (method.kind === 'bidi_streaming') {
      const requests = { [Symbol.asyncIterator]: () => ({ next: () => stream.read(decode) }) };

      await serve(callOf(grpcCall, controller, this.keepalive), requests, sink);
    } else {
      const request = await stream.readOnly(decode);

      // The stream may last for ever, and keeps nothing large of its request.
      stream.releaseRequest();
      await serve(callOf(grpcCall, controller, this.keepalive), request, sink);
    }
  }
}

/** grpc-js puts no brackets round an IPv6 host, and says `unknown` once the socket has gone. */
function addressOf(peer: string): string | undefined {
  const colon = peer.lastIndexOf(':');

  return colon < 0
    ? undefined
    : formatAddress({ host: peer.slice(0, colon), port: Number(peer.slice(colon + 1)) });
}

function callOf(grpcCall: GrpcCall, controller: AbortController, keepalive: GrpcKeepalive): Call {
  const timeoutMs = Number(grpcCall.getDeadline()) - Date.now();

  // The deadline may have passed in this very turn, before its timer has run.
  if (timeoutMs <= 1) {
    controller.abort(
      new TowpathError('TIMED_OUT', 'The deadline passed before the call began. Allow more time.'),
    );
  }

  return {
    token: tokenOf(grpcCall.metadata.get('authorization')[0]?.toString()),
    clientAddress: addressOf(grpcCall.getPeer()),
    signal: controller.signal,
    releaseRequest: () => grpcCall.request.releaseRequest(),
    backlog: () => keepalive.backlogOf(grpcCall.request.session),
    timeoutMs: Number.isFinite(timeoutMs) ? timeoutMs : undefined,
  };
}

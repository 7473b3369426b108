// Adapts a gRPC call to the broker's shapes of call: credentials, deadlines and errors.

import type { Socket } from 'node:net';
import type { Metadata } from '@grpc/grpc-js';
import { formatAddress } from '../../base/address.js';
import { TowpathError } from '../../base/error.js';
import type { RequestSource, Sink } from '../../broker/rpc/call.js';
import type { Logger } from '../../env/logger.js';
import { tokenOf } from '../authorization.js';
import { ClientCall } from '../client-call.js';
import { decodeRequest, encodeAnswer, noteFailure, type Operation } from '../dispatch.js';
import type { Traffic } from '../traffic/traffic.js';
import type { GrpcKeepalive } from './keepalive.js';
import type { GrpcStream } from './stream.js';

/** A session hands out only a proxy of its socket, which passes a property on. */
const IS_PUBLIC = Symbol('came in by the public port');

export function markAsPublic(socket: Socket): void {
  Reflect.set(socket, IS_PUBLIC, true);
}

export class GrpcCalls {
  constructor(
    private readonly logger: Logger,
    private readonly traffic: Traffic,
    private readonly keepalive: GrpcKeepalive,
  ) {}

  serve(operation: Operation, stream: GrpcStream, metadata: Metadata): void {
    const { method } = operation;
    const fail = (thrown: unknown): void => {
      noteFailure(this.logger, method.path, TowpathError.from(thrown));
      stream.fail(thrown);
    };

    if (method.kind === 'bidi_streaming') {
      this.serveDuplex(operation, stream, this.callOf(stream, metadata)).catch(fail);
    } else {
      stream.requests.readOnly(
        (bytes) =>
          void this.serveRequest(operation, stream, this.callOf(stream, metadata), bytes).catch(fail),
        fail,
      );
    }
  }

  private async serveRequest(
    operation: Operation,
    stream: GrpcStream,
    call: ClientCall,
    bytes: Buffer,
  ): Promise<void> {
    const request = decodeRequest(operation.method, bytes);

    if (operation.method.kind === 'unary') {
      const response = await operation.serve(call, request);

      call.releaseRequest();
      stream.send(await encodeAnswer(this.traffic, operation, response));
    } else {
      // The stream may last for ever, and keeps nothing large of its request.
      call.releaseRequest();
      await operation.serve(call, request, sinkOf(operation, stream));
    }

    stream.finish();
  }

  private async serveDuplex(operation: Operation, stream: GrpcStream, call: ClientCall): Promise<void> {
    const decode = (bytes: Buffer): unknown => decodeRequest(operation.method, bytes);
    const requests: AsyncIterable<unknown> & RequestSource<unknown> = {
      [Symbol.asyncIterator]: () => stream.requests.iterate(decode),
      forEach: (accept) =>
        new Promise((end, fail) =>
          stream.requests.readAll({ accept: (bytes) => accept(decode(bytes)), end, fail }),
        ),
    };

    await operation.serve(call, requests, sinkOf(operation, stream));
    stream.finish();
  }

  private callOf(stream: GrpcStream, metadata: Metadata): ClientCall {
    const call = new ClientCall(
      () => stream.releaseRequest(),
      () => this.keepalive.backlogOf(stream.session),
    );
    const { remoteAddress: host, remotePort: port = 0 } = stream.base.getConnectionInfo();
    const timeoutMs = Number(stream.base.getDeadline()) - Date.now();

    call.token = tokenOf(metadata.get('authorization')[0]?.toString());
    call.clientAddress = host === undefined ? undefined : formatAddress({ host, port });
    call.connection = stream.session;
    call.isPublic = Reflect.get(stream.session?.socket ?? {}, IS_PUBLIC) === true;
    call.timeoutMs = Number.isFinite(timeoutMs) ? timeoutMs : undefined;

    // The deadline may have passed in this very turn, before its timer has run.
    if (timeoutMs <= 1) {
      call.end(new TowpathError('TIMED_OUT', 'The deadline passed before the call began. Allow more time.'));
    }

    stream.endOnClose(call);

    return call;
  }
}

function sinkOf({ method }: Operation, stream: GrpcStream): Sink<unknown> {
  return {
    send: async (response) => stream.sendAndWait(method.response.encode(response)),
    post: (response, onTaken) => stream.send(method.response.encode(response), onTaken),
  };
}

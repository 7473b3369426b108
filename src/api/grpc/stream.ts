// The messages of one gRPC call, read and written within the node's budgets.
//
// grpc-js gathers and inflates whole requests before any handler hears of them, with no bound across calls. So
// this takes the HTTP/2 stream's data from it, and leaves it the headers, the deadline and the status. That
// needs two of its private fields, which is one reason why its version is pinned.

import { constants, type Http2Session, type ServerHttp2Stream } from 'node:http2';
import { toBinary } from '@bufbuild/protobuf';
import { Metadata, type ServerInterceptingCallInterface, status, type StatusObject } from '@grpc/grpc-js';
import { asBuffer } from '../../base/bytes.js';
import { TowpathError } from '../../base/error.js';
import { errorToWire } from '../../base/error-codec.js';
import { ErrorSchema } from '../../gen/towpath/v1/error_pb.js';
import { ERROR_TRAILER, type Method, REASON_TRAILER } from '../../protocol/methods.js';
import { isBulky } from '../../protocol/request-bounds.js';
import type { ClientCall } from '../client-call.js';
import { CLIENT_LEFT } from '../dispatch.js';
import { RequestReader } from '../traffic/request-reader.js';
import { type Outgoing, outgoingOf, ResponseWriter } from '../traffic/response-writer.js';
import type { Traffic } from '../traffic/traffic.js';
import { MessageReader, PREFIX_BYTES } from './message-reader.js';

export type Status = Parameters<ServerInterceptingCallInterface['sendStatus']>[0];

export interface BaseCall extends ServerInterceptingCallInterface {
  readonly stream: ServerHttp2Stream;
  readonly incomingEncoding: string;
}

const OK: Status = { code: status.OK, details: 'OK' };
const NO_METADATA = new Metadata();

function statusOf(error: TowpathError): StatusObject {
  const metadata = new Metadata();

  metadata.set(REASON_TRAILER, error.reason);
  metadata.set(ERROR_TRAILER, asBuffer(toBinary(ErrorSchema, errorToWire(error))));

  return { code: error.code, details: error.message, metadata };
}

export class GrpcStream {
  readonly session: Http2Session | undefined;
  readonly requests: MessageReader;
  private readonly reader: RequestReader;
  private readonly writer: ResponseWriter;
  private call: ClientCall | undefined;
  private hasSentHeaders = false;
  private isFinishing = false;
  private isClosed = false;

  constructor(
    traffic: Traffic,
    readonly base: BaseCall,

    /** Absent for health and reflection. */
    private readonly method: Method<unknown, unknown> | undefined,
  ) {
    const { stream, incomingEncoding } = base;
    const drop = (): void => {
      this.stopMessages();
      setImmediate(() => this.reset());
    };

    this.session = stream.session;
    stream.removeAllListeners('data').removeAllListeners('end');
    this.writer = new ResponseWriter(traffic, stream, drop, () => stream.session?.socket?.bytesWritten ?? 0);
    this.reader = new RequestReader(
      traffic.intake,
      stream,
      (error) => this.fail(error),
      () => stream.session?.socket?.bytesRead ?? 0,
    );
    this.requests = new MessageReader(
      traffic.turns,
      this.reader,
      method !== undefined && isBulky(method),
      incomingEncoding,
    );
  }

  endOnClose(call: ClientCall): void {
    this.call = call;

    if (this.isClosed) {
      call.end(CLIENT_LEFT);
    }
  }

  releaseRequest(): void {
    this.reader.release();
  }

  /** Calls back when the connection has taken the message, or the call has ended. */
  send(message: Uint8Array, onTaken?: () => void): void {
    if (this.isFinishing) {
      onTaken?.();
    } else {
      this.writer.write(this.frame(message), onTaken);
    }
  }

  /** For a sender that makes its next message when this one has been taken. */
  sendAndWait(message: Uint8Array): Promise<void> {
    return this.isFinishing ? Promise.resolve() : this.writer.writeAndWait(this.frame(message));
  }

  /** Sends the status behind the messages. Only the first counts. */
  finish(result = OK): void {
    if (!this.isFinishing) {
      this.isFinishing = true;
      this.reader.close(CLIENT_LEFT);
      this.writer.onIdle(() => this.base.sendStatus(result));
    }
  }

  /** Some of a duplex call's requests may have been served. */
  fail(thrown: unknown): void {
    if (!this.isFinishing) {
      const error = TowpathError.from(thrown);

      this.finish(statusOf(this.method?.kind === 'bidi_streaming' ? error.withOutcome('unknown') : error));
    }
  }

  /** For a call that has ended, in whatever way. */
  close(): void {
    this.isClosed = true;
    this.stopMessages();
    this.call?.end(CLIENT_LEFT);
  }

  private stopMessages(): void {
    this.isFinishing = true;
    this.reader.close(CLIENT_LEFT);
    this.writer.close();
  }

  private frame(message: Uint8Array): Outgoing {
    const prefix = Buffer.allocUnsafe(PREFIX_BYTES);

    prefix.writeUInt32BE(message.length, prefix.writeUInt8(0));

    if (!this.hasSentHeaders) {
      this.hasSentHeaders = true;
      this.base.sendMetadata(NO_METADATA);
    }

    return outgoingOf(message, prefix);
  }

  /**
   * A status would wait behind the data that the client is not taking. Clients read this as RESOURCE_EXHAUSTED.
   * It needs a callback of its own: Node can corrupt its memory if a stream is reset while its connection is being read.
   */
  private reset(): void {
    this.base.stream.on('error', () => {}).close(constants.NGHTTP2_ENHANCE_YOUR_CALM);

    // A socket that is full holds the reset up too. This makes grpc-js see now that the call is over.
    this.base.sendStatus({ code: status.RESOURCE_EXHAUSTED, details: '' });
  }
}

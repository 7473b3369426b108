// The messages of one gRPC call, read and written within the node's budgets.
//
// grpc-js gathers and inflates whole requests before any handler hears of them, with no bound across calls. So
// this takes the HTTP/2 stream's data from it, and leaves it the headers, the deadline and the status. That
// needs two of its private fields, which is one reason why its version is pinned.

import { constants, type Http2Session, type ServerHttp2Stream } from 'node:http2';
import { toBinary } from '@bufbuild/protobuf';
import { Code } from '@connectrpc/connect';
import { Metadata, type ServerInterceptingCallInterface, status, type StatusObject } from '@grpc/grpc-js';
import { asBuffer } from '../../base/bytes.js';
import { quote, TowpathError } from '../../base/error.js';
import { errorToWire } from '../../base/error-codec.js';
import { formatSize } from '../../base/units.js';
import { ErrorSchema } from '../../gen/towpath/v1/error_pb.js';
import { MAX_GRPC_MESSAGE_BYTES } from '../../record/format.js';
import { ERROR_TRAILER, type Method, REASON_TRAILER } from '../../protocol/methods.js';
import { isBulky, MAX_PLAIN_REQUEST_BYTES, plainRequestTooLarge } from '../../protocol/request-bounds.js';
import { CLIENT_LEFT } from '../dispatch.js';
import { type Compression, isCompression } from '../traffic/inflate.js';
import { type RequestLimit, RequestReader } from '../traffic/request-reader.js';
import { outgoingOf, ResponseWriter } from '../traffic/response-writer.js';
import type { Traffic } from '../traffic/traffic.js';

/** Whether the message is compressed, and its big-endian length. */
const PREFIX_BYTES = 5;

const PLAIN_LIMIT: RequestLimit = { maxBytes: MAX_PLAIN_REQUEST_BYTES, tooLarge: plainRequestTooLarge };

/** The code and the words "larger than max" are gRPC's own, which clients look for. */
const BULKY_LIMIT: RequestLimit = {
  maxBytes: MAX_GRPC_MESSAGE_BYTES,
  tooLarge: () =>
    new TowpathError(
      'INVALID_ARGUMENT',
      `The request is larger than max (${formatSize(MAX_GRPC_MESSAGE_BYTES)}). Send less.`,
      {
        code: Code.ResourceExhausted,
      },
    ),
};

export type Status = Parameters<ServerInterceptingCallInterface['sendStatus']>[0];

export interface BaseCall extends ServerInterceptingCallInterface {
  readonly stream: ServerHttp2Stream;
  readonly incomingEncoding: string;
}

export function statusOf(error: TowpathError): StatusObject {
  const metadata = new Metadata();

  metadata.set(REASON_TRAILER, error.reason);
  metadata.set(ERROR_TRAILER, asBuffer(toBinary(ErrorSchema, errorToWire(error))));

  return { code: error.code, details: error.message, metadata };
}

function unimplemented(message: string): TowpathError {
  return new TowpathError('INVALID_ARGUMENT', message, { code: Code.Unimplemented });
}

export class GrpcStream {
  readonly session: Http2Session | undefined;
  private readonly limit: RequestLimit;
  private readonly reader: RequestReader;
  private readonly writer: ResponseWriter;
  private hasSentHeaders = false;
  private isFinishing = false;

  constructor(
    private readonly traffic: Traffic,
    private readonly call: BaseCall,

    /** Absent for health and reflection. */
    method: Method<unknown, unknown> | undefined,
  ) {
    const { stream } = call;
    const isDuplex = method?.kind === 'bidi_streaming';
    const refuse = (error: TowpathError): void =>
      void this.finish(statusOf(isDuplex ? error.withOutcome('unknown') : error));
    const drop = (): void => {
      this.close();
      setImmediate(() => this.reset());
    };

    this.session = stream.session;
    stream.removeAllListeners('data').removeAllListeners('end');
    this.limit = method && isBulky(method) ? BULKY_LIMIT : PLAIN_LIMIT;
    this.writer = new ResponseWriter(traffic, stream, drop, () => stream.session?.socket?.bytesWritten ?? 0);
    this.reader = new RequestReader(
      traffic.intake,
      stream,
      refuse,
      () => stream.session?.socket?.bytesRead ?? 0,
    );
  }

  /** The next request. It is decoded in a turn that has time for it. */
  async read<T>(decode: (bytes: Buffer) => T): Promise<IteratorResult<T, undefined>> {
    const bytes = await this.readMessage();

    if (bytes === undefined) {
      return { done: true, value: undefined };
    }

    const value = await this.traffic.turns.run(() => decode(bytes));

    // Only records wait in the broker for their turn. Any other request may be kept waiting by its own client.
    if (this.limit === PLAIN_LIMIT) {
      this.releaseRequest();
    }

    return { done: false, value };
  }

  /** The request of a call that has one. */
  async readOnly<T>(decode: (bytes: Buffer) => T): Promise<T> {
    const bytes = await this.readMessage();

    if (bytes === undefined || !(await this.reader.isAtEnd())) {
      throw unimplemented('This method takes exactly one request. Send one, and then end the stream.');
    }

    return this.traffic.turns.run(() => decode(bytes));
  }

  releaseRequest(): void {
    this.reader.release();
  }

  /** Resolves when the connection has taken the message, or the call has ended. */
  send(message: Uint8Array): Promise<void> {
    if (this.isFinishing) {
      return Promise.resolve();
    }

    const prefix = Buffer.allocUnsafe(PREFIX_BYTES);

    prefix.writeUInt32BE(message.length, prefix.writeUInt8(0));

    if (!this.hasSentHeaders) {
      this.hasSentHeaders = true;
      this.call.sendMetadata(new Metadata());
    }

    return this.writer.write(outgoingOf(message, prefix));
  }

  whenSent(): Promise<void> {
    return this.writer.whenIdle();
  }

  /** Sends the status behind the messages. Only the first counts. */
  async finish(result: Status = { code: status.OK, details: 'OK' }): Promise<void> {
    if (!this.isFinishing) {
      this.isFinishing = true;
      this.reader.close(CLIENT_LEFT);
      await this.writer.whenIdle();
      this.call.sendStatus(result);
    }
  }

  /** For a call that has ended, in whatever way. */
  close(): void {
    this.isFinishing = true;
    this.reader.close(CLIENT_LEFT);
    this.writer.close();
  }

  private async readMessage(): Promise<Buffer | undefined> {
    const { reader } = this;

    reader.release();

    if (await reader.isAtEnd()) {
      return undefined;
    }

    const prefix = await reader.read(PREFIX_BYTES, PLAIN_LIMIT);
    const length = prefix.readUInt32BE(1);
    const limit = length > BULKY_LIMIT.maxBytes ? BULKY_LIMIT : this.limit;

    return reader.read(length, limit, prefix[0] === 1 ? this.compression() : undefined);
  }

  private compression(): Compression | undefined {
    const name = this.call.incomingEncoding;

    if (name !== 'identity' && !isCompression(name)) {
      throw unimplemented(`The encoding ${quote(name)} is not supported. Use gzip, deflate or none.`);
    }

    return name === 'identity' ? undefined : name;
  }

  /**
   * A status would wait behind the data that the client is not taking. Clients read this as RESOURCE_EXHAUSTED.
   * It needs a callback of its own: Node can corrupt its memory if a stream is reset while its connection is being read.
   */
  private reset(): void {
    this.call.stream.on('error', () => {}).close(constants.NGHTTP2_ENHANCE_YOUR_CALM);

    // A socket that is full holds the reset up too. This makes grpc-js see now that the call is over.
    this.call.sendStatus({ code: status.RESOURCE_EXHAUSTED, details: '' });
  }
}

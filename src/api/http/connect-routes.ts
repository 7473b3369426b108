// Every service over the Connect protocol, as JSON or binary.
//
// Connect's own router is not used: it decodes a request in full before anything can bound it, and builds an object
// for each record of a binary call. Its helpers supply the wire format, and they are why its version is pinned.

import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { DescMessage, DescMethod } from '@bufbuild/protobuf';
import { Code } from '@connectrpc/connect';
import { encodeEnvelope } from '@connectrpc/connect/protocol';
import { endStreamFlag, parseContentType } from '@connectrpc/connect/protocol-connect';
import type { FastifyInstance, FastifyReply } from 'fastify';
import { assert } from '../../base/assert.js';
import { asBuffer } from '../../base/bytes.js';
import { TowpathError } from '../../base/error.js';
import { KIB, MINUTE_MS } from '../../base/units.js';
import { onAbort } from '../../base/wait.js';
import type { Call } from '../../broker/rpc/call.js';
import type { Logger } from '../../env/logger.js';
import type { RawPublishRequest } from '../../gen/towpath/internal/v1/raw_pb.js';
import { MAX_GRPC_MESSAGE_BYTES } from '../../record/format.js';
import { methods, REASON_TRAILER, SERVICES } from '../../protocol/methods.js';
import { isBulky, MAX_PLAIN_REQUEST_BYTES } from '../../protocol/request-bounds.js';
import { decodeRequest, encodeAnswer, noteFailure, type Operation } from '../dispatch.js';
import type { BodyLimit, HttpCalls } from './calls.js';
import { bodyOf, HttpError } from './errors.js';
import { idempotencyKeyOf, withIdempotencyKeys } from './idempotency-key.js';
import { bytesFromJson } from './json-reader.js';
import { jsonPiecesOf } from './json-writer.js';
import { traceHeadersOf, withTraceContext } from './trace-headers.js';
import { type Outgoing, outgoingOf, ResponseWriter } from '../traffic/response-writer.js';

/** Shorter than a connection may be silent. */
const MAX_UNARY_TIMEOUT_MS = 1.5 * MINUTE_MS;

/** A flags byte and a big-endian length, before each message of a stream. */
const ENVELOPE_BYTES = 5;

/** The JSON of a message up to this size is made in one go. */
const MAX_SHORT_BYTES = 16 * KIB;

const NO_BYTES = new Uint8Array(0);

function envelopeStart(length: number): Buffer {
  const start = Buffer.alloc(ENVELOPE_BYTES);

  start.writeUInt32BE(length, 1);

  return start;
}

/** An envelope begins with its length. To spell the message twice costs less than to hold its JSON for a slow client. */
function* jsonEnvelopeOf(schema: DescMessage, bytes: Uint8Array): Generator<Uint8Array> {
  let length = 0;

  for (const piece of jsonPiecesOf(schema, bytes)) {
    length += piece.length;
    yield NO_BYTES;
  }

  yield envelopeStart(length);
  yield* jsonPiecesOf(schema, bytes);
}

function openEnvelope(body: Buffer): Buffer {
  if (
    body.length < ENVELOPE_BYTES ||
    body[0] !== 0 ||
    body.readUInt32BE(1) !== body.length - ENVELOPE_BYTES
  ) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      'The body is not one uncompressed Connect envelope: a zero byte, a 4-byte big-endian length, and the message.',
    );
  }

  return body.subarray(ENVELOPE_BYTES);
}

/** The records of a Publish take their idempotency keys and their trace context from the request's headers. */
function withHeadersOf(request: IncomingMessage, publish: RawPublishRequest): RawPublishRequest {
  const key = idempotencyKeyOf(request);

  return withTraceContext(
    key === undefined ? publish : withIdempotencyKeys(publish, key),
    traceHeadersOf(request),
  );
}

class ConnectRoute {
  private readonly limit: BodyLimit;
  private readonly isPublish: boolean;

  constructor(
    private readonly descriptor: DescMethod,
    private readonly operation: Operation,
    private readonly calls: HttpCalls,
    private readonly logger: Logger,
  ) {
    const maxBytes = isBulky(operation.method) ? MAX_GRPC_MESSAGE_BYTES : MAX_PLAIN_REQUEST_BYTES;

    this.limit = { maxBytes, reason: 'BATCH_TOO_LARGE' };
    this.isPublish = operation.method.path === methods.publish.path;
  }

  async handle(request: IncomingMessage, reply: FastifyReply): Promise<void> {
    const { name, methodKind } = this.descriptor;
    const isStream = methodKind === 'server_streaming';
    const family = isStream ? 'application/connect+' : 'application/';
    const type = parseContentType(request.headers['content-type'] ?? null);

    if (!isStream && methodKind !== 'unary') {
      const message = `${name} streams both ways, which needs gRPC. Call it on the gRPC port.`;

      throw new TowpathError('INVALID_ARGUMENT', message, { code: Code.Unimplemented });
    }

    if (type?.stream !== isStream) {
      const message = `${name} takes the Content-Type ${family}json or ${family}proto. Send one of those.`;

      throw new HttpError(415, 'INVALID_ARGUMENT', message);
    }

    const contentType = `${family}${type.binary ? 'proto' : 'json'}`;

    if (isStream) {
      await this.stream(request, reply.hijack().raw.setHeader('content-type', contentType), type.binary);
    } else {
      await this.unary(request, reply, { contentType, isBinary: type.binary });
    }
  }

  /** The call lasts until the connection has taken its answer. */
  private unary(
    request: IncomingMessage,
    reply: FastifyReply,
    { contentType, isBinary }: { contentType: string; isBinary: boolean },
  ): Promise<void> {
    return this.calls.run(request, this.limit, async (call, body) => {
      call.timeoutMs &&= Math.min(call.timeoutMs, MAX_UNARY_TIMEOUT_MS);

      const answer = await this.answer(call, request, body, isBinary);
      const response = reply.hijack().raw;

      response.writeHead(200, {
        ...(reply.getHeaders() as OutgoingHttpHeaders),
        'content-type': contentType,
        ...(answer.length === undefined ? {} : { 'content-length': answer.length }),
      });
      await this.writerOf(response, call).writeAndWait(answer);
      response.end();
    });
  }

  private async answer(
    call: Call,
    request: IncomingMessage,
    body: Buffer,
    isBinary: boolean,
  ): Promise<Outgoing> {
    const response = await this.operation.serve(call, await this.decode(request, body, isBinary));

    call.releaseRequest?.();

    return this.outgoing(await encodeAnswer(this.calls.traffic, this.operation, response), isBinary);
  }

  /** The status is 200 whatever happens. An error travels in the last envelope. */
  private async stream(request: IncomingMessage, response: ServerResponse, isBinary: boolean): Promise<void> {
    let end = {};

    // A stream may have nothing to say for hours. Only a client that takes nothing is dropped.
    response.on('timeout', () => response.writableLength > 0 && response.destroy());

    const serve = async (call: Call, body: Buffer): Promise<void> => {
      const decoded = await this.decode(request, openEnvelope(body), isBinary);
      const writer = this.writerOf(response, call);
      const send = async (message: unknown): Promise<void> =>
        writer.writeAndWait(this.outgoing(this.operation.method.response.encode(message), isBinary));

      // The stream may last for ever, and keeps nothing large of its request.
      call.releaseRequest?.();

      try {
        await this.operation.serve(call, decoded, { send });
      } finally {
        await new Promise<void>((resolve) => writer.onIdle(resolve));
      }
    };

    try {
      await this.calls.run(request, this.limit, serve);
    } catch (thrown) {
      const error = TowpathError.from(thrown);

      noteFailure(this.logger, this.operation.method.path, error);
      end = { error: bodyOf(error), metadata: { [REASON_TRAILER]: [error.reason] } };
    }

    response.end(encodeEnvelope(endStreamFlag, Buffer.from(JSON.stringify(end))));
  }

  private async decode(request: IncomingMessage, body: Buffer, isBinary: boolean): Promise<unknown> {
    const { turns } = this.calls.traffic;
    const bytes = isBinary ? body : asBuffer(await bytesFromJson(this.descriptor.input, body, turns));

    return turns.run(() => {
      const decoded = decodeRequest(this.operation.method, bytes);

      return this.isPublish ? withHeadersOf(request, decoded as RawPublishRequest) : decoded;
    });
  }

  private outgoing(bytes: Uint8Array, isBinary: boolean): Outgoing {
    const { output, methodKind } = this.descriptor;
    const isStream = methodKind === 'server_streaming';

    if (!isBinary && bytes.length > MAX_SHORT_BYTES) {
      const content = isStream ? jsonEnvelopeOf(output, bytes) : jsonPiecesOf(output, bytes);

      return { heldBytes: bytes.length, content };
    }

    const whole = isBinary ? bytes : Buffer.concat([...jsonPiecesOf(output, bytes)]);

    return outgoingOf(whole, isStream ? envelopeStart(whole.length) : undefined);
  }

  private writerOf(response: ServerResponse, { signal }: Call): ResponseWriter {
    // The request's socket, because a pipelined response has none until those before it have been taken.
    const writer = new ResponseWriter(this.calls.traffic, response, () => response.req.socket.destroy());

    onAbort(signal, () => writer.close());

    return writer;
  }
}

export function addConnectRoutes(
  app: FastifyInstance,
  operations: readonly Operation[],
  calls: HttpCalls,
  logger: Logger,
): void {
  for (const descriptor of SERVICES.flatMap((service) => service.methods)) {
    const path = `/${descriptor.parent.typeName}/${descriptor.name}`;
    const operation = operations.find(({ method }) => method.path === path);

    assert(operation !== undefined, 'every method of a service has its codecs');

    const route = new ConnectRoute(descriptor, operation, calls, logger);

    app.post(path, (request, reply) => route.handle(request.raw, reply));
  }
}

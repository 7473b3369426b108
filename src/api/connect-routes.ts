// Every service over the Connect protocol, as JSON or binary.
//
// Connect's own router is not used: it decodes a request in full before anything can bound it, and builds an object
// for each record of a binary call. Its helpers supply the wire format, and they are why its version is pinned.

import type { IncomingMessage, ServerResponse } from 'node:http';
import { finished } from 'node:stream/promises';
import type { DescMethod } from '@bufbuild/protobuf';
import { Code } from '@connectrpc/connect';
import { encodeEnvelope } from '@connectrpc/connect/protocol';
import { endStreamFlag, parseContentType } from '@connectrpc/connect/protocol-connect';
import type { FastifyInstance, FastifyReply } from 'fastify';
import { assert } from '../base/assert.js';
import { asBuffer } from '../base/bytes.js';
import { TowpathError } from '../base/error.js';
import { MINUTE_MS } from '../base/units.js';
import { abortable } from '../base/wait.js';
import type { Call } from '../broker/call.js';
import type { Logger } from '../env/logger.js';
import { MAX_GRPC_MESSAGE_BYTES } from '../record/format.js';
import { REASON_TRAILER, SERVICES } from '../record/methods.js';
import { isBulky, MAX_PLAIN_REQUEST_BYTES } from '../record/request-bounds.js';
import { decodeRequest, noteFailure, type Operation } from './dispatch.js';
import type { BodyLimit, HttpCalls } from './http-calls.js';
import { bodyOf, HttpError } from './http-errors.js';
import { bytesFromJson, bytesToJson } from './json-codec.js';

/** Shorter than a connection may be silent. */
const MAX_UNARY_TIMEOUT_MS = 1.5 * MINUTE_MS;

/** A flags byte and a big-endian length, before each message of a stream. */
const ENVELOPE_BYTES = 5;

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

class ConnectRoute {
  private readonly limit: BodyLimit;

  constructor(
    private readonly descriptor: DescMethod,
    private readonly operation: Operation,
    private readonly calls: HttpCalls,
    private readonly logger: Logger,
  ) {
    const maxBytes = isBulky(operation.method) ? MAX_GRPC_MESSAGE_BYTES : MAX_PLAIN_REQUEST_BYTES;

    this.limit = { maxBytes, reason: 'BATCH_TOO_LARGE' };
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
      const timeoutMs = call.timeoutMs && Math.min(call.timeoutMs, MAX_UNARY_TIMEOUT_MS);
      const response = await this.operation.serve({ ...call, timeoutMs }, this.decode(body, isBinary));
      const answer = this.encode(response, isBinary);

      void reply.header('content-type', contentType).send(answer);
      await abortable(finished(reply.raw), call.signal).catch(() => {});
    });
  }

  /** The status is 200 whatever happens. An error travels in the last envelope. */
  private async stream(request: IncomingMessage, response: ServerResponse, isBinary: boolean): Promise<void> {
    let end = {};

    // A stream may have nothing to say for hours. Only a client that takes nothing is dropped.
    response.on('timeout', () => response.writableLength > 0 && response.destroy());

    const serve = (call: Call, body: Buffer): Promise<unknown> => {
      const send = async (message: unknown): Promise<void> => {
        if (!response.writableEnded && !call.signal.aborted) {
          const envelope = encodeEnvelope(0, this.encode(message, isBinary));

          await abortable(new Promise((resolve) => response.write(envelope, resolve)), call.signal).catch(
            () => {},
          );
        }
      };

      return this.operation.serve(call, this.decode(openEnvelope(body), isBinary), { send });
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

  private decode(body: Buffer, isBinary: boolean): unknown {
    const bytes = isBinary ? body : asBuffer(bytesFromJson(this.descriptor.input, body));

    return decodeRequest(this.operation.method, bytes);
  }

  private encode(message: unknown, isBinary: boolean): Buffer {
    const bytes = this.operation.method.response.encode(message);

    return isBinary ? asBuffer(bytes) : bytesToJson(this.descriptor.output, bytes);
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

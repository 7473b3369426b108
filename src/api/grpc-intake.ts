// Bounds the large requests that a node holds at once. grpc-js gathers a whole request before any handler hears of it,
// and has no bound across calls, so this counts the bytes of each HTTP/2 stream as they come.

import { constants, type Http2Server, type ServerHttp2Stream } from 'node:http2';
import { TowpathError } from '../base/error.js';
import { KIB, MIB } from '../base/units.js';
import { statusOf } from './grpc-calls.js';

const MAX_HELD_BYTES = 128 * MIB;

/** So much of each request is not counted, and so a flood of large ones holds up no small one. */
const FREE_BYTES = 256 * KIB;

export class GrpcIntake {
  private heldBytes = 0;

  constructor(
    /** These calls have many requests each, and are read only as fast as those are served. */
    private readonly duplexPaths: ReadonlySet<string>,
  ) {}

  watch(server: Http2Server): void {
    server.on('stream', (stream, headers) => {
      if (!this.duplexPaths.has(headers[':path'] ?? '')) {
        this.count(stream as ServerHttp2Stream);
      }
    });
  }

  private count(stream: ServerHttp2Stream): void {
    let receivedBytes = 0;
    let countedBytes = 0;

    const holdOnly = (bytes: number): void => {
      this.heldBytes += bytes - countedBytes;
      countedBytes = bytes;
    };

    stream.once('close', () => holdOnly(0));
    stream.on('data', (chunk: Buffer) => {
      receivedBytes += chunk.length;
      holdOnly(Math.max(receivedBytes - FREE_BYTES, 0));

      if (countedBytes > 0 && this.heldBytes > MAX_HELD_BYTES) {
        holdOnly(0);
        this.refuse(stream);
      }
    });
  }

  private refuse(stream: ServerHttp2Stream): void {
    const { code, details, metadata } = statusOf(
      new TowpathError(
        'BUSY',
        'This node is taking in too many large requests. Try again, with fewer at once.',
      ),
    );

    // A handler runs only at the end of its request, so without these the refused call can never be served.
    stream.removeAllListeners('data').removeAllListeners('end').resume();

    if (!stream.closed && !stream.destroyed && !stream.headersSent) {
      const status = {
        'grpc-status': code,
        'grpc-message': encodeURI(details),
        ...metadata.toHttp2Headers(),
      };

      stream.respond({ 'content-type': 'application/grpc+proto', ...status }, { endStream: true });
    }

    stream.close(constants.NGHTTP2_NO_ERROR);
  }
}

// Writes the responses of a Read as server-sent events.
//
// Each message is an event with its own id, since a connection may break after any. Where the read moves without a
// message there is an id alone, which a client keeps without raising an event. What is only for the eye is a comment.

import type { ServerResponse } from 'node:http';
import type { TowpathError } from '../../base/error.js';
import { SECOND_MS } from '../../base/units.js';
import { every, onAbort } from '../../base/wait.js';
import type { Sink } from '../../broker/rpc/call.js';
import type { Timer } from '../../env/clock.js';
import type { RawReadResponse } from '../../gen/towpath/internal/v1/raw_pb.js';
import { weightOfBatches } from '../../record/select.js';
import { outgoingOf, ResponseWriter } from '../traffic/response-writer.js';
import type { Traffic } from '../traffic/traffic.js';
import { bodyOf } from './errors.js';
import type { EventId } from './event-id.js';
import { bytesOf, chunksOf, messagePiecesOf } from './message-pieces.js';

/** Shorter than proxies let a response be silent. */
const KEEP_ALIVE_MS = 15 * SECOND_MS;
const RECONNECT_MS = SECOND_MS;

const HEADERS = {
  'content-type': 'text/event-stream; charset=utf-8',

  // A proxy that compresses or buffers would hold events back. The second header is nginx's.
  'cache-control': 'no-cache, no-store, no-transform',
  'x-accel-buffering': 'no',

  // A page's request without CORS names no origin. It could not read the stream, and by this it cannot keep it open.
  'cross-origin-resource-policy': 'same-origin',
};

/** Ends a stream, or answers with one that has nothing else. If the cause may pass, the client is only told to come back. */
export function endWithError(response: ServerResponse, error: TowpathError): void {
  const { retryable, reason, message, retryAfterMs = 0 } = error;

  if (!response.headersSent) {
    response.writeHead(200, HEADERS);
  }

  response.end(
    bytesOf(
      retryable
        ? `: ${reason} ${JSON.stringify(message)}\nretry: ${Math.ceil(Math.max(retryAfterMs, RECONNECT_MS))}\n\n`
        : `event: error\ndata: ${JSON.stringify(bodyOf(error))}\n\n`,
    ),
  );
}

export class EventStream implements Sink<RawReadResponse> {
  private readonly writer: ResponseWriter;
  private keepAlive: Timer | undefined;
  private isStale = false;
  private isFinished = false;

  /** `begin` is called before the first write. Until then, the response is the caller's to answer with an error. */
  constructor(
    private readonly traffic: Traffic,
    private readonly response: ServerResponse,
    private readonly id: EventId,
    private readonly begin: () => void,
    signal: AbortSignal,
  ) {
    this.writer = new ResponseWriter(traffic, response, () => response.req.socket.destroy());
    onAbort(signal, () => this.writer.close());
  }

  async send(read: RawReadResponse): Promise<void> {
    if (this.isFinished) {
      return;
    }

    const start = this.response.headersSent ? '' : this.open();

    // The text is made as the connection takes it, and so the id moves in the order of the events.
    return this.writer.writeAndWait({
      heldBytes: weightOfBatches(read.batches),
      content: chunksOf(this.piecesOf(start, read)),
    });
  }

  post(read: RawReadResponse, onTaken: () => void): void {
    void this.send(read).then(onTaken);
  }

  /** Takes no more, and resolves once the connection has taken the last event whole, or is gone. */
  finish(): Promise<void> {
    this.isFinished = true;
    this.keepAlive?.cancel();

    return new Promise((resolve) => this.writer.onIdle(resolve));
  }

  private open(): string {
    this.begin();
    this.response.writeHead(200, HEADERS);
    this.keepAlive = every(this.traffic.clock, KEEP_ALIVE_MS, () => {
      if (this.writer.heldBytes === 0) {
        this.writer.write(outgoingOf(Buffer.from(': keep-alive\n\n')));
      }
    });

    return `retry: ${RECONNECT_MS}\n`;
  }

  private *piecesOf(start: string, { opened, batches, passed, stale }: RawReadResponse): Generator<string> {
    const { id } = this;

    yield start;

    if (opened.length > 0) {
      id.noteOpened(opened);
      yield `id: ${id.toString()}\n\n`;
    }

    for (const batch of batches) {
      const moveTo = id.mover(batch.partition, batch.term);

      // The id comes last, since some clients keep it at once, even if the rest of its event never arrives.
      for (const { offset, pieces } of messagePiecesOf(batch)) {
        yield 'data: ';
        yield* pieces;
        yield `\nid: ${moveTo(offset + 1)}\n\n`;
      }
    }

    for (const { partition, nextOffset, previousTerm } of passed) {
      yield `id: ${id.mover(partition, previousTerm)(nextOffset)}\n\n`;
    }

    if (stale !== this.isStale) {
      this.isStale = stale;
      yield stale ? ': stale\n\n' : ': fresh\n\n';
    }
  }
}

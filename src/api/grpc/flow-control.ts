// How much a client may send ahead to the gRPC port, which the node must hold if it is not ready to read it.
//
// HTTP/2's first window is 64 KiB for each stream: half the speed on loopback, and about 3 MB/s at 20 ms. So the
// connections that are uploading share a pool of wider windows. Node sets one size for all streams of a connection.

import type { Http2Server, Http2Session, Http2Stream } from 'node:http2';
import type { Server } from '@grpc/grpc-js';
import { KIB, MIB, SECOND_MS } from '../../base/units.js';

const POOL_BYTES = 32 * MIB;
const NARROWEST_BYTES = 64 * KIB;
export const WIDEST_BYTES = 8 * MIB;

/** Node reopens this as data arrives, read or not, so it bounds only what is on its way. */
export const CONNECTION_WINDOW_BYTES = 32 * MIB;

/** A connection is uploading once it has been read this much between two reviews, and for some reviews after. */
const UPLOAD_BYTES = 32 * KIB;
const REVIEW_INTERVAL_MS = SECOND_MS;
const QUIET_REVIEWS = 10;

interface Connection {
  readonly session: Http2Session;
  windowBytes: number;

  /** Whether the client has yet to answer a change of its window. */
  isAnswerDue: boolean;

  /** Its open streams that carry records. */
  streamCount: number;

  /** The review after which it was last read, how much, and when that last counted as uploading. */
  review: number;
  readBytes: number;
  uploadReview: number;
}

/** grpc-js has no public way to its HTTP/2 servers, and so is pinned to one version. */
export function http2ServersOf(server: Server): Http2Server[] {
  return [...(server as unknown as { http2Servers: ReadonlyMap<Http2Server, unknown> }).http2Servers.keys()];
}

export class UploadWindows {
  private readonly connections = new WeakMap<Http2Session, Connection>();
  private readonly uploading = new Set<Connection>();

  /** The streams that share the pool. A connection counts for one even between its calls. */
  private shareCount = 0;

  /** No window is wider. */
  private shareBytes = WIDEST_BYTES;
  private review = 0;
  private readonly timer = setInterval(() => this.reviewAll(), REVIEW_INTERVAL_MS).unref();

  /** `paths` are those of the methods that carry records. */
  constructor(private readonly paths: ReadonlySet<string>) {}

  watch(server: Http2Server): void {
    server.on('session', (session) => {
      session.setLocalWindowSize(CONNECTION_WINDOW_BYTES);
      this.connections.set(session, {
        session,
        windowBytes: NARROWEST_BYTES,
        isAnswerDue: false,
        streamCount: 0,
        review: 0,
        readBytes: 0,
        uploadReview: 0,
      });
    });

    server.on('stream', (stream, headers) => {
      const connection = stream.session && this.connections.get(stream.session);

      if (connection !== undefined && this.paths.has(headers[':path'] ?? '')) {
        this.follow(connection, stream);
      }
    });
  }

  close(): void {
    clearInterval(this.timer);
  }

  private follow(connection: Connection, stream: Http2Stream): void {
    this.countStreams(connection, 1);
    stream.once('close', () => this.countStreams(connection, -1));
    stream.on('data', (chunk: Buffer) => this.noteRead(connection, chunk.length));
  }

  private countStreams(connection: Connection, change: number): void {
    const before = sharesOf(connection);

    connection.streamCount += change;

    if (this.uploading.has(connection)) {
      this.addShares(sharesOf(connection) - before);
    }
  }

  private noteRead(connection: Connection, bytes: number): void {
    connection.readBytes = bytes + (connection.review === this.review ? connection.readBytes : 0);
    connection.review = this.review;

    if (connection.readBytes > UPLOAD_BYTES) {
      connection.uploadReview = this.review;

      if (!this.uploading.has(connection)) {
        this.addShares(sharesOf(connection));
        this.uploading.add(connection);
        setWindow(connection, this.shareBytes);
      }
    }
  }

  /** Windows narrow at once, and widen only at a review, so that calls which come and go cause few changes. */
  private addShares(count: number): void {
    this.shareCount += count;

    if (this.shareBytes > NARROWEST_BYTES && this.shareBytes * this.shareCount > POOL_BYTES) {
      this.shareOut();
    }
  }

  private reviewAll(): void {
    this.review += 1;

    for (const connection of this.uploading) {
      if (connection.session.destroyed || this.review - connection.uploadReview > QUIET_REVIEWS) {
        this.uploading.delete(connection);
        this.shareCount -= sharesOf(connection);
        setWindow(connection, NARROWEST_BYTES);
      }
    }

    this.shareOut();
  }

  private shareOut(): void {
    const evenBytes = 2 ** Math.floor(Math.log2(POOL_BYTES / this.shareCount));

    this.shareBytes = Math.min(Math.max(evenBytes, NARROWEST_BYTES), WIDEST_BYTES);
    this.uploading.forEach((connection) => setWindow(connection, this.shareBytes));
  }
}

function sharesOf({ streamCount }: Connection): number {
  return Math.max(streamCount, 1);
}

/** Node ends a connection with over ten unanswered changes. Seven halvings follow a widening at most, so that one waits. */
function setWindow(connection: Connection, bytes: number): void {
  const { session, windowBytes, isAnswerDue } = connection;

  if (!session.destroyed && (bytes < windowBytes || (bytes > windowBytes && !isAnswerDue))) {
    connection.windowBytes = bytes;
    connection.isAnswerDue = true;
    session.settings(
      { initialWindowSize: bytes },
      () => (connection.isAnswerDue = session.pendingSettingsAck),
    );
  }
}

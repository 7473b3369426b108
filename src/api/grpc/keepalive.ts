// Keeps slow connections to the gRPC port, and drops dead ones. A ping waits behind all the data that is queued on its
// connection, in either direction, so both ends go by whether any bytes move.

import type { Http2Server, Http2Session, ServerHttp2Session } from 'node:http2';
import { Deferred } from '../../base/deferred.js';
import { KIB, SECOND_MS } from '../../base/units.js';
import { every } from '../../base/wait.js';
import type { Clock, Timer } from '../../env/clock.js';

const TICK_MS = 250;
const PING_AFTER_TICKS = (30 * SECOND_MS) / TICK_MS;

/** Frees the streams of a client that vanished without closing its socket. */
const DROP_AFTER_TICKS = (90 * SECOND_MS) / TICK_MS;

/** More than the answers to our own frames, which must not be answered in turn. */
const LEAST_DATA_BYTES = 64;

/** A connection is uploading for so many ticks after one that brought more than settlements and pings would. */
const UPLOAD_TICKS = (2 * SECOND_MS) / TICK_MS;
const LEAST_UPLOAD_BYTES = KIB;

interface Watched {
  traffic: Traffic;
  silentTicks: number;
  uploadTicksLeft: number;

  /** How many ticks have brought data since anything was written. */
  unansweredTicks: number;

  /** The ping that is behind the upload. What was sent with its answer is read by the next tick. */
  backlog?: { readonly arrived: Deferred; isAnswered: boolean } | undefined;
}

interface Traffic {
  readonly bytesRead: number;
  readonly bytesWritten: number;

  /** Written, and not yet taken by the kernel. */
  readonly queuedBytes: number;
}

interface SocketHandle {
  readonly bytesRead: number;
  readonly bytesWritten: number;
  readonly writeQueueSize: number;

  /** Beneath TLS, the TCP handle. */
  readonly _parent?: SocketHandle;
}

/** Only the TCP handle shows a part of a TLS record, or how a blocked write gets on. */
function trafficOf({ socket }: Http2Session): Traffic {
  const handle = socket && (Reflect.get(socket, '_handle') as SocketHandle | null);
  const { bytesRead = 0, bytesWritten = 0, writeQueueSize = 0 } = handle?._parent ?? handle ?? {};

  return { bytesRead, bytesWritten, queuedBytes: writeQueueSize };
}

/** A client cannot see its own bytes arrive. These frames tell it so, mean nothing else, and need no answer. */
function showLife(session: ServerHttp2Session, unansweredTicks: number): void {
  if (unansweredTicks === 1) {
    session.setLocalWindowSize((session.state.effectiveLocalWindowSize ?? 0) + 1);
  } else {
    // Node sends a window update only when it next decodes something, which under TLS takes a whole record. It sends
    // this at once: that a host which cannot exist has no alternative services.
    session.altsvc('clear', 'https://towpath.invalid');
  }
}

export class GrpcKeepalive {
  private readonly sessions = new Map<Http2Session, Watched>();
  private timer: Timer | undefined;

  constructor(private readonly clock: Clock) {}

  watch(server: Http2Server): void {
    server.on('session', (session) => {
      this.timer ??= every(this.clock, TICK_MS, () => this.tick());
      this.sessions.set(session, {
        traffic: trafficOf(session),
        silentTicks: 0,
        uploadTicksLeft: 0,
        unansweredTicks: 0,
      });
      session.once('close', () => this.forget(session));
    });
  }

  /** Resolves once all that the client has sent so far has arrived, or its upload has stopped. Nothing if it has none. */
  backlogOf(session: Http2Session | undefined): Promise<void> | undefined {
    const state = session?.destroyed === false ? this.sessions.get(session) : undefined;

    if (session === undefined || state === undefined || state.uploadTicksLeft === 0) {
      return undefined;
    }

    if (state.backlog === undefined) {
      const backlog = (state.backlog = { arrived: new Deferred(), isAnswered: false as boolean });

      session.ping(() => (backlog.isAnswered = true));
    }

    return state.backlog.arrived.promise;
  }

  private forget(session: Http2Session): void {
    this.sessions.get(session)?.backlog?.arrived.resolve();
    this.sessions.delete(session);

    if (this.sessions.size === 0) {
      this.timer?.cancel();
      this.timer = undefined;
    }
  }

  private tick(): void {
    for (const [session, state] of this.sessions) {
      if (session.destroyed) {
        continue;
      }

      const before = state.traffic;
      const now = (state.traffic = trafficOf(session));
      const isMoving = now.bytesRead > before.bytesRead || now.queuedBytes < before.queuedBytes;
      const hasBroughtData = now.bytesRead - before.bytesRead >= LEAST_DATA_BYTES;

      state.unansweredTicks =
        now.bytesWritten === before.bytesWritten ? state.unansweredTicks + Number(hasBroughtData) : 0;
      state.silentTicks = isMoving ? 0 : state.silentTicks + 1;
      state.uploadTicksLeft =
        now.bytesRead - before.bytesRead >= LEAST_UPLOAD_BYTES
          ? UPLOAD_TICKS
          : Math.max(state.uploadTicksLeft - 1, 0);

      if (state.backlog?.isAnswered || state.uploadTicksLeft === 0) {
        state.backlog?.arrived.resolve();
        state.backlog = undefined;
      }

      if (state.silentTicks >= DROP_AFTER_TICKS) {
        session.destroy();
      } else if (state.silentTicks === PING_AFTER_TICKS) {
        session.ping(() => {});
      } else if (hasBroughtData && state.unansweredTicks > 0) {
        showLife(session as ServerHttp2Session, state.unansweredTicks);
      }
    }
  }
}

// Tells a slow link from a silent node, by the bytes on one connection's socket.
//
// A ping waits behind all that is queued in either direction, so a late answer proves nothing. Any byte from the node
// does, and a node that is taking in a long request sends a few now and then for that purpose.
//
//   nothing is heard for 5 s while a call or ping waits  the node is frozen or cut off: the socket is closed
//   bytes are heard while a probe is still unanswered    the link is congested: timeouts leave that time out
//
// A probe is a call of its own, so none is made while the other calls are answered within a tick.

import type { Socket } from 'node:net';
import { KIB, SECOND_MS } from '../../base/units.js';
import type { Clock } from '../../env/clock.js';

const TICK_MS = 250;

/** Counted in ticks, so that a stall of this process is not held against the node. */
const MAX_SILENT_TICKS = (5 * SECOND_MS) / TICK_MS;

/** A ping leaves after a second of an open call, so after this much silence one is unanswered. */
const PING_OUT_TICKS = (1.5 * SECOND_MS) / TICK_MS;

/** A tick that moves less cannot have built up a queue, and needs no probe. Pings and probes stay below it. */
const BULK_BYTES = KIB;

/** The next probe follows at once, and so a node that sends for minutes keeps hearing from the client. */
const PROBE_TIMEOUT_MS = 10 * SECOND_MS;

export interface LinkWatchHooks {
  /** Makes one round trip, and resolves with false if the time ran out first. */
  probe(timeoutMs: number): Promise<boolean>;
  onCongestion(durationMs: number): void;
}

/** Node's HTTP/2 reads nothing while one of its writes is blocked, which on a slow link may be for minutes. */
function keepReading(socket: Socket): void {
  (Reflect.get(socket, '_handle') as { readStart(): number } | null)?.readStart();
}

/** One timer for all connections, so that a process with many wakes no more often than a process with one. */
export class Ticker {
  private readonly due: (() => void)[] = [];

  constructor(private readonly clock: Clock) {}

  onNextTick(callback: () => void): void {
    if (this.due.push(callback) === 1) {
      this.clock.after(TICK_MS, () => this.due.splice(0).forEach((due) => due())).unref?.();
    }
  }
}

export class LinkWatch {
  hasGivenUp = false;

  private socket: Socket | undefined;
  private openCalls = 0;

  /** A call counts as one request, which its end answers. In a pipeline each request counts. */
  private requestCount = 0;
  private requestCountAtLastTick = 0;
  private answerCount = 0;
  private isTicking = false;
  private silentTicks = 0;
  private bytesRead = 0;
  private bytesWritten = 0;
  private isProbeDue = false;

  /** Set while a probe is unanswered: since when the wait for it has not been reported. */
  private waitingSinceMs: number | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly ticker: Ticker,
    private readonly hooks: LinkWatchHooks,
  ) {}

  attach(socket: Socket): void {
    this.socket = socket;
  }

  /** Returns what to call when the call has ended. */
  beginCall(): () => void {
    const endStream = this.beginStream();

    this.noteRequest();

    return () => {
      this.noteAnswers(1);
      endStream();
    };
  }

  /** Like `beginCall`, for a stream that notes its own requests and answers. */
  beginStream(): () => void {
    this.openCalls += 1;

    if (!this.isTicking) {
      this.tickLater();
    }

    return () => void (this.openCalls -= 1);
  }

  noteRequest(): void {
    this.requestCount += 1;
  }

  noteAnswers(count: number): void {
    this.answerCount += count;
  }

  private tickLater(): void {
    this.isTicking = true;
    this.ticker.onNextTick(() => this.tick());
  }

  private tick(): void {
    this.isTicking = false;

    // A ping outlives the call that caused it. Otherwise the next write would go to a frozen node, with an unknown outcome.
    const isPingOut = this.silentTicks >= PING_OUT_TICKS && this.socket?.destroyed === false;

    if (this.openCalls > 0 || isPingOut) {
      this.tickLater();

      if (this.socket?.destroyed === false) {
        this.inspect(this.socket);
      }
    }
  }

  private inspect(socket: Socket): void {
    const { bytesRead, bytesWritten } = socket;
    const nowMs = this.clock.monotonicMs();
    const isHeard = bytesRead > this.bytesRead;
    const movedBytes = bytesRead - this.bytesRead + bytesWritten - this.bytesWritten;
    const isAnswerLate = this.answerCount < this.requestCountAtLastTick;

    // What is sent while a probe is out queues behind it, and so needs the next one.
    this.isProbeDue ||= movedBytes >= BULK_BYTES;
    this.requestCountAtLastTick = this.requestCount;
    this.bytesRead = bytesRead;
    this.bytesWritten = bytesWritten;
    this.silentTicks = isHeard ? 0 : this.silentTicks + 1;

    if (this.silentTicks >= MAX_SILENT_TICKS) {
      this.hasGivenUp = true;
      socket.destroy();
    } else if (this.waitingSinceMs === undefined) {
      if (this.isProbeDue && isAnswerLate) {
        this.isProbeDue = false;
        this.waitingSinceMs = nowMs;
        void this.probe();
      }
    } else if (isHeard) {
      this.hooks.onCongestion(nowMs - this.waitingSinceMs);
      this.waitingSinceMs = nowMs;
    }

    if (!isHeard) {
      keepReading(socket);
    }
  }

  private async probe(): Promise<void> {
    let isAnswered = false;

    do {
      isAnswered = await this.hooks.probe(PROBE_TIMEOUT_MS);
    } while (!isAnswered && this.openCalls > 0);

    this.waitingSinceMs = undefined;
  }
}

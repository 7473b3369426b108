// The connection between two nodes: two sockets that open and close as one. Heartbeats and votes have the control
// socket to themselves, so that they never queue behind records. All else takes turns on the bulk socket.

import type { NodeId } from '../base/ids.js';
import { KIB, MIB } from '../base/units.js';
import { Condition } from '../base/wait.js';
import type { Clock } from '../env/clock.js';
import { FairQueue, type FlowKey } from './fair-queue.js';
import { type FramedSocket, FrameType } from './frames.js';
import { PieceJoiner } from './pieces.js';
import { SendWindow } from './send-window.js';

export const LINK_TICK_MS = 250;

/** A frozen or cut-off peer closes no socket, so silence counts as a close. */
const MAX_SILENT_TICKS = 10;

/** A peer that does not keep up is sent no more once this much waits for it. */
const MAX_BACKLOG_BYTES = 32 * MIB;

/** As much again is kept for flows that have no more than this waiting, so that heavy ones cannot shut them out. */
const LIGHT_FLOW_BYTES = 256 * KIB;

export type Lane = 'control' | 'bulk';

export interface LinkListener {
  frame(link: Link, type: number, body: Buffer): void;
  closed(link: Link, reason: string): void;
}

export class Link {
  /** What the peer's last ping said. */
  peerIsLowOnDisk = false;

  private readonly backlogShrank = new Condition();
  private readonly window: SendWindow | undefined;
  private readonly waiting: FairQueue;
  private readonly pieces = new PieceJoiner();
  private isFlushDue = false;
  private isPaused = false;
  private isClosed = false;

  constructor(
    private readonly clock: Clock,
    readonly peer: NodeId,

    /** Whether the peer supports feature level 2, and so answers marks and joins pieces. */
    readonly takesPieces: boolean,
    private readonly sockets: Readonly<Record<Lane, FramedSocket>>,
    private readonly listener: LinkListener,
  ) {
    this.window = takesPieces ? new SendWindow(clock) : undefined;
    this.waiting = new FairQueue(this.window);

    for (const socket of Object.values(sockets)) {
      socket.trust({
        frame: (type, body) => this.receive(socket, type, body),
        drained: () => this.backlogShrank.notify(),
        closed: (reason) => this.close(reason),
      });
    }
  }

  private get backlogBytes(): number {
    return this.waiting.backlogBytes + this.sockets.bulk.socket.backlogBytes;
  }

  /** Whether a bulk frame would wait behind much else. */
  get isBulkBusy(): boolean {
    return this.backlogBytes > LIGHT_FLOW_BYTES || (this.window?.roomBytes ?? 0) <= 0;
  }

  hasRoomFor(flow: FlowKey, bytes: number): boolean {
    const { backlogBytes } = this;

    return (
      backlogBytes <= MAX_BACKLOG_BYTES ||
      (this.takesPieces &&
        backlogBytes <= 2 * MAX_BACKLOG_BYTES &&
        this.waiting.backlogOf(flow) + bytes <= LIGHT_FLOW_BYTES)
    );
  }

  sendControl(type: FrameType, body: readonly Uint8Array[]): void {
    this.sockets.control.send(type, body);
  }

  /** All the bulk frames of one turn of the event loop share a write. See `FairQueue` for `onSent`. */
  sendBulk(flow: FlowKey, type: FrameType, body: readonly Uint8Array[], onSent?: () => void): void {
    this.queueBulk(flow, type, body, onSent);

    if (!this.isFlushDue) {
      this.isFlushDue = true;
      this.clock.defer(() => {
        this.isFlushDue = false;
        this.flush();
      });
    }
  }

  /** For a sender that calls `flush` itself at the end of its turn. */
  queueBulk(flow: FlowKey, type: FrameType, body: readonly Uint8Array[], onSent?: () => void): void {
    if (this.isClosed) {
      onSent?.();
    } else {
      this.waiting.add(flow, type, body, onSent);
    }
  }

  flush(): void {
    const chunks = this.waiting.take();

    if (chunks.length > 0) {
      this.sockets.bulk.write(chunks);
      this.backlogShrank.notify();
    }
  }

  /** Resolves when less bulk data than this is waiting, or the link has closed. */
  whenBacklogBelow(bytes: number): Promise<void> {
    return this.backlogShrank.until(() => this.isClosed || this.backlogBytes < bytes);
  }

  /** Stops taking bulk data, which slows the sender. */
  setPaused(paused: boolean): void {
    this.isPaused = paused;
    this.sockets.bulk.socket.setPaused(paused);
  }

  tick(isLowOnDisk: boolean): void {
    const { control, bulk } = this.sockets;

    control.silentTicks += 1;
    bulk.silentTicks = this.isPaused ? 0 : bulk.silentTicks + 1;

    if (Math.max(control.silentTicks, bulk.silentTicks) >= MAX_SILENT_TICKS) {
      this.close(`silent for ${MAX_SILENT_TICKS * LINK_TICK_MS} ms`);

      return;
    }

    this.ping(isLowOnDisk);
  }

  /** A ping's one byte is 1 if the sender is low on disk space. */
  ping(isLowOnDisk: boolean): void {
    for (const framed of Object.values(this.sockets)) {
      if (framed.socket.backlogBytes === 0) {
        framed.send(FrameType.ping, [Uint8Array.of(Number(isLowOnDisk))]);
      }
    }
  }

  close(reason: string): void {
    if (!this.isClosed) {
      this.isClosed = true;
      this.sockets.control.close(reason);
      this.sockets.bulk.close(reason);
      this.waiting.clear();
      this.backlogShrank.notify();
      this.listener.closed(this, reason);
    }
  }

  private receive(socket: FramedSocket, type: number, body: Buffer): void {
    if (type === FrameType.ping) {
      if (socket === this.sockets.control) {
        this.peerIsLowOnDisk = body[0] === 1;
      }
    } else if (type === FrameType.mark) {
      this.sendControl(FrameType.receipt, []);
    } else if (type === FrameType.receipt) {
      this.window?.noteReceipt();
      this.flush();
    } else {
      const frame = type === FrameType.piece ? this.pieces.add(body) : { type, body };

      // The dialler has its link at the first hello, so the second one arrives here.
      if (frame !== undefined && frame.type !== FrameType.hello) {
        this.listener.frame(this, frame.type, frame.body);
      }
    }
  }
}

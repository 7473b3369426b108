// The connection between two nodes: two sockets that open and close as one. Heartbeats and votes have the control
// socket to themselves, so that they never queue behind records.

import type { NodeId } from '../base/ids.js';
import { Condition } from '../base/wait.js';
import { type FramedSocket, FrameType } from './frames.js';

export const LINK_TICK_MS = 250;

/** A frozen or cut-off peer closes no socket, so silence counts as a close. */
const MAX_SILENT_TICKS = 10;

export type Lane = 'control' | 'bulk';

export interface LinkListener {
  frame(link: Link, type: number, body: Buffer): void;
  closed(link: Link, reason: string): void;
}

export class Link {
  /** What the peer's last ping said. */
  peerIsLowOnDisk = false;

  private readonly backlogShrank = new Condition();
  private isPaused = false;
  private isClosed = false;

  constructor(
    readonly peer: NodeId,
    private readonly sockets: Readonly<Record<Lane, FramedSocket>>,
    private readonly listener: LinkListener,
  ) {
    for (const socket of Object.values(sockets)) {
      socket.trust({
        frame: (type, body) => this.receive(socket, type, body),
        drained: () => this.backlogShrank.notify(),
        closed: (reason) => this.close(reason),
      });
    }
  }

  get backlogBytes(): number {
    return this.sockets.bulk.socket.backlogBytes;
  }

  send(lane: Lane, type: FrameType, body: readonly Uint8Array[]): void {
    this.sockets[lane].send(type, body);
  }

  /** Resolves when the bulk socket has less than this waiting, or has closed. */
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
      this.backlogShrank.notify();
      this.listener.closed(this, reason);
    }
  }

  private receive(socket: FramedSocket, type: number, body: Buffer): void {
    // The dialler has its link at the first hello, so the second one arrives here.
    if (type !== FrameType.ping && type !== FrameType.hello) {
      this.listener.frame(this, type, body);
    } else if (type === FrameType.ping && socket === this.sockets.control) {
      this.peerIsLowOnDisk = body[0] === 1;
    }
  }
}

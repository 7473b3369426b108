// A socket whose handshake has not ended. It takes only the frame that is due next, and only for a while.

import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import type { Clock, Timer } from '../env/clock.js';
import type { Socket } from '../env/peer-network.js';
import { type Hello, HelloSchema } from '../gen/towpath/internal/v1/handshake_pb.js';
import { FramedSocket, FrameType, ProtocolError } from './frames.js';

const HANDSHAKE_TIMEOUT_MS = 2000;

/** What to do with each type of frame that may come next. */
type Steps = Partial<Record<FrameType, (body: Buffer) => void>>;

export type Refusal = Pick<Hello, 'refusal'> & Partial<Pick<Hello, 'ban' | 'lacks'>>;

export interface PendingListener {
  /** The other side has said why it will not go on. */
  refused?(answer: Refusal): void;
  closed(reason: string): void;
}

export class PendingSocket {
  readonly framed: FramedSocket;

  /** The dialler's, while this socket waits for its twin. */
  hello: Hello | undefined;

  /** Whether the other side has proved a cluster secret. */
  isProven = false;

  private steps: Steps = {};
  private isRefused = false;
  private readonly timer: Timer;

  constructor(
    clock: Clock,
    readonly socket: Socket,
    private readonly listener: PendingListener,
  ) {
    this.framed = new FramedSocket(socket, {
      frame: (type, body) => this.receive(type, body),
      closed: (reason) => {
        this.stopTimer();
        listener.closed(reason);
      },
    });
    this.timer = clock.after(HANDSHAKE_TIMEOUT_MS, () => this.framed.close('no answer'));
  }

  get isTls(): boolean {
    return this.socket.isTls ?? false;
  }

  /** Holds for one frame. Any other closes the socket. */
  expect(steps: Steps): void {
    this.steps = steps;
  }

  send(type: FrameType, body: Uint8Array): void {
    this.framed.send(type, [body]);
  }

  /** Says nothing but the reason, as the other side may be a stranger. That side closes, or else the timer does. */
  refuse(refusal: Refusal): void {
    this.isRefused = true;
    this.send(FrameType.hello, toBinary(HelloSchema, create(HelloSchema, refusal)));
  }

  stopTimer(): void {
    this.timer.cancel();
  }

  private receive(type: number, body: Buffer): void {
    // Closing now could lose the refusal on its way out.
    if (this.isRefused) {
      return;
    }

    const step = this.steps[type as FrameType];
    const hello = type === FrameType.hello ? fromBinary(HelloSchema, body) : undefined;

    this.steps = {};

    if (hello?.refusal) {
      this.listener.refused?.(hello);
      throw new ProtocolError(hello.refusal);
    }

    if (step === undefined) {
      throw new ProtocolError(`a frame of type ${type} is out of turn in the handshake`);
    }

    step(body);
  }
}

// Asks the other nodes for the time. An answer was made between the asking and its arrival, which bounds it however
// slow the network or either process is.
//
//   question = f64 the asker's monotonic time
//   answer   = the question, and f64 each: the fields of `Sample`, in order

import { FeatureLevel } from '../../base/feature-level.js';
import type { NodeId } from '../../base/ids.js';
import { SECOND_MS } from '../../base/units.js';
import type { Clock } from '../../env/clock.js';
import { FrameType, ProtocolError } from '../../peer/frames.js';
import type { Link } from '../../peer/link.js';
import type { Mesh } from '../../peer/mesh.js';
import type { Bounds } from './bounds.js';

const QUESTION_BYTES = 8;
const ANSWER_BYTES = 5 * 8;

/** A clock may have been set since. */
const MAX_READING_AGE_MS = 5 * SECOND_MS;

/** What a node says of the time, in milliseconds since 1970. */
export interface Sample {
  readonly machineMs: number;

  /** Its bounds on the cluster's time. Infinite while it has none. */
  readonly lowMs: number;
  readonly highMs: number;

  /** Infinite while it has none that a majority stands behind. */
  readonly steadyMs: number;
}

/** The same, as offsets here. */
export interface Reading {
  readonly askedAtMs: number;
  readonly machine: Bounds;
  readonly agreed: Bounds;
  readonly steadyMs: number | undefined;
}

function pack(numbers: readonly number[]): Buffer {
  const body = Buffer.allocUnsafe(8 * numbers.length);

  numbers.forEach((value, position) => body.writeDoubleLE(value, 8 * position));

  return body;
}

export class ClockPoll {
  private readonly latest = new Map<NodeId, Reading>();

  constructor(
    private readonly clock: Clock,
    private readonly mesh: Mesh,
    private readonly owner: { sample(): Sample; heard(): void },
  ) {
    mesh.listen({
      connected: (link) => this.ask(link),
      frame: (link, type, body) => (type === FrameType.time ? this.receive(link, body) : undefined),
      disconnected: ({ peer }) => this.latest.delete(peer),
    });
  }

  /** This node's and the others', whether they are up or not. */
  get clockCount(): number {
    return 1 + this.mesh.peers.length;
  }

  /** Whether so many nodes run a release that does not tell the time that there can be no majority. */
  get lacksVoters(): boolean {
    return (
      this.mesh.linked.filter((peer) => this.mesh.levelOf(peer) === FeatureLevel.one).length >=
      this.clockCount / 2
    );
  }

  get readings(): Map<NodeId, Reading> {
    const sinceMs = this.clock.monotonicMs() - MAX_READING_AGE_MS;

    return new Map([...this.latest].filter(([, { askedAtMs }]) => askedAtMs >= sinceMs));
  }

  askAll(): void {
    this.mesh.linked.forEach((peer) => this.ask(this.mesh.linkTo(peer)));
  }

  private ask(link: Link | undefined): void {
    if (link !== undefined && this.mesh.levelOf(link.peer) !== FeatureLevel.one) {
      link.sendControl(FrameType.time, [pack([this.clock.monotonicMs()])]);
    }
  }

  private receive(link: Link, body: Buffer): void {
    if (body.length === QUESTION_BYTES) {
      const { machineMs, lowMs, highMs, steadyMs } = this.owner.sample();

      link.sendControl(FrameType.time, [body, pack([machineMs, lowMs, highMs, steadyMs])]);
    } else {
      this.latest.set(link.peer, this.readingOf(body));
      this.owner.heard();
    }
  }

  private readingOf(answer: Buffer): Reading {
    const nowMs = this.clock.monotonicMs();
    const field = (position: number): number =>
      answer.length < ANSWER_BYTES ? NaN : answer.readDoubleLE(8 * position);
    const [askedAtMs, machineMs, lowMs, highMs, steadyMs] = [
      field(0),
      field(1),
      field(2),
      field(3),
      field(4),
    ];

    if (!(askedAtMs <= nowMs && lowMs <= highMs && Number.isFinite(askedAtMs + machineMs))) {
      throw new ProtocolError('an answer about the time is malformed');
    }

    return {
      askedAtMs,
      machine: { lowMs: machineMs - nowMs, highMs: machineMs - askedAtMs },
      agreed: { lowMs: lowMs - nowMs, highMs: highMs - askedAtMs },
      steadyMs: Number.isFinite(steadyMs) ? steadyMs - nowMs : undefined,
    };
  }
}

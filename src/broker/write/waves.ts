// Starts clients' small writes in waves. A turn costs each replica a socket write, a flush and several wake-ups however
// little it carries, so a stream of single writes would keep the cluster busy with nearly empty turns.
//
// A write to an idle node starts at once. Those that arrive while a wave is under way start together when it has ended.

import { KIB } from '../../base/units.js';
import type { Clock, Timer } from '../../env/clock.js';

/** A wave holds the next for twice as long as the last one took, and never longer than this. It may be stuck on one partition. */
const MAX_HOLD_MS = 10;

/** This much is worth a turn of its own. */
const FULL_BYTES = 64 * KIB;

export interface Wave {
  unfinished: number;
  readonly startMs: number;
}

export interface WaveMember {
  wave: Wave | undefined;
  start(): void;
}

export class Waves {
  private latest: Wave = { unfinished: 0, startMs: 0 };

  /** Whether the latest wave began in this turn, so that more can join it for free. */
  private isOpen = false;
  private held: WaveMember[] = [];
  private heldBytes = 0;
  private holdMs = 0;
  private timer: Timer | undefined;

  constructor(private readonly clock: Clock) {}

  /** Writes start in the order in which they are added. */
  add(member: WaveMember, bytes: number, nowMs: number): void {
    const leftMs = this.latest.startMs + this.holdMs - nowMs;

    this.held.push(member);
    this.heldBytes += bytes;

    if (this.isOpen || this.latest.unfinished === 0 || leftMs <= 0 || this.heldBytes >= FULL_BYTES) {
      this.startHeld();
    } else {
      this.timer ??= this.clock.after(Math.ceil(leftMs), this.startHeld);
    }
  }

  noteEnd({ wave }: WaveMember): void {
    if (wave === undefined || --wave.unfinished > 0) {
      return;
    }

    this.holdMs = Math.min(2 * (this.clock.monotonicMs() - wave.startMs), MAX_HOLD_MS);

    if (wave === this.latest && this.held.length > 0) {
      this.clock.defer(this.startHeld);
    }
  }

  private readonly startHeld = (): void => {
    const { held } = this;

    if (held.length === 0) {
      return;
    }

    this.held = [];
    this.heldBytes = 0;
    this.timer?.cancel();
    this.timer = undefined;

    if (!this.isOpen) {
      this.isOpen = true;
      this.latest = { unfinished: 0, startMs: this.clock.monotonicMs() };
      this.clock.defer(this.close);
    }

    this.latest.unfinished += held.length;

    for (const member of held) {
      member.wave = this.latest;
      member.start();
    }
  };

  private readonly close = (): void => {
    this.isOpen = false;
  };
}

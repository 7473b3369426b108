// The time by which a node decides anything. It runs on the monotonic clock, and only a majority of the nodes' wall
// clocks can move it, so a minority's decides nothing:
//
//   1. Three nodes agree. Node 1's clock jumps a week ahead. The middle reading is still right, and nothing moves.
//   2. Node 3 goes down. The time now lies anywhere between node 1's and node 2's. Both already do, and nothing moves.
//   3. Node 1 restarts, and knows nothing. Node 2 knows the time more closely than the clocks do, and node 1 takes it.
//
// The time is kept as bounds, so that doubt always keeps a record longer: it is stamped by the high bound, and expires
// by the low one.

import { assert, present } from '../../base/assert.js';
import { messageOf } from '../../base/error.js';
import type { NodeId } from '../../base/ids.js';
import { DAY_MS, MINUTE_MS, SECOND_MS } from '../../base/units.js';
import { Condition, every, sleep } from '../../base/wait.js';
import type { Clock, ClusterTime, Timer } from '../../env/clock.js';
import type { Env } from '../../env/env.js';
import type { Mesh } from '../../peer/mesh.js';
import { readLastTime, writeLastTime } from '../../storage/last-time.js';
import { type Bounds, boundsOfMajority, clamp, confine, UNBOUNDED, widthOf } from './bounds.js';
import { ClockPoll, type Sample } from './clock-poll.js';
import { MAX_SKEW_MS, SteadyTime } from './steady-time.js';

const POLL_INTERVAL_MS = SECOND_MS;
const STORE_INTERVAL_MS = MINUTE_MS;

/** The machine's clock is read as it is while it is this close, so the noise of the polls shows nowhere. */
export const PRECISION_MS = 100;

/** A node that has heard no majority this long after its start goes on with the clocks that it has. */
const ALONE_AFTER_MS = 2 * SECOND_MS;

/** A node whose newest record is older may have a clock that has jumped. */
const LONGEST_QUIET_MS = DAY_MS;

export interface ClockOptions {
  readonly nodeId: NodeId;

  /** The machine's clock is believed at once, whatever it does. */
  readonly isTrusted: boolean;
}

export class ClusterClock implements ClusterTime {
  private readonly machine: Clock;
  private readonly poll: ClockPoll;
  private readonly steady: SteadyTime;
  private readonly reviewed = new Condition();
  private agreed: Bounds = UNBOUNDED;

  /** The last agreed time that two machines' own clocks have shown. A newcomer may only have taken a lone node's word. */
  private witnessedMs = -Infinity;
  private runningSinceMs = Infinity;

  /** What the machine's clock showed at the start. It may have been set back since, and counts until the time is known. */
  private startOffsetMs: number;

  private constructor(
    private readonly env: Pick<Env, 'clock' | 'disk' | 'logger'>,
    mesh: Mesh,
    private readonly options: ClockOptions,
    lastTimeMs: number | undefined,
  ) {
    this.machine = env.clock;
    this.startOffsetMs = this.machineOffsetMs;
    this.poll = new ClockPoll(env.clock, mesh, { sample: () => this.sample(), heard: () => this.review() });
    this.steady = new SteadyTime(env);

    if (lastTimeMs !== undefined) {
      this.steady.resumeAt(lastTimeMs);
    }
  }

  static async open(
    env: Pick<Env, 'clock' | 'disk' | 'logger'>,
    mesh: Mesh,
    options: ClockOptions,
  ): Promise<ClusterClock> {
    return new ClusterClock(env, mesh, options, await readLastTime(env.disk));
  }

  get isSet(): boolean {
    return (
      this.isBounded || this.poll.lacksVoters || this.monotonicMs() - this.runningSinceMs >= ALONE_AFTER_MS
    );
  }

  /** How far the cluster's time has jumped, if retention does not go by that yet. */
  get heldJumpMs(): number | undefined {
    return this.options.isTrusted ? undefined : this.steady.heldJumpMs;
  }

  /** By node: how far ahead each clock is that is too far off. */
  get skews(): Map<NodeId, number> {
    const offsetMs = this.wallMs() - this.monotonicMs();
    const skews = [...this.machineReadings()].map(
      ([node, bounds]) => [node, clamp(offsetMs, bounds) - offsetMs] as const,
    );

    return new Map(skews.filter(([, skewMs]) => Math.abs(skewMs) > MAX_SKEW_MS));
  }

  monotonicMs(): number {
    return this.machine.monotonicMs();
  }

  after(delayMs: number, callback: () => void): Timer {
    return this.machine.after(delayMs, callback);
  }

  defer(callback: () => void): void {
    this.machine.defer(callback);
  }

  /** In doubt it is the later time, by which more has expired, unless the earlier follows on from the last known. */
  wallMs(): number {
    const { lowMs, highMs } = this.agreed;

    if (!this.isBounded) {
      return this.timeAt(Math.max(this.machineOffsetMs, this.steady.offsetMs ?? -Infinity));
    }

    return this.timeAt(this.steady.couldBe(lowMs) ? lowMs : highMs);
  }

  earliestMs(): number {
    const { offsetMs } = this.steady;

    return this.timeAt(
      this.isBounded ? Math.min(this.agreed.lowMs, offsetMs ?? Infinity) : (offsetMs ?? -Infinity),
    );
  }

  presumedMs(): number {
    const isWitnessed = this.isKnown && Math.abs(this.agreed.lowMs - this.witnessedMs) <= MAX_SKEW_MS;

    return isWitnessed && !this.poll.lacksVoters && this.steady.unconfirmedStartMs !== undefined
      ? this.timeAt(this.agreed.lowMs)
      : this.earliestMs();
  }

  latestMs(): number {
    const highMs = this.isBounded
      ? this.agreed.highMs
      : Math.max(
          this.startOffsetMs,
          ...[...this.machineReadings().values()].map((reading) => reading.highMs),
        );

    return this.timeAt(Math.max(highMs, this.steady.offsetMs ?? -Infinity));
  }

  machineSkewMs(): number {
    return this.machine.wallMs() - this.wallMs();
  }

  /** Runs until the signal is aborted. The newest record's time stands in for a stored one that is missing. */
  async run(newestAppendTimeMs: number, signal: AbortSignal): Promise<void> {
    const ticker = every(this, POLL_INTERVAL_MS, () => {
      this.review();
      this.poll.askAll();
    });

    if (newestAppendTimeMs > 0 && this.machine.wallMs() - newestAppendTimeMs > LONGEST_QUIET_MS) {
      this.steady.resumeAt(newestAppendTimeMs);
    }

    this.runningSinceMs = this.monotonicMs();
    this.review();

    try {
      await this.reviewed.until(() => this.steady.offsetMs !== undefined, signal);

      for (;;) {
        await this.store();
        await sleep(this, STORE_INTERVAL_MS, signal);
      }
    } finally {
      ticker.cancel();
    }
  }

  private get isBounded(): boolean {
    return widthOf(this.agreed) < Infinity;
  }

  private get isKnown(): boolean {
    return widthOf(this.agreed) <= MAX_SKEW_MS;
  }

  private get machineOffsetMs(): number {
    return this.machine.wallMs() - this.monotonicMs();
  }

  private timeAt(offsetMs: number): number {
    const machineMs = this.machine.wallMs();
    const timeMs = Math.max(Math.floor(this.monotonicMs() + offsetMs), 0);

    return this.options.isTrusted || Math.abs(machineMs - timeMs) <= PRECISION_MS ? machineMs : timeMs;
  }

  private machineReadings(): Map<NodeId, Bounds> {
    const ownMs = this.machineOffsetMs;
    const ofPeers = [...this.poll.readings].map(([node, { machine }]) => [node, machine] as const);

    return new Map([[this.options.nodeId, { lowMs: ownMs, highMs: ownMs }], ...ofPeers]);
  }

  private review(): void {
    const readings = [...this.poll.readings.values()];
    const machines = [...this.machineReadings().values()];

    for (const { agreed } of readings) {
      this.agreed = widthOf(agreed) < widthOf(this.agreed) ? confine(this.agreed, agreed) : this.agreed;
    }

    this.agreed = confine(this.agreed, boundsOfMajority(machines, this.poll.clockCount));

    assert(this.agreed.lowMs <= this.agreed.highMs, 'any two majorities share a clock');

    const { lowMs } = this.agreed;

    if (machines.filter((machine) => Math.abs(clamp(lowMs, machine) - lowMs) <= MAX_SKEW_MS).length > 1) {
      this.witnessedMs = lowMs;
    }

    // Early in an upgrade, retention has only this machine's clock to go by, as it had before.
    if ((this.isKnown || this.poll.lacksVoters) && !this.options.isTrusted) {
      this.startOffsetMs = -Infinity;
      this.steady.follow(
        this.isKnown ? this.agreed.lowMs : this.machineOffsetMs,
        readings.flatMap(({ steadyMs }) => steadyMs ?? []),
      );
      this.reviewed.notify();
    }
  }

  private sample(): Sample {
    const nowMs = this.monotonicMs();

    return {
      machineMs: this.machine.wallMs(),
      lowMs: nowMs + this.agreed.lowMs,
      highMs: nowMs + this.agreed.highMs,
      steadyMs: this.isKnown ? nowMs + (this.steady.offsetMs ?? Infinity) : Infinity,
    };
  }

  /** If it fails, the older time that stays only makes the next start more careful. */
  private async store(): Promise<void> {
    const timeMs = Math.floor(
      this.monotonicMs() + present(this.steady.offsetMs, 'a time is known before it is stored'),
    );

    await writeLastTime(this.env.disk, timeMs).catch((error: unknown) =>
      this.env.logger.debug({ reason: messageOf(error) }, 'The time was not stored'),
    );
  }
}

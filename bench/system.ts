// What the suite needs from a system in order to measure it.

import type { Target } from '../src/cli/bench/load.js';
import type { Sandbox } from './sandbox.js';
import type { Workload } from './workloads.js';

/** How a system's client takes on a workload. */
export interface Approach {
  /** Names the client's call in the report. */
  readonly call: string;
  readonly recordsPerSend: number;

  /** The numbers of sends in flight to try. The fastest is kept. */
  readonly windows: readonly number[];
}

export interface System {
  readonly name: string;
  readonly version: string;

  /** What has happened to a record by the time it is acknowledged. */
  readonly promise: string;

  /** Undefined if the system has no way to do this work. */
  approach(workload: Workload): Approach | undefined;

  /** Starts servers with an empty log, and connects. The sandbox ends all of it. */
  start(workload: Workload, sandbox: Sandbox): Promise<Target>;
}

/** A system that is not installed. */
export interface MissingSystem {
  readonly name: string;
  readonly reason: string;
}

/** For the systems that send batches of 256 KiB: 4, 8 and 16 MiB in flight. */
export const BATCH_WINDOWS = [16, 32, 64];

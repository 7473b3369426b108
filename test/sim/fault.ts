// What a fault is, and what it may act on.

import type { DamageRecord } from './damage-record.js';
import type { FakeRandom } from './fake-random.js';
import type { SimCluster } from './sim-cluster.js';
import type { Supervisor } from './supervisor.js';

export interface FaultScene {
  readonly cluster: SimCluster;
  readonly random: FakeRandom;
  readonly supervisor: Supervisor;
  readonly damage: DamageRecord;

  /** The node to strike, and for how long. */
  readonly node: number;
  readonly durationMs: number;

  /** Call once the fault has really taken hold. One that finds nothing to act on does not count. */
  readonly struck: (detail?: string) => void;

  /** Sends some requests that were answered long ago once more. Returns how many. */
  readonly repeatRequests: (node: number) => number;
}

/** Resolves when it has been lifted. */
export type Fault = (scene: FaultScene) => Promise<void> | void;

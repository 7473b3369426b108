// All that a node knows of the world. With fakes in its place, a node is deterministic.

import type { BatchWorker } from './batch-worker.js';
import type { Clock, ClusterTime } from './clock.js';
import type { Disk } from './disk.js';
import type { Logger } from './logger.js';
import type { Outbound } from './outbound.js';
import type { Passwords } from './passwords.js';
import type { PeerNetwork } from './peer-network.js';
import type { Random } from './random.js';
import type { Scratch } from './scratch.js';

export interface Env {
  readonly clock: Clock;
  readonly random: Random;
  readonly disk: Disk;
  readonly network: PeerNetwork;
  readonly outbound: Outbound;
  readonly passwords: Passwords;
  readonly batchWorker: BatchWorker;
  readonly scratch: Scratch;
  readonly logger: Logger;

  /** The same for as long as the machine keeps what was written but not synced. Absent if that cannot be known. */
  readonly bootId: string | undefined;
}

/** The world as the parts of a running node see it. */
export interface NodeEnv extends Env {
  readonly clock: ClusterTime;
}

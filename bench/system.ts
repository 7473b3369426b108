// What the suite needs from a system in order to measure it.

import { present } from '../src/base/assert.js';
import type { Load, Target } from '../src/cli/bench/load.js';
import type { RecordSource } from '../src/cli/bench/records.js';
import type { Sandbox, Server } from './sandbox.js';

/** The system that the others are baselines for. */
export const SUBJECT = 'towpath';

/** The data path alone: on gRPC, and at its cheapest. */
export const BARE = 'bare';
export const CEILING = 'ceiling';

/** Those that one bare Kafka client drives: Towpath, and Kafka with flush.messages=1 and as shipped. */
export const SUBJECT_ON_KAFKA = 'towpath-kafka';
export const KAFKA_FSYNC = 'kafka-fsync';
export const KAFKA = 'kafka';
export const ON_KAFKA = [SUBJECT_ON_KAFKA, KAFKA_FSYNC, KAFKA];

/** The other brokers, which are driven by their own Node clients. */
export const PEERS = ['nats', 'redis', 'rabbitmq'];

/** The servers to start, and how they are written to. */
export interface Setup {
  /** Also the number of server processes. */
  readonly replicas: 1 | 3;

  /** Whether a record is fsynced before it is acknowledged, in the systems that can do that. */
  readonly fsync: boolean;
  readonly recordBytes: number;

  /** `bulk` is a system's fastest way to write, and `each` its ordinary call with one promise for a message. */
  readonly style: 'bulk' | 'each';

  /** With more than one, records have keys, which choose among them. */
  readonly partitions: number;

  /** With more than one, each is a TCP connection with at most one send in flight. */
  readonly connections: number;

  /** For Towpath alone: whether an acknowledgement waits for every replica. Default: for a majority. */
  readonly syncReplication?: boolean;

  /** For the bare Kafka client alone: how many batches are in flight on one connection. Default: each has its own. */
  readonly pipelined?: number;

  /** For the bare Kafka client alone: whether each send is a transaction, with each record in the next partition. */
  readonly isTransactional?: boolean;
}

/** The two setups that the others vary. */
export const REPLICATED: Setup = {
  replicas: 3,
  fsync: true,
  recordBytes: 100,
  style: 'bulk',
  partitions: 1,
  connections: 1,
};
export const SINGLE: Setup = { ...REPLICATED, replicas: 1, fsync: false };

export interface Deployment extends Target {
  /**
   * One consumer reads the log from its start, as fast as the official client allows, and goes on with the tail.
   * Resolves once the signal is aborted. It may be called again. `accept` does not throw, and keeps no value.
   * Absent if the system has no consumers.
   */
  readonly follow?: (accept: (value: Buffer) => void, signal: AbortSignal) => Promise<void>;

  /** How many elections there have been since the start was over. Absent if they are not counted. */
  readonly countElections?: () => Promise<number>;

  /** Whether sends may overtake each other although the setup has one connection. */
  readonly isUnordered?: boolean;

  /** In a transactional setup: how long each commit has taken, in order. */
  readonly commitsMs?: readonly number[];

  /** Work that the servers need before the usual warm-up. It is given the length of the measured load. */
  readonly warmUp?: (durationMs: number) => Promise<void>;
}

export interface FailoverCluster {
  /** Names the client's call in the report. */
  readonly call: string;
  /** Takes one of the source's records, and keeps trying until it is acknowledged. */
  readonly send: Target['send'];
  readonly findLeader: () => Promise<Server | undefined>;
  /** Throws unless the survivors hold all that the source has made. Default: that is not checked. */
  readonly check?: () => Promise<void>;
}

export type StartForFailover = (sandbox: Sandbox, source: RecordSource) => Promise<FailoverCluster>;

export type Shape = Pick<Load, 'recordsPerSend' | 'window'>;

/** How a system's client writes in a setup. */
export interface Approach {
  /** Names the client's call in the report. */
  readonly call: string;
  readonly recordsPerSend: number;

  /** The numbers of sends in flight to try. The fastest is kept. */
  readonly windows: readonly number[];

  /** Sends of other sizes to try beside those. */
  readonly otherShapes?: readonly Shape[];
}

export interface System {
  readonly name: string;
  readonly version: string;

  /** What has happened to a record by the time it is acknowledged. */
  readonly promise: string;

  /** Undefined if the system has no way to do this work, such as with more than one partition or connection. */
  approach(setup: Setup): Approach | undefined;

  /** Starts servers with an empty log, and connects. The sandbox ends all of it. */
  start(setup: Setup, sandbox: Sandbox): Promise<Deployment>;
  /** The same for the replicated setup, with a client that outlives a server. Absent if its failover is not timed. */
  readonly startForFailover?: StartForFailover;
}

/** All that a run of writes needs of a system. */
export type Starter = Pick<System, 'start'>;

/** A system that is not installed. */
export interface MissingSystem {
  readonly name: string;
  readonly reason: string;

  /** Whether it may be missing in CI too, as no package of it can be installed there. */
  readonly isOptional?: true;
}

/** For the systems that send batches of 256 KiB: 4, 8 and 16 MiB in flight. */
export const BATCH_WINDOWS = [16, 32, 64];

/** Opens the setup's connections, and gives each send one that is idle. A lone connection takes all sends. */
export async function sendOver(
  connections: number,
  open: () => Promise<Target['send']>,
): Promise<Target['send']> {
  if (connections === 1) {
    return open();
  }

  const idle: Target['send'][] = [];

  // One by one, as a client whose server is slow to answer may also connect to another.
  while (idle.length < connections) {
    idle.push(await open());
  }

  return async (records) => {
    const send = present(idle.pop(), 'no more sends are in flight than there are connections');

    await send(records);
    idle.push(send);
  };
}

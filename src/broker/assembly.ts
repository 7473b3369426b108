// Makes a node's parts, and joins them to each other.

import { Authenticator } from '../access/authenticator.js';
import { Permits } from '../access/permits.js';
import type { NodeId } from '../base/ids.js';
import { ReadBudget } from '../base/read-budget.js';
import type { Env } from '../env/env.js';
import type { StoredNode } from '../gen/towpath/internal/v1/metadata_pb.js';
import { PeerCalls } from '../peer/calls.js';
import { Audit } from './audit/audit.js';
import type { AuditStore } from './audit/keeper.js';
import { type BrokerApi, createBrokerApi } from './rpc/broker-api.js';
import { DiskGuard } from './replicas/disk-guard.js';
import type { EventStore } from './trace/event-store.js';
import type { Foundations } from './foundations.js';
import { Gate } from './gate.js';
import { Tracer } from './trace/tracer.js';
import { MetadataChanges } from './metadata-changes.js';
import type { FigureStore } from './monitor/figures.js';
import { LagSurvey } from './monitor/lag-survey.js';
import { Meters } from './monitor/meters.js';
import { type Readings, takeReadings } from './monitor/readings.js';
import { Recorder } from './monitor/recorder.js';
import { peerHandlers } from './peer-handlers.js';
import { Replicas } from './replicas/replicas.js';
import { Routes } from './routes.js';
import { Subscriptions } from './subscriptions.js';
import { WritePath } from './write/write-path.js';

export interface NodeOptions {
  readonly nodeId: NodeId;

  /** The founding nodes' peer addresses. Default: a new data directory founds a cluster alone. */
  readonly founders?: ReadonlyMap<NodeId, string>;

  /** A running node's peer address, through which a new data directory joins instead. */
  readonly join?: string;

  /** For all that this node copies to new replicas. Default: 100 MiB. */
  readonly moveBytesPerSecond?: number;

  /** Where clients and peers are told to find this node. */
  readonly address: string;
  readonly peerAddress: string;

  /** The same for its HTTP port, and for clients outside its network. Default: none. */
  readonly endpoints?: Pick<StoredNode, 'url' | 'publicAddress' | 'publicUrl' | 'tls'>;

  /** Writes are refused below this much free space. Default: 256 MiB, or a tenth of the disk if that is less. */
  readonly minFreeBytes?: number;

  /** Keeps the events of topics whose logging is on. Default: none are kept. */
  readonly eventStore?: EventStore;

  /** Default: none, and the audit log goes only to the node's own log. */
  readonly auditStore?: AuditStore;

  /** Default: none, and charts are empty. */
  readonly figureStore?: FigureStore;

  /** Told how long each acknowledged batch took. */
  readonly observeWrite?: (elapsedMs: number) => void;

  /** That of the user `admin`. With it, access control is on. Default: none, and anyone may do anything. */
  readonly adminPassword?: string;

  /** What nodes prove to each other. Default: none, and a node is who it says it is. */
  readonly clusterSecret?: string;

  /** The highest feature level that the node offers, by which it can stand in for an older release. Default: the latest. */
  readonly supportedLevel?: number;

  /** Believes the wall clock at once when it jumps, for a test that moves it. Default: false. */
  readonly trustsClock?: boolean;
}

/** The parts that a node runs, asks or closes. */
export interface Assembly {
  readonly api: BrokerApi;
  readonly subscriptions: Subscriptions;
  readonly replicas: Replicas;
  readonly calls: PeerCalls;
  readonly writes: WritePath;
  readonly tracer: Tracer;
  readonly audit: Audit;
  readonly changes: MetadataChanges;
  readonly diskGuard: DiskGuard;
  readonly recorder: Recorder;
  readonly takeReadings: () => Promise<Readings>;
}

/** The signal is aborted when the node shuts down. */
export function assemble(
  machine: Env,
  options: NodeOptions,
  foundations: Foundations,
  closed: AbortSignal,
): Assembly {
  const env = { ...machine, clock: foundations.clock };
  const { clock, logger, random, passwords } = env;
  const { nodeId, adminPassword, observeWrite } = options;
  const { founders, mesh, book, host, metadata, identity } = foundations;
  const { state } = metadata;
  const reaches = (node: NodeId): boolean => mesh.reaches(node);
  const isLowOnDisk = (): boolean => mesh.isLowOnDisk(nodeId);

  const meters = new Meters(state);
  const calls = new PeerCalls(nodeId, mesh);
  const replicas = new Replicas(env, identity.current, host, metadata, meters);
  const routes = new Routes(nodeId, state, replicas, reaches);
  const writes = new WritePath(env, { nodeId, state, replicas, routes, calls, observeWrite });
  const permits = new Permits(state, adminPassword !== undefined);
  const basics = { clock, logger, nodeId, founders, metadata, state, permits, meters, routes, calls, writes };

  const diskGuard = new DiskGuard(env, mesh, options.minFreeBytes);
  const survey = new LagSurvey(clock, state, replicas);
  const changes = new MetadataChanges(env, basics);
  const tracer = new Tracer(env, { ...basics, isLowOnDisk, store: options.eventStore });
  const audit = new Audit(env, { ...basics, isLowOnDisk, store: options.auditStore });
  const recorder = new Recorder(env, { state, meters, survey, isLowOnDisk, store: options.figureStore });
  const authenticator =
    adminPassword === undefined ? undefined : new Authenticator(env, state.access, adminPassword);
  const gate = new Gate(metadata, permits, authenticator, audit);
  const readBudget = new ReadBudget();
  const parts = { ...basics, changes, tracer, audit, authenticator, readBudget, random, passwords, reaches };

  const subscriptions = new Subscriptions(env, { ...parts, replicas, closed });
  const { windows, members, atWindow, pushTargets, pushers } = subscriptions;
  const { directoryId } = identity.current;
  const own = { nodeId, mesh, book, host, metadata, replicas, diskGuard };

  calls.serve(peerHandlers({ ...own, directoryId, windows, pushers, tracer, audit, recorder }));

  return {
    api: createBrokerApi({ ...parts, gate, members, atWindow, pushTargets }, closed),
    takeReadings: () => takeReadings({ ...own, meters, survey, audit }, closed),
    subscriptions,
    replicas,
    calls,
    writes,
    tracer,
    audit,
    changes,
    diskGuard,
    recorder,
  };
}

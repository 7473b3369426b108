// Makes a node's parts, and joins them to each other.

import { Authenticator } from '../access/authenticator.js';
import { Permits } from '../access/permits.js';
import type { NodeId } from '../base/ids.js';
import { ReadBudget } from '../base/read-budget.js';
import type { Env } from '../env/env.js';
import { PeerCalls } from '../peer/calls.js';
import { Audit } from './audit/audit.js';
import { type BrokerApi, createBrokerApi } from './rpc/broker-api.js';
import { DiskGuard } from './replicas/disk-guard.js';
import type { Foundations } from './foundations.js';
import { Gate } from './gate.js';
import { Tracer } from './trace/tracer.js';
import { MetadataChanges } from './metadata-changes.js';
import { LagSurvey } from './monitor/lag-survey.js';
import { Meters } from './monitor/meters.js';
import { type Readings, takeReadings } from './monitor/readings.js';
import { Recorder } from './monitor/recorder.js';
import type { NodeOptions } from './node-options.js';
import { peerHandlers } from './peer-handlers.js';
import { Replicas } from './replicas/replicas.js';
import { Routes } from './routes.js';
import { Subscriptions } from './subscriptions.js';
import { WritePath } from './write/write-path.js';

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

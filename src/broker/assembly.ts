// Makes a node's parts, and joins them to each other.

import { Authenticator } from '../access/authenticator.js';
import { Permits } from '../access/permits.js';
import type { NodeId } from '../base/ids.js';
import { ReadBudget } from '../base/read-budget.js';
import type { Env } from '../env/env.js';
import { PeerCalls } from '../peer/calls.js';
import { Audit } from './audit/audit.js';
import { reportOf, termsOf } from './cluster/self-report.js';
import { ConsumerGroups } from './consumer-groups.js';
import type { Core } from './core.js';
import { EveryNode } from './every-node.js';
import { appendPeerHandlers } from './peer-handlers/append.js';
import { backupPeerHandlers } from './peer-handlers/backup.js';
import { groupPeerHandlers } from './peer-handlers/groups.js';
import { historyPeerHandlers } from './peer-handlers/history.js';
import { metadataPeerHandlers } from './peer-handlers/metadata.js';
import { readPeerHandlers } from './peer-handlers/read.js';
import { revivalPeerHandlers } from './peer-handlers/revival.js';
import { subscriptionPeerHandlers } from './peer-handlers/subscriptions.js';
import { ReadPath } from './read/read-path.js';
import { LocalSource } from './read/sources.js';
import { DiskGuard } from './replicas/disk-guard.js';
import type { Foundations } from './foundations.js';
import { Gate } from './gate.js';
import { Leaders } from './leaders.js';
import { Tracer } from './trace/tracer.js';
import { MetadataChanges } from './metadata-changes.js';
import { GroupLagSurvey } from './monitor/group-lag.js';
import { LagSurvey } from './monitor/lag-survey.js';
import { Meters } from './monitor/meters.js';
import { type Readings, takeReadings } from './monitor/readings.js';
import { Recorder } from './monitor/recorder.js';
import type { NodeOptions } from './node-options.js';
import { Replicas } from './replicas/replicas.js';
import { Routes } from './routes.js';
import { createBrokerApi } from './rpc/broker-api.js';
import { Subscriptions } from './subscriptions.js';
import { WritePath } from './write/write-path.js';

/** The parts that a node runs, asks or closes. */
export interface Assembly {
  readonly core: Core;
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
  const { clock } = env;
  const { nodeId, adminPassword, observeWrite, eventStore: store, auditStore, figureStore } = options;
  const { founders, mesh, host, metadata, identity } = foundations;
  const { state } = metadata;
  const reaches = (node: NodeId): boolean => mesh.reaches(node);
  const isLowOnDisk = (): boolean => mesh.isLowOnDisk(nodeId);

  const meters = new Meters(state);
  const calls = new PeerCalls(nodeId, mesh);
  const replicas = new Replicas(env, identity.current, host, metadata, meters);
  const routes = new Routes(nodeId, state, replicas, reaches);
  const writes = new WritePath(env, { nodeId, state, replicas, routes, calls, observeWrite });
  const localSource = new LocalSource(nodeId, replicas);
  const reads = new ReadPath(clock, state, routes, localSource, calls);
  const everyNode = new EveryNode(clock, nodeId, state, calls);
  const permits = new Permits(state, adminPassword !== undefined);

  const diskGuard = new DiskGuard(env, mesh, options.minFreeBytes);
  const survey = new LagSurvey(clock, state, replicas);
  const changes = new MetadataChanges(env, metadata, calls, everyNode);
  const tracer = new Tracer(env, { nodeId, metadata, state, permits, writes, isLowOnDisk, store });
  const audit = new Audit(env, nodeId, state, calls, everyNode, auditStore, isLowOnDisk);
  const recorder = new Recorder(env, state, meters, survey, figureStore, isLowOnDisk);
  const authenticator =
    adminPassword === undefined ? undefined : new Authenticator(env, state.access, adminPassword);
  const gate = new Gate(metadata, permits, authenticator, audit);
  const readBudget = new ReadBudget();
  const leaders = new Leaders(nodeId, replicas, everyNode);
  const groups = new ConsumerGroups(env, metadata, changes, replicas);
  const groupSurvey = new GroupLagSurvey(clock, state, groups, reads);

  const subscriptions = new Subscriptions(env, {
    nodeId,
    metadata,
    permits,
    changes,
    replicas,
    routes,
    calls,
    writes,
    tracer,
    meters,
    readBudget,
    reaches,
    closed,
  });

  const core = { gate, writes, reads, readBudget, subscriptions, groups, leaders, tracer, meters };
  const cluster = { nodeId, founders, metadata, changes, routes, calls, everyNode, reaches };
  const running = { subscriptions, replicas, calls, writes, tracer, audit, changes, diskGuard, recorder };

  const api = createBrokerApi(
    { ...env, ...core, ...cluster, authenticator, audit, unpacker: replicas.unpacker },
    closed,
  );

  servePeers(foundations, running, { localSource, leaders, groups });

  return {
    ...running,
    core: { ...env, ...core, nodeId, metadata, reaches, replicas, api, closed },
    takeReadings: () =>
      takeReadings(
        { nodeId, metadata, mesh, host, replicas, diskGuard, meters, survey, groupSurvey, audit },
        closed,
      ),
  };
}

function servePeers(
  { identity, mesh, book, host, metadata }: Foundations,
  {
    calls,
    replicas,
    subscriptions,
    audit,
    recorder,
    tracer,
    diskGuard,
  }: Omit<Assembly, 'core' | 'takeReadings'>,
  { localSource, leaders, groups }: { localSource: LocalSource; leaders: Leaders; groups: ConsumerGroups },
): void {
  const { nodeId, directoryId } = identity.current;

  calls.serve({
    ...appendPeerHandlers(replicas),
    ...readPeerHandlers(localSource, leaders),
    ...subscriptionPeerHandlers(subscriptions.windows, subscriptions.pushers),
    ...groupPeerHandlers(groups),
    ...metadataPeerHandlers(metadata),
    ...backupPeerHandlers(metadata, replicas),
    ...revivalPeerHandlers(host, replicas),
    ...historyPeerHandlers(nodeId, audit, recorder, tracer),
    terms: async () => termsOf(directoryId, host, metadata, book),
    report: async () => reportOf(nodeId, mesh, host, replicas, diskGuard, audit),
  });
}

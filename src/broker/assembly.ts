// Makes a node's parts, and joins them to each other.

import { Authenticator } from '../access/authenticator.js';
import { Permits } from '../access/permits.js';
import type { NodeId } from '../base/ids.js';
import { stageOf } from '../base/protection.js';
import { ReadBudget } from '../base/read-budget.js';
import type { Env, NodeEnv } from '../env/env.js';
import { PeerCalls } from '../peer/calls.js';
import { Accounts } from '../quota/accounts.js';
import { Audit } from './audit/audit.js';
import { reportOf, termsOf } from './cluster/self-report.js';
import { ConsumerGroups } from './consumer-groups.js';
import type { Core } from './core.js';
import { EveryNode } from './every-node.js';
import { appendPeerHandlers } from './peer-handlers/append.js';
import { backupPeerHandlers } from './peer-handlers/backup.js';
import { compactionPeerHandlers } from './peer-handlers/compaction.js';
import { groupPeerHandlers } from './peer-handlers/groups.js';
import { historyPeerHandlers } from './peer-handlers/history.js';
import { metadataPeerHandlers } from './peer-handlers/metadata.js';
import { readPeerHandlers } from './peer-handlers/read.js';
import { revivalPeerHandlers } from './peer-handlers/revival.js';
import { subscriptionPeerHandlers } from './peer-handlers/subscriptions.js';
import { tablePeerHandlers } from './peer-handlers/table.js';
import { transactionPeerHandlers } from './peer-handlers/transactions.js';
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
import { PartitionCalls } from './partition-calls.js';
import { Replicas } from './replicas/replicas.js';
import { Routes } from './routes.js';
import { createBrokerApi } from './rpc/broker-api.js';
import { Subscriptions } from './subscriptions.js';
import { Transactions } from './transactions.js';
import { UsageExchange } from './usage-exchange.js';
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
  readonly usage: UsageExchange;
  readonly takeReadings: () => Promise<Readings>;
}

interface DataPath {
  readonly meters: Meters;
  readonly accounts: Accounts;
  readonly diskGuard: DiskGuard;
  readonly calls: PeerCalls;
  readonly replicas: Replicas;
  readonly routes: Routes;
  readonly partitionCalls: PartitionCalls;
  readonly writes: WritePath;
  readonly localSource: LocalSource;
  readonly reads: ReadPath;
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
  const { nodeId, adminPassword, eventStore: store, auditStore, figureStore } = options;
  const { founders, mesh, host, metadata } = foundations;
  const { state } = metadata;
  const reaches = (node: NodeId): boolean => mesh.reaches(node);
  const isLowOnDisk = (): boolean => mesh.isLowOnDisk(nodeId);

  const path = assembleDataPath(env, options, foundations);
  const { meters, accounts, diskGuard, calls, replicas, partitionCalls, writes, reads } = path;
  const everyNode = new EveryNode(clock, nodeId, state, calls);
  const permits = new Permits(
    state,
    stageOf(adminPassword !== undefined, options.phaseIn?.['access-control']),
  );

  const survey = new LagSurvey(clock, state, replicas);
  const changes = new MetadataChanges(env, metadata, calls, everyNode);
  const tracer = new Tracer(env, { nodeId, metadata, state, permits, writes, isLowOnDisk, store });
  const audit = new Audit(env, nodeId, state, calls, everyNode, auditStore, isLowOnDisk);
  const recorder = new Recorder(env, state, meters, survey, figureStore, isLowOnDisk);
  const authenticator =
    adminPassword === undefined ? undefined : new Authenticator(env, state.access, adminPassword);
  const gate = new Gate(metadata, permits, authenticator, audit, accounts, options.observeAnonymous);
  const usage = new UsageExchange(clock, { nodeId, metadata, accounts, replicas, mesh, calls });
  const readBudget = new ReadBudget();
  const leaders = new Leaders(nodeId, replicas, everyNode);
  const groups = new ConsumerGroups(env, metadata, changes, replicas);
  const transactions = new Transactions(clock, state, groups, replicas, partitionCalls);
  const groupSurvey = new GroupLagSurvey(clock, state, groups, reads);

  const cluster = { nodeId, founders, metadata, changes, everyNode, reaches };
  const subscriptions = new Subscriptions(env, { ...path, ...cluster, permits, tracer, readBudget, closed });

  const core = { ...path, gate, readBudget, subscriptions, groups, transactions, leaders, tracer };
  const running = {
    subscriptions,
    replicas,
    calls,
    writes,
    tracer,
    audit,
    changes,
    diskGuard,
    recorder,
    usage,
  };

  const api = createBrokerApi(
    { ...env, ...core, ...cluster, authenticator, audit, unpacker: replicas.unpacker },
    closed,
  );

  servePeers(foundations, running, path.localSource, core);

  return {
    ...running,
    core: { ...env, ...core, nodeId, metadata, reaches, api, closed },
    takeReadings: () =>
      takeReadings(
        { nodeId, metadata, mesh, host, replicas, diskGuard, meters, survey, groupSurvey, audit, usage },
        closed,
      ),
  };
}

/** The replicas, and the ways to write and read a partition wherever it is. */
function assembleDataPath(
  env: NodeEnv,
  { nodeId, minFreeBytes, observeWrite }: NodeOptions,
  { identity, mesh, host, metadata }: Foundations,
): DataPath {
  const { state } = metadata;
  const meters = new Meters(state);
  const accounts = new Accounts(env.clock, state);
  const diskGuard = new DiskGuard(env, mesh, minFreeBytes);
  const calls = new PeerCalls(nodeId, mesh);
  const replicas: Replicas = new Replicas(
    env,
    identity.current,
    host,
    metadata,
    meters,
    accounts,
    diskGuard,
    (group) => partitionCalls.peersOf(group),
  );
  const routes = new Routes(nodeId, state, replicas, (node) => mesh.reaches(node));
  const partitionCalls = new PartitionCalls(env.clock, nodeId, state, routes, calls);
  const writes = new WritePath(env, { nodeId, metadata, replicas, routes, calls, observeWrite });
  const localSource = new LocalSource(nodeId, replicas);
  const reads = new ReadPath(env.clock, state, routes, localSource, calls);

  return { meters, accounts, diskGuard, calls, replicas, routes, partitionCalls, writes, localSource, reads };
}

function servePeers(
  { clock, identity, mesh, book, host, metadata }: Foundations,
  {
    calls,
    replicas,
    subscriptions,
    audit,
    recorder,
    tracer,
    diskGuard,
    usage,
  }: Omit<Assembly, 'core' | 'takeReadings'>,
  localSource: LocalSource,
  { leaders, groups, transactions }: Pick<Core, 'leaders' | 'groups' | 'transactions'>,
): void {
  const { nodeId, directoryId } = identity.current;

  calls.serve({
    ...appendPeerHandlers(replicas),
    ...readPeerHandlers(localSource, leaders),
    ...subscriptionPeerHandlers(subscriptions.windows, subscriptions.leases, subscriptions.pushers),
    ...groupPeerHandlers(groups),
    ...transactionPeerHandlers(transactions, replicas),
    ...tablePeerHandlers(replicas),
    ...compactionPeerHandlers(replicas),
    ...metadataPeerHandlers(metadata),
    ...backupPeerHandlers(clock, metadata, replicas),
    ...revivalPeerHandlers(host, replicas),
    ...historyPeerHandlers(nodeId, audit, recorder, tracer),
    ...usage.peerHandlers,
    terms: async () => termsOf(directoryId, host, metadata, book),
    report: async () => reportOf(nodeId, mesh, host, replicas, diskGuard, audit),
  });
}

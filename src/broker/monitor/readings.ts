// Everything that this node can say of itself at one moment, for a scraper. It needs no quorum, and asks other nodes only
// about the partitions of its consumer groups.

import { type GroupId, METADATA_GROUP, partitionOf } from '../../base/ids.js';
import { isReserved } from '../../base/topic-name.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { Replica } from '../../partition/replica.js';
import type { Mesh } from '../../peer/mesh.js';
import type { GroupHost } from '../../replication/host.js';
import type { Audit } from '../audit/audit.js';
import { crowdingWarnings } from '../cluster/crowding.js';
import type { DiskGuard } from '../replicas/disk-guard.js';
import type { Replicas } from '../replicas/replicas.js';
import { type Target, targetsOf } from '../target.js';
import type { Usage, UsageExchange } from '../usage-exchange.js';
import type { GroupLag, GroupLagSurvey } from './group-lag.js';
import { type Lag, type LagSurvey, leads } from './lag-survey.js';
import { type Counts, type Meters, noCounts } from './meters.js';

export interface ReadingsParts {
  readonly nodeId: number;
  readonly metadata: Metadata;
  readonly mesh: Mesh;
  readonly host: GroupHost;
  readonly replicas: Replicas;
  readonly diskGuard: DiskGuard;
  readonly meters: Meters;
  readonly survey: LagSurvey;
  readonly groupSurvey: GroupLagSurvey;
  readonly audit: Audit;
  readonly usage: UsageExchange;
}

export interface Readings {
  readonly hasQuorum: boolean;
  readonly unreachableNodes: number;
  readonly electionsWon: number;
  readonly isAuditFailing: boolean;
  readonly partitions: number;
  readonly ledPartitions: number;
  readonly leaderlessPartitions: number;
  readonly underReplicatedPartitions: number;
  readonly crowdedGroups: number;
  readonly unsoundReplicas: number;
  readonly disk: { readonly freeBytes: number; readonly totalBytes: number; readonly isLow: boolean };
  readonly topics: readonly (Counts & { readonly topic: string })[];
  readonly subscriptions: readonly (Counts & { readonly topic: string; readonly subscription: string })[];
  readonly applications: readonly Usage[];
  readonly lags: readonly Lag[];
  readonly groupLags: readonly GroupLag[];
  readonly replicas: readonly { topic: string; partition: number; endOffset: number; logBytes: number }[];
}

export async function takeReadings(parts: ReadingsParts, signal: AbortSignal): Promise<Readings> {
  const { nodeId, metadata, mesh, host, replicas, diskGuard, meters, survey } = parts;
  const { state } = metadata;

  // Messages grow old without a leader too. One replica speaks for such a partition, so that sums over the nodes hold.
  const standsIn = ({ group }: Replica): boolean =>
    group.leader === undefined &&
    state.placementOf(group.id)?.replicas.find((node) => mesh.reaches(node)) === nodeId;

  const lags = await survey.take(signal, (replica) => leads(replica) || standsIn(replica));
  const groupLags = await parts.groupSurvey.take(signal);
  const led = host.all.filter(({ id, decidingTerm }) => id !== METADATA_GROUP && decidingTerm !== undefined);
  const topics = [...state.topicsById.values()];
  const targets = topics.flatMap(targetsOf);
  const isNewcomer = (group: GroupId): boolean =>
    state.placementOf(group)?.move?.newcomers.includes(nodeId) ?? false;

  // A partition whose only node is down has no replica left to speak for it.
  const isLeaderless = ({ group, placement: { replicas: nodes, move } }: Target): boolean =>
    nodes.includes(nodeId) && (move?.target.includes(nodeId) ?? true)
      ? replicas.get(group)?.group.leader === undefined
      : 2 * nodes.filter((node) => mesh.reaches(node)).length <= nodes.length;

  return {
    hasQuorum: metadata.group.leader !== undefined,
    unreachableNodes: [...state.nodes.keys()].filter((node) => !mesh.reaches(node)).length,
    electionsWon: host.electionsWon,
    isAuditFailing: parts.audit.keeper?.failure !== undefined,
    partitions: targets.length,
    ledPartitions: led.length,
    leaderlessPartitions: targets.filter(isLeaderless).length,
    underReplicatedPartitions: led.filter(({ behindMembers, membership }) =>
      behindMembers.some((node) => membership.voters.includes(node)),
    ).length,
    crowdedGroups: crowdingWarnings(state).length,
    unsoundReplicas: new Set([
      ...replicas.failures().keys(),
      ...host.all.filter(({ id, standing }) => standing !== 'sound' && !isNewcomer(id)).map(({ id }) => id),
    ]).size,
    disk: { ...diskGuard.space, isLow: mesh.isLowOnDisk(nodeId) },
    applications: parts.usage.usage(),
    lags,
    groupLags,

    // A counter that appeared only with its first event would hide that event from `rate`.
    topics: topics
      .filter(({ name }) => !isReserved(name))
      .map(({ id, name }) => ({ ...(meters.topics.get(id) ?? noCounts()), topic: name })),
    subscriptions: [...state.subscriptionsById.values()].map(({ id, topic, name }) => ({
      ...(meters.subscriptions.get(id) ?? noCounts()),
      topic,
      subscription: name,
    })),
    replicas: replicas.all().map(({ group, topic, logBytes }) => ({
      topic: topic().name,
      partition: partitionOf(group.id),
      endOffset: group.endOffset,
      logBytes,
    })),
  };
}

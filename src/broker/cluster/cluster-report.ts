// Describes the cluster: asks every node what it leads, and names whatever is wrong. It needs no quorum.

import { create, type MessageInitShape } from '@bufbuild/protobuf';
import { quote } from '../../base/error.js';
import { type GroupId, METADATA_GROUP, type NodeId } from '../../base/ids.js';
import { GROUPS_TOPIC, isReserved } from '../../base/topic-name.js';
import { SECOND_MS } from '../../base/units.js';
import { throwIfAborted, withTimeout } from '../../base/wait.js';
import type { StoredNode } from '../../gen/towpath/internal/v1/metadata_pb.js';
import type { LedGroup, ReportResponse } from '../../gen/towpath/internal/v1/peer_pb.js';
import {
  type GetClusterResponse,
  GetClusterResponseSchema,
  type ProblemSchema,
  NodeState,
} from '../../gen/towpath/v1/cluster_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import { foundingRoster, membersIn } from '../../metadata/cluster/roster.js';
import { type MetadataState, RESTORE_UNFINISHED } from '../../metadata/state.js';
import { deadLetterTopicName } from '../../metadata/subscriptions/subscription-info.js';
import { partitionName } from '../../partition/replica.js';
import type { PeerCalls } from '../../peer/calls.js';
import { clockProblems } from '../clock/clock-problems.js';
import type { ClusterClock } from '../clock/cluster-clock.js';
import { allTargets, type Target } from '../target.js';
import { crowdingWarnings } from './crowding.js';

const REPORT_TIMEOUT_MS = 2 * SECOND_MS;
const MAX_PROBLEMS = 1000;

type Problem = MessageInitShape<typeof ProblemSchema>;

interface GroupSummary {
  readonly group: GroupId;
  readonly name: string;
  readonly replicas: readonly NodeId[];
  readonly newcomers: readonly NodeId[];

  /** The voters that it is on its way to. */
  readonly target: readonly NodeId[] | undefined;
  readonly where: { topic?: string; partition?: number };
}

export async function reportCluster(
  clock: ClusterClock,
  nodeId: NodeId,
  founders: ReadonlyMap<NodeId, string>,
  metadata: Metadata,
  calls: PeerCalls,
  signal: AbortSignal,
): Promise<GetClusterResponse> {
  const { state, group: metadataGroup } = metadata;

  await metadata.refresh(signal);

  const roster = state.nodes.size > 0 ? state.roster : foundingRoster(founders);
  const known = roster.nodes;
  const targets = allTargets(state);
  const reports = await collectReports(clock, calls, known, signal);
  const led = new Map(
    [...reports.values()].flatMap((report) => report.led.map((one) => [Number(one.group), one])),
  );
  const nodes = known.map(({ id, address, peerAddress, url, zone, machine, state: nodeState }) => ({
    id,
    address,
    peerAddress,
    url,
    zone,
    machine,
    state: nodeState,
    metadataVoter: roster.voters.includes(id),
    up: reports.has(id),
    featureLevel: metadata.levelOf(id),
    diskFreeBytes: reports.get(id)?.diskFreeBytes,
    diskTotalBytes: reports.get(id)?.diskTotalBytes,
    logBytes: reports.get(id)?.logBytes,
    replicaCount: targets.filter(({ placement }) => placement.replicas.includes(id)).length,
    leaderCount: reports.get(id)?.led.filter(({ group }) => Number(group) !== METADATA_GROUP).length ?? 0,
  }));
  const groups: GroupSummary[] = [
    {
      group: METADATA_GROUP,
      name: metadataGroup.name,
      replicas: membersIn(known),
      newcomers: [],
      target: led.get(METADATA_GROUP)?.hasArrived === false ? roster.voters : undefined,
      where: {},
    },
    ...partitionSummaries(state, targets),
  ];

  return create(GetClusterResponseSchema, {
    clusterId: state.clusterId,
    featureLevel: state.featureLevel,
    nodeId,
    metadataLeader: metadataGroup.leader,
    nodes,
    topicCount: [...state.topicsByName.keys()].filter((name) => !isReserved(name)).length,
    partitionCount: targets.length,
    moveCount: targets.filter(({ placement }) => placement.move !== undefined).length,
    moveBytes: targets.reduce((total, { group }) => total + (led.get(group)?.bytesToCopy ?? 0n), 0n),
    problems: cutFor(nodeId, [
      ...(state.isRestoring ? [{ kind: 'RESTORE_UNFINISHED', message: RESTORE_UNFINISHED }] : []),
      ...known.flatMap((node) => nodeProblems(node, reports.get(node.id))),
      ...[...reports].flatMap(([node, report]) => auditProblems(node, report)),
      ...clockProblems(clock, nodeId),
      ...groups.flatMap((group) => groupProblems(group, led.get(group.group), reports)),
      ...groups.flatMap(moveProblems),
    ]),
    warnings: crowdingWarnings(state).slice(0, MAX_PROBLEMS),
  });
}

/** The node's own are the last to be cut, since a rollout asks it whether it has caught up. */
function cutFor<Problem extends { readonly kind?: string; readonly node?: NodeId | undefined }>(
  nodeId: NodeId,
  problems: Problem[],
): Problem[] {
  const rankOf = ({ node }: Problem): number => Number(node !== nodeId);

  return problems.length > MAX_PROBLEMS
    ? problems.sort((left, right) => rankOf(left) - rankOf(right)).slice(0, MAX_PROBLEMS)
    : problems;
}

function partitionSummaries(state: MetadataState, targets: readonly Target[]): GroupSummary[] {
  const glosses = deadLetterGlosses(state).set(GROUPS_TOPIC, " (consumer groups' offsets)");

  return targets.map(({ topic: { name }, partition, group, placement: { replicas, move } }) => ({
    group,
    replicas,
    newcomers: move?.newcomers ?? [],
    target: move?.target,
    name: partitionName(name, partition) + (glosses.get(name) ?? ''),
    where: { topic: name, partition },
  }));
}

/** By topic: whose dead letters it holds, which its name does not say. */
function deadLetterGlosses({ subscriptionsById }: MetadataState): Map<string, string> {
  return new Map(
    [...subscriptionsById.values()].map(({ id, topic, name }) => [
      deadLetterTopicName(id),
      ` (the dead letters of ${quote(name)} on ${quote(topic)})`,
    ]),
  );
}

/** Leaves out the nodes that do not answer. */
async function collectReports(
  clock: ClusterClock,
  calls: PeerCalls,
  nodes: readonly StoredNode[],
  signal: AbortSignal,
): Promise<Map<NodeId, ReportResponse>> {
  const reports = new Map<NodeId, ReportResponse>();

  await withTimeout(clock, REPORT_TIMEOUT_MS, [signal], (scope) =>
    Promise.allSettled(
      nodes.map(async ({ id }) => reports.set(id, await calls.call(id, 'report', {}, scope))),
    ),
  );
  throwIfAborted(signal);

  return reports;
}

function nodeProblems(node: StoredNode, report: ReportResponse | undefined): Problem[] {
  if (report === undefined) {
    return [
      {
        kind: 'NODE_DOWN',
        node: node.id,
        message: `Node ${node.id} does not answer at ${node.peerAddress}.`,
      },
    ];
  }

  if (report.isLowOnDisk) {
    return [
      {
        kind: 'DISK_FULL',
        node: node.id,
        message: `Node ${node.id} is low on disk space, so its partitions take no writes.`,
      },
    ];
  }

  if (report.awaitsPeers && node.address !== '') {
    const message =
      `Node ${node.id} has lost its votes, and waits to hear from every other node. ` +
      'If one is dead, remove it with --dead.';

    return [{ kind: 'NODE_JOINING', node: node.id, message }];
  }

  if (node.address === '') {
    return [{ kind: 'NODE_JOINING', node: node.id, message: `Node ${node.id} has not finished joining.` }];
  }

  if (node.state === NodeState.LEAVING) {
    return [{ kind: 'NODE_LEAVING', node: node.id, message: `Node ${node.id} is being removed.` }];
  }

  return [];
}

function auditProblems(node: NodeId, { auditFailure }: ReportResponse): Problem[] {
  const message = `Node ${node} cannot write its audit log (${auditFailure}). Check its disk.`;

  return auditFailure === '' ? [] : [{ kind: 'AUDIT_FAILING', node, message }];
}

function groupProblems(
  { group, name, replicas, newcomers, where }: GroupSummary,
  led: LedGroup | undefined,
  reports: ReadonlyMap<NodeId, ReportResponse>,
): Problem[] {
  const down = [...replicas, ...newcomers].filter((node) => !reports.has(node));
  const cause = down.length === 0 ? '' : ` without ${down.map((node) => `node ${node}`).join(' or ')}`;
  const problems: Problem[] = led
    ? []
    : [{ ...where, kind: 'NO_LEADER', message: `${name} has no leader${cause}.` }];

  // That a node which is down is behind on everything goes without saying. So does that a newcomer is.
  for (const node of [...replicas, ...newcomers].filter((replica) => reports.has(replica))) {
    const failure = reports.get(node)?.failures[group];
    const suspicion = reports.get(node)?.suspects[group];
    const isFilling = newcomers.includes(node) && (led !== undefined || down.length > 0);

    if (failure !== undefined) {
      problems.push({
        ...where,
        node,
        kind: 'REPLICA_FAILED',
        message: `${name} has failed on node ${node}: ${failure}`,
      });
    } else if (suspicion !== undefined && !isFilling) {
      problems.push({ ...where, node, kind: 'REPLICA_SUSPECT', message: `On node ${node}: ${suspicion}` });
    } else if (led?.behind.includes(node) && !isFilling) {
      problems.push({
        ...where,
        node,
        kind: 'REPLICA_BEHIND',
        message: `${name} is catching up on node ${node}.`,
      });
    }
  }

  return problems;
}

function moveProblems({ name, target, where }: GroupSummary): Problem[] {
  const nodes = `${target?.length === 1 ? 'node' : 'nodes'} ${target?.join(', ')}`;

  return target === undefined
    ? []
    : [{ ...where, kind: 'REPLICA_MOVING', message: `${name} is moving to ${nodes}.` }];
}

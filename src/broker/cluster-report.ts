// Describes the cluster: asks every node what it leads, and names whatever is wrong. It needs no quorum.

import { create, type MessageInitShape } from '@bufbuild/protobuf';
import { type GroupId, METADATA_GROUP, type NodeId } from '../base/ids.js';
import { isReserved } from '../base/topic-name.js';
import { SECOND_MS } from '../base/units.js';
import { throwIfAborted, withTimeout } from '../base/wait.js';
import type { Clock } from '../env/clock.js';
import type { ReportResponse } from '../gen/towpath/internal/v1/peer_pb.js';
import {
  type GetClusterResponse,
  GetClusterResponseSchema,
  type ProblemSchema,
} from '../gen/towpath/v1/admin_pb.js';
import type { Metadata } from '../metadata/metadata.js';
import { partitionName } from '../partition/replica.js';
import type { PeerCalls } from '../peer/calls.js';
import { targetsOf } from './target.js';

const REPORT_TIMEOUT_MS = 2 * SECOND_MS;
const MAX_PROBLEMS = 1000;

type Problem = MessageInitShape<typeof ProblemSchema>;

export interface ClusterReportParts {
  readonly clock: Clock;
  readonly nodeId: NodeId;
  readonly founders: ReadonlyMap<NodeId, string>;
  readonly metadata: Metadata;
  readonly calls: PeerCalls;
}

interface GroupSummary {
  readonly group: GroupId;
  readonly name: string;
  readonly replicas: readonly NodeId[];
  readonly where: { topic?: string; partition?: number };
}

export async function reportCluster(
  parts: ClusterReportParts,
  signal: AbortSignal,
): Promise<GetClusterResponse> {
  const { state, group: metadataGroup } = parts.metadata;

  await parts.metadata.refresh(signal);

  const known =
    state.nodes.size > 0
      ? [...state.nodes.values()].map(({ id, address, peerAddress, url }) => ({
          id,
          address,
          peerAddress,
          url,
        }))
      : [...parts.founders].map(([id, peerAddress]) => ({ id, address: '', peerAddress }));
  const targets = [...state.topicsById.values()].flatMap(targetsOf);
  const reports = await collectReports(
    parts,
    known.map(({ id }) => id),
    signal,
  );
  const nodes = known.map((node) => ({
    ...node,
    up: reports.has(node.id),
    diskFreeBytes: reports.get(node.id)?.diskFreeBytes,
    diskTotalBytes: reports.get(node.id)?.diskTotalBytes,
    logBytes: reports.get(node.id)?.logBytes,
    replicaCount: targets.filter(({ replicas }) => replicas.includes(node.id)).length,
    leaderCount:
      reports.get(node.id)?.led.filter(({ group }) => Number(group) !== METADATA_GROUP).length ?? 0,
  }));
  const groups: GroupSummary[] = [
    { group: METADATA_GROUP, name: metadataGroup.name, replicas: metadataGroup.voters, where: {} },
    ...targets.map(({ topic: { name }, partition, group, replicas }) => ({
      group,
      replicas,
      name: partitionName(name, partition),
      where: { topic: name, partition },
    })),
  ];

  return create(GetClusterResponseSchema, {
    clusterId: state.clusterId,
    nodeId: parts.nodeId,
    metadataLeader: metadataGroup.leader,
    nodes,
    topicCount: [...state.topicsByName.keys()].filter((name) => !isReserved(name)).length,
    partitionCount: targets.length,
    problems: [
      ...nodes.flatMap((node) => nodeProblems(node, reports.get(node.id))),
      ...groupProblems(groups, reports),
    ].slice(0, MAX_PROBLEMS),
  });
}

/** Leaves out the nodes that do not answer. */
async function collectReports(
  { clock, calls }: ClusterReportParts,
  nodes: readonly NodeId[],
  signal: AbortSignal,
): Promise<Map<NodeId, ReportResponse>> {
  const reports = new Map<NodeId, ReportResponse>();

  await withTimeout(clock, REPORT_TIMEOUT_MS, [signal], (scope) =>
    Promise.allSettled(
      nodes.map(async (node) => reports.set(node, await calls.call(node, 'report', {}, scope))),
    ),
  );
  throwIfAborted(signal);

  return reports;
}

function nodeProblems(
  node: { id: NodeId; address: string; peerAddress: string },
  report: ReportResponse | undefined,
): Problem[] {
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

  if (node.address === '') {
    return [{ kind: 'NODE_JOINING', node: node.id, message: `Node ${node.id} has not finished joining.` }];
  }

  return [];
}

function groupProblems(
  groups: readonly GroupSummary[],
  reports: ReadonlyMap<NodeId, ReportResponse>,
): Problem[] {
  const led = new Map(
    [...reports.values()].flatMap((report) => report.led.map((one) => [Number(one.group), one])),
  );

  return groups.flatMap(({ group, name, replicas, where }) => {
    const behind = led.get(group)?.behind;
    const problems: Problem[] = behind
      ? []
      : [{ ...where, kind: 'NO_LEADER', message: `${name} has no leader.` }];

    // That a node which is down is behind on everything goes without saying.
    for (const node of replicas.filter((replica) => reports.has(replica))) {
      const failure = reports.get(node)?.failures[group];
      const suspicion = reports.get(node)?.suspects[group];

      if (failure !== undefined) {
        problems.push({
          ...where,
          node,
          kind: 'REPLICA_FAILED',
          message: `${name} has failed on node ${node}: ${failure}`,
        });
      } else if (suspicion !== undefined) {
        problems.push({ ...where, node, kind: 'REPLICA_SUSPECT', message: `On node ${node}: ${suspicion}` });
      } else if (behind?.includes(node)) {
        problems.push({
          ...where,
          node,
          kind: 'REPLICA_BEHIND',
          message: `${name} is catching up on node ${node}.`,
        });
      }
    }

    return problems;
  });
}

// The cluster at a glance: what is wrong, the headline figures, the nodes and their disks, and throughput.

import type { VNode } from 'preact';
import { DAY_MS, MINUTE_MS, SECOND_MS } from '../../base/units.js';
import { type GetClusterResponse, type Node, NodeState } from '../../gen/towpath/v1/cluster_pb.js';
import type { GetMetricHistoryResponse, MetricPoint } from '../../gen/towpath/v1/monitor_pb.js';
import { EnforcingAdvice } from '../access/unenforced.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { formatBytes } from '../../base/rough-size.js';
import { formatCompact, formatCount, formatSpan, plural } from '../data/format.js';
import { useData } from '../data/use-data.js';
import { HistoryCharts } from '../ui/history-charts.js';
import { Loaded } from '../ui/loaded.js';
import { Badge, Card, None, Notice, Page, Stats } from '../ui/page.js';
import { type Column, Table } from '../ui/table.js';
import { VisibleText } from '../ui/visible-text.js';
import { Problems, Warnings } from './problems.js';

const NEARLY_FULL = 0.9;

const STATES: Partial<Record<NodeState, string>> = {
  [NodeState.JOINING]: 'Joining',
  [NodeState.DRAINING]: 'Draining',
  [NodeState.LEAVING]: 'Leaving',
};

function Disk({ node: { id, diskFreeBytes: free, diskTotalBytes: total } }: { node: Node }): VNode {
  if (free === undefined || !total) {
    return <None />;
  }

  const used = 1 - Number(free) / Number(total);

  return (
    <span class="meter">
      <progress
        class={used > NEARLY_FULL ? 'bad' : ''}
        value={used}
        aria-label={`Disk in use on node ${id}`}
      />
      <span>
        {formatBytes(free)} free<span class="muted"> of {formatBytes(total)}</span>
      </span>
    </span>
  );
}

function nodeColumns({ nodeId, metadataLeader }: GetClusterResponse, isOutdated: boolean): Column<Node>[] {
  return [
    { title: 'Node', cell: ({ id }) => <strong>{id}</strong> },
    {
      title: 'State',
      cell: ({ id, up, state }) =>
        isOutdated ? (
          <Badge tone="warn">Unknown</Badge>
        ) : (
          <span class="tags">
            <Badge tone={up ? 'good' : 'bad'}>{up ? 'Up' : 'Down'}</Badge>
            {STATES[state] && <Badge tone="warn">{STATES[state]}</Badge>}
            {id === metadataLeader && <Badge tone="info">Metadata leader</Badge>}
            {id === nodeId && <Badge>This node</Badge>}
          </span>
        ),
    },
    {
      title: 'Zone and machine',
      cell: ({ zone, machine }) => (
        <div class="site">
          <div class="clip" title={zone}>
            {zone ? <VisibleText text={zone} /> : <None>No zone</None>}
          </div>
          <div class="clip muted" title={machine}>
            <VisibleText text={machine} />
          </div>
        </div>
      ),
    },
    { title: 'Address', cell: ({ address }) => (address ? <code>{address}</code> : <None />) },
    {
      title: 'Leads',
      kind: 'number',
      cell: ({ up, leaderCount }) => (up ? formatCount(leaderCount) : <None />),
    },
    { title: 'Replicas', kind: 'number', cell: ({ replicaCount }) => formatCount(replicaCount) },
    {
      title: 'Logs',
      kind: 'number',
      cell: ({ logBytes }) => (logBytes === undefined ? <None /> : formatBytes(logBytes)),
    },
    { title: 'Disk', cell: (node) => <Disk node={node} /> },
  ];
}

/** Only a partition's leader reports its lag, so a sum that lacks one is just a lower bound. */
function lagOf(now: MetricPoint | undefined, isPartial: boolean): { value: VNode | string; note?: string } {
  if (now === undefined) {
    return { value: <None /> };
  }

  const lag = Math.round(now.lag);

  if (isPartial) {
    return { value: lag > 0 ? `≥ ${formatCompact(lag)}` : 'Unknown', note: 'Some partitions may not report' };
  }

  return {
    value: formatCompact(lag),
    note: now.lagMs > 0 ? `Oldest ${formatSpan(now.lagMs)}` : 'Nothing waits',
  };
}

interface HeadlinesProps {
  readonly cluster: GetClusterResponse;
  readonly lately: GetMetricHistoryResponse | undefined;
}

function Headlines({ cluster, lately }: HeadlinesProps): VNode {
  const { nodes, topicCount, partitionCount, problems } = cluster;
  const now = lately?.points.at(-1);
  const upCount = nodes.filter(({ up }) => up).length;
  const isPartial =
    upCount < nodes.length ||
    !!lately?.missingNodes.length ||
    problems.some(({ kind }) => kind === 'NO_LEADER' || kind === 'DISK_FULL');
  const stored = nodes.reduce((sum, { logBytes = 0n }) => sum + logBytes, 0n);
  const rate = (messages: number | undefined): VNode | string =>
    messages === undefined ? <None /> : `${formatCompact(messages)}/s`;

  return (
    <Stats
      stats={[
        {
          label: 'Nodes up',
          value: `${upCount} of ${nodes.length}`,
          note: cluster.metadataLeader === undefined ? 'No quorum' : 'With a quorum',
          tone: upCount < nodes.length ? 'bad' : undefined,
        },
        { label: 'Topics', value: formatCount(topicCount), note: plural(partitionCount, 'partition') },
        {
          label: 'Stored',
          value: formatBytes(stored),
          note: upCount < nodes.length ? 'On the nodes that are up' : 'With every replica',
        },
        {
          label: 'Messages in',
          value: rate(now?.messagesInPerSecond),
          note: now && `${formatBytes(now.bytesInPerSecond)}/s`,
        },
        {
          label: 'Messages out',
          value: rate(now?.messagesOutPerSecond),
          note: now && `${formatBytes(now.bytesOutPerSecond)}/s`,
        },
        { label: 'Lag', ...lagOf(now, isPartial) },
      ]}
    />
  );
}

function deadLettersIn(history: GetMetricHistoryResponse | undefined): number {
  const { points = [], stepMs = 0 } = history ?? {};

  return Math.round(
    points.reduce((sum, point) => sum + (point.deadLettersPerSecond * stepMs) / SECOND_MS, 0),
  );
}

/** A cluster can be healthy while its deliveries are not. No call counts the letters that wait, so this looks back. */
function DeliveryTrouble({ lately }: Pick<HeadlinesProps, 'lately'>): VNode | null {
  const day = useData((signal) => api.admin.getMetricHistory({ durationMs: DAY_MS }, { signal }), [], {
    pollMs: MINUTE_MS,
  });
  const letters = Math.max(deadLettersIn(day.value), deadLettersIn(lately));
  const troubles = [
    lately?.points.some((point) => point.pushFailuresPerSecond > 0) && 'Pushes failed in the last minute.',
    letters > 0 &&
      `${plural(letters, 'message became a dead letter', 'messages became dead letters')} in the last 24 hours.`,
  ].filter(Boolean);

  return troubles.length === 0 ? null : (
    <Notice tone="warn">
      {troubles.join(' ')} <a href="/subscriptions">See the subscriptions</a>
    </Notice>
  );
}

export function ClusterOverview(): VNode {
  const { requiresCredentials, credentialsOptional } = useCaller();
  const data = useData((signal) => api.admin.getCluster({}, { signal }), [], { pollMs: 3000 });
  const minute = useData((signal) => api.admin.getMetricHistory({ durationMs: MINUTE_MS }, { signal }), []);
  const lately = minute.error ? undefined : minute.value;

  return (
    <Page title="Overview" description={data.value?.clusterId && `Cluster ${data.value.clusterId}`}>
      <Loaded data={data}>
        {(cluster) => (
          <>
            {data.error === undefined && <Problems cluster={cluster} />}
            <DeliveryTrouble lately={lately} />
            {!requiresCredentials && (
              <Notice>
                {credentialsOptional
                  ? 'Access control is still optional: a call without credentials may do anything.'
                  : 'Access control is off: anyone who reaches a node may do anything.'}{' '}
                <EnforcingAdvice />
              </Notice>
            )}
            <Headlines cluster={cluster} lately={lately} />
            <Card flush>
              <Table
                label="Nodes"
                columns={nodeColumns(cluster, data.error !== undefined)}
                rows={cluster.nodes}
                keyOf={({ id }) => id}
              />
            </Card>
            <Warnings cluster={cluster} />
            <HistoryCharts title="Throughput" charts={['messages', 'bytes', 'lag', 'pushes']} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

// Every metric of a node, declared once. What a scrape gets and docs/metrics.md both follow from here. Labels are topics,
// partitions, subscriptions, groups and applications that exist, so the cluster's limits bound them.

import { SECOND_MS } from '../base/units.js';
import type { Readings } from '../broker/monitor/readings.js';
import { LIMIT_NAMES, type LimitName } from '../settings/quota.js';
import { labelOf } from '../settings/table.js';
import type { UnprotectedClients } from './unprotected-clients.js';

/** The broker's readings, and those that are taken beside it. */
export interface Scrape extends Readings {
  readonly loopDelayMs: number;
  readonly unprotected: UnprotectedClients['counts'];
}

/** The values of the labels, in their order, and the metric's value for those. */
export type Sample = readonly [labelValues: readonly (string | number)[], value: number];

interface Source {
  readonly labels: readonly string[];
  readonly samples: (scrape: Scrape) => Sample[];
}

const ofNode = (value: (scrape: Scrape) => number): Source => ({
  labels: [],
  samples: (scrape) => [[[], value(scrape)]],
});

const ofTopics = (field: 'messagesIn' | 'bytesIn' | 'messagesOut' | 'bytesOut'): Source => ({
  labels: ['topic'],
  samples: ({ topics }) => topics.map((counts) => [[counts.topic], counts[field]]),
});

const ofSubscriptions = (value: (counts: Readings['subscriptions'][number]) => number): Source => ({
  labels: ['topic', 'subscription'],
  samples: ({ subscriptions }) =>
    subscriptions.map((counts) => [[counts.topic, counts.subscription], value(counts)]),
});

const ofLags = (value: (lag: Readings['lags'][number]) => number): Source => ({
  labels: ['topic', 'subscription'],
  samples: ({ lags }) =>
    lags.map((lag): Sample => [[lag.subscription.topic, lag.subscription.name], value(lag)]).filter(hasValue),
});

const ofGroups = (value: (lag: Readings['groupLags'][number]) => number): Source => ({
  labels: ['topic', 'group'],
  samples: ({ groupLags }) =>
    groupLags.map((lag): Sample => [[lag.topic, lag.group], value(lag)]).filter(hasValue),
});

const ofReplicas = (field: 'endOffset' | 'logBytes'): Source => ({
  labels: ['topic', 'partition'],
  samples: ({ replicas }) => replicas.map((replica) => [[replica.topic, replica.partition], replica[field]]),
});

const ofQuotas = (value: (usage: Readings['applications'][number], name: LimitName) => number): Source => ({
  labels: ['application', 'quota'],
  samples: ({ applications }) =>
    applications
      .flatMap((usage) =>
        LIMIT_NAMES.map((name): Sample => [[usage.account.name, labelOf(name)], value(usage, name)]),
      )
      .filter(hasValue),
});

/** No limit, and no time to expire, are infinite. Such a sample is left out. */
function hasValue([, value]: Sample): boolean {
  return Number.isFinite(value);
}

export const METRICS = {
  messages_in_total: ['Messages that this node appended as a leader.', ofTopics('messagesIn')],
  bytes_in_total: ['Encoded bytes that this node appended as a leader.', ofTopics('bytesIn')],
  messages_out_total: [
    'Messages that this node sent to readers, members and push targets.',
    ofTopics('messagesOut'),
  ],
  bytes_out_total: [
    'Encoded bytes that this node sent to readers, members and push targets.',
    ofTopics('bytesOut'),
  ],
  deliveries_total: [
    'Messages that this node sent for a subscription.',
    ofSubscriptions(({ messagesOut }) => messagesOut),
  ],
  push_successes_total: [
    'Messages that were posted, mailed or forwarded.',
    ofSubscriptions(({ pushSuccesses }) => pushSuccesses),
  ],
  push_failures_total: [
    'Failed attempts to post, mail or forward a message.',
    ofSubscriptions(({ pushFailures }) => pushFailures),
  ],
  push_delay_seconds_total: [
    'Time from append to delivery, summed over the successful pushes.',
    ofSubscriptions(({ pushDelayMs }) => pushDelayMs / SECOND_MS),
  ],
  dead_letters_total: [
    'Messages that became dead letters on this node.',
    ofSubscriptions(({ deadLetters }) => deadLetters),
  ],
  waiting_dead_letters: [
    'Dead letters that are neither redriven nor purged.',
    ofLags(({ deadLetters }) => deadLetters),
  ],
  lag_messages: [
    'Unsettled messages in the partitions that this node leads, or reports on while they have no leader.',
    ofLags(({ messages }) => messages),
  ],
  lag_seconds: ['Age of the oldest unsettled message.', ofLags(({ ageMs }) => ageMs / SECOND_MS)],
  retention_headroom_seconds: [
    'Time until an unsettled message is past its retention time. Absent if none ever will be.',
    ofLags(({ headroomMs }) => headroomMs / SECOND_MS),
  ],
  group_lag_messages: [
    'Messages past the committed offsets of a consumer group that this node coordinates.',
    ofGroups(({ messages }) => messages),
  ],
  group_lag_seconds: [
    "Age of the oldest message past the group's committed offsets.",
    ofGroups(({ ageMs }) => ageMs / SECOND_MS),
  ],
  group_retention_headroom_seconds: [
    "Time until a message in the group's lag is past its retention time. Absent if none ever will be.",
    ofGroups(({ headroomMs }) => headroomMs / SECOND_MS),
  ],
  end_offset: ["The next offset of this node's replica.", ofReplicas('endOffset')],
  log_bytes: ["Size of this node's replica on disk.", ofReplicas('logBytes')],
  quota_limit: [
    "Each limit of an application's quota. It is the same on every node.",
    ofQuotas(({ account }, name) => account.limits[name]),
  ],
  quota_used: [
    "This node's share of what the application uses. The shares of all nodes add up to the whole.",
    ofQuotas(({ used }, name) => used[name]),
  ],
  quota_hits_total: [
    'Times that this node slowed or refused an application.',
    ofQuotas(({ account }, name) => account.hitCountOf(name)),
  ],
  unprotected_clients: [
    'Hosts that have lately connected without "tls" or "access-control", while that is being phased in.',
    {
      labels: ['lacks'],
      samples: ({ unprotected }) => unprotected.map(([lacks, count]) => [[lacks], count]),
    },
  ],
  has_quorum: [
    '1 if this node knows a leader of the metadata.',
    ofNode(({ hasQuorum }) => Number(hasQuorum)),
  ],
  unreachable_nodes: [
    'Nodes that this node has no connection to.',
    ofNode(({ unreachableNodes }) => unreachableNodes),
  ],
  elections_won_total: [
    'Times that this node has become a leader.',
    ofNode(({ electionsWon }) => electionsWon),
  ],
  partitions: [
    'Partitions in the cluster, as far as this node knows.',
    ofNode(({ partitions }) => partitions),
  ],
  led_partitions: ['Partitions that this node leads.', ofNode(({ ledPartitions }) => ledPartitions)],
  leaderless_partitions: [
    'Partitions without a leader, as far as this node can tell.',
    ofNode(({ leaderlessPartitions }) => leaderlessPartitions),
  ],
  under_replicated_partitions: [
    'Partitions that this node leads, and that have a replica which is down or behind.',
    ofNode(({ underReplicatedPartitions }) => underReplicatedPartitions),
  ],
  placement_warnings: [
    "Partitions, and the metadata's quorum, with too many of their nodes in one zone or on one machine.",
    ofNode(({ crowdedGroups }) => crowdedGroups),
  ],
  unsound_replicas: [
    'Replicas on this node that have failed, or may have lost data.',
    ofNode(({ unsoundReplicas }) => unsoundReplicas),
  ],
  disk_free_bytes: ["Free space on the data directory's disk.", ofNode(({ disk }) => disk.freeBytes)],
  disk_size_bytes: ["Size of the data directory's disk.", ofNode(({ disk }) => disk.totalBytes)],
  disk_full: ['1 while writes are refused for lack of disk space.', ofNode(({ disk }) => Number(disk.isLow))],
  audit_failing: [
    "1 while this node's audit log cannot be written.",
    ofNode(({ isAuditFailing }) => Number(isAuditFailing)),
  ],
  event_loop_delay_seconds: [
    'Longest stall of the event loop in the last 30 to 60 seconds.',
    ofNode(({ loopDelayMs }) => loopDelayMs / SECOND_MS),
  ],
  resident_memory_bytes: ['Resident memory of the process.', ofNode(() => process.memoryUsage.rss())],
  cpu_seconds_total: [
    'CPU time of the process.',
    ofNode(() => (process.cpuUsage().user + process.cpuUsage().system) / 1e6),
  ],
} satisfies Record<string, [help: string, source: Source]>;

export type MetricName = keyof typeof METRICS;

export const METRIC_NAMES = Object.keys(METRICS) as MetricName[];

/** Any other is a gauge. */
export function isCounter(name: MetricName): boolean {
  return name.endsWith('_total');
}

/** Each with its help. They have no labels. */
export const HISTOGRAMS = {
  write_seconds: 'Time from taking a batch to its acknowledgement.',
  fsync_seconds: 'Time of one fsync of a file.',
};

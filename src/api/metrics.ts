// The node's metrics, in Prometheus's format. Labels are topics, partitions, subscriptions, groups and applications that
// exist, so the cluster's limits bound them.

import { monitorEventLoopDelay } from 'node:perf_hooks';
import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import { Coalescer } from '../base/scheduling.js';
import { SECOND_MS } from '../base/units.js';
import type { Readings } from '../broker/monitor/readings.js';
import type { UnprotectedClients } from './unprotected-clients.js';
import { LIMIT_NAMES, type LimitName } from '../settings/quota.js';
import { labelOf } from '../settings/table.js';

const BUCKETS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10];

/** The event loop is looked at this often, and that much of each delay is no delay. */
const LOOP_RESOLUTION_MS = 50;
const LOOP_WINDOW_MS = 30 * SECOND_MS;

const QUORUM_HELP = '1 if this node knows a leader of the metadata.';

type Label = 'topic' | 'partition' | 'subscription' | 'group' | 'application' | 'quota' | 'lacks';
type Labels = Partial<Record<Label, string | number>>;
type Samples = (readings: Readings) => number | (readonly [Labels, number])[];

const ofTopics =
  (field: 'messagesIn' | 'bytesIn' | 'messagesOut' | 'bytesOut'): Samples =>
  (readings) =>
    readings.topics.map((counts) => [{ topic: counts.topic }, counts[field]]);

const ofSubscriptions =
  (value: (counts: Readings['subscriptions'][number]) => number): Samples =>
  (readings) =>
    readings.subscriptions.map((counts) => [
      { topic: counts.topic, subscription: counts.subscription },
      value(counts),
    ]);

const ofLags =
  (value: (lag: Readings['lags'][number]) => number): Samples =>
  (readings) =>
    readings.lags
      .map(
        (lag) =>
          [{ topic: lag.subscription.topic, subscription: lag.subscription.name }, value(lag)] as const,
      )
      .filter(([, sample]) => sample !== Infinity);

const ofGroups =
  (value: (lag: Readings['groupLags'][number]) => number): Samples =>
  (readings) =>
    readings.groupLags
      .map((lag) => [{ topic: lag.topic, group: lag.group }, value(lag)] as const)
      .filter(([, sample]) => sample !== Infinity);

const ofReplicas =
  (field: 'endOffset' | 'logBytes'): Samples =>
  (readings) =>
    readings.replicas.map((replica) => [
      { topic: replica.topic, partition: replica.partition },
      replica[field],
    ]);

const ofQuotas =
  (value: (usage: Readings['applications'][number], name: LimitName) => number): Samples =>
  (readings) =>
    readings.applications
      .flatMap((usage) =>
        LIMIT_NAMES.map(
          (name) => [{ application: usage.account.name, quota: labelOf(name) }, value(usage, name)] as const,
        ),
      )
      .filter(([, sample]) => Number.isFinite(sample));

/** A name that ends in `_total` is a counter, and any other a gauge. */
const METRICS: Record<string, [help: string, samples: Samples]> = {
  messages_in_total: ['Messages that this node appended as a leader.', ofTopics('messagesIn')],
  bytes_in_total: ['Encoded bytes of those messages.', ofTopics('bytesIn')],
  messages_out_total: [
    'Messages that this node sent to readers, members and push targets.',
    ofTopics('messagesOut'),
  ],
  bytes_out_total: ['Encoded bytes of those messages.', ofTopics('bytesOut')],
  deliveries_total: [
    'Messages that this node sent for a subscription.',
    ofSubscriptions(({ messagesOut }) => messagesOut),
  ],
  push_successes_total: [
    'Messages that were posted, mailed or forwarded.',
    ofSubscriptions(({ pushSuccesses }) => pushSuccesses),
  ],
  push_failures_total: ['Attempts to push that failed.', ofSubscriptions(({ pushFailures }) => pushFailures)],
  push_delay_seconds_total: [
    'Time from append to delivery, summed over the successes.',
    ofSubscriptions(({ pushDelayMs }) => pushDelayMs / SECOND_MS),
  ],
  dead_letters_total: [
    'Messages that became dead letters.',
    ofSubscriptions(({ deadLetters }) => deadLetters),
  ],
  waiting_dead_letters: [
    'Dead letters that are neither redriven nor purged.',
    ofLags(({ deadLetters }) => deadLetters),
  ],
  lag_messages: [
    'Unsettled messages in the partitions that this node leads, or speaks for while they have no leader.',
    ofLags(({ messages }) => messages),
  ],
  lag_seconds: ['Age of the oldest of those messages.', ofLags(({ ageMs }) => ageMs / SECOND_MS)],
  retention_headroom_seconds: [
    'Time until the first of those messages is past its retention time.',
    ofLags(({ headroomMs }) => headroomMs / SECOND_MS),
  ],
  group_lag_messages: [
    'Messages past the committed offsets of a consumer group that this node coordinates.',
    ofGroups(({ messages }) => messages),
  ],
  group_lag_seconds: ['Age of the oldest of those messages.', ofGroups(({ ageMs }) => ageMs / SECOND_MS)],
  group_retention_headroom_seconds: [
    'Time until the first of those messages is past its retention time.',
    ofGroups(({ headroomMs }) => headroomMs / SECOND_MS),
  ],
  end_offset: ["The next offset of this node's replica.", ofReplicas('endOffset')],
  log_bytes: ["Size of this node's replica on disk.", ofReplicas('logBytes')],
  quota_limit: [
    'Each limit that holds for an application.',
    ofQuotas(({ account }, name) => account.limits[name]),
  ],
  quota_used: ["This node's share of what the application uses.", ofQuotas(({ used }, name) => used[name])],
  quota_hits_total: [
    'Times that this node slowed or refused an application.',
    ofQuotas(({ account }, name) => account.hitCountOf(name)),
  ],
  has_quorum: [QUORUM_HELP, ({ hasQuorum }) => Number(hasQuorum)],
  unreachable_nodes: [
    'Nodes that this node has no connection to.',
    ({ unreachableNodes }) => unreachableNodes,
  ],
  elections_won_total: ['Times that this node has become a leader.', ({ electionsWon }) => electionsWon],
  partitions: ['Partitions in the cluster, as far as this node knows.', ({ partitions }) => partitions],
  led_partitions: ['Partitions that this node leads.', ({ ledPartitions }) => ledPartitions],
  leaderless_partitions: [
    'Partitions without a leader, as far as this node can tell.',
    ({ leaderlessPartitions }) => leaderlessPartitions,
  ],
  under_replicated_partitions: [
    'Led partitions with a replica that is down or behind.',
    (readings) => readings.underReplicatedPartitions,
  ],
  placement_warnings: [
    "Partitions, and the metadata's quorum, with too many of their nodes in one zone or on one machine.",
    ({ crowdedGroups }) => crowdedGroups,
  ],
  unsound_replicas: [
    'Replicas here that have failed, or may have lost data.',
    ({ unsoundReplicas }) => unsoundReplicas,
  ],
  disk_free_bytes: ["Free space on the data directory's disk.", ({ disk }) => disk.freeBytes],
  disk_size_bytes: ['Size of that disk.', ({ disk }) => disk.totalBytes],
  disk_full: ['1 while writes are refused for want of space.', ({ disk }) => Number(disk.isLow)],
  audit_failing: [
    "1 while this node's audit log cannot be written.",
    ({ isAuditFailing }) => Number(isAuditFailing),
  ],
  resident_memory_bytes: ['Resident memory of the process.', () => process.memoryUsage.rss()],
  cpu_seconds_total: [
    'CPU time of the process.',
    () => (process.cpuUsage().user + process.cpuUsage().system) / 1e6,
  ],
};

export class Metrics {
  private readonly registry = new Registry();
  private readonly writeSeconds = this.histogram(
    'write_seconds',
    'Time from taking a batch to its acknowledgement.',
  );
  private readonly syncSeconds = this.histogram('fsync_seconds', 'Time of one fsync of a file.');
  private readonly loop = monitorEventLoopDelay({ resolution: LOOP_RESOLUTION_MS });

  /** The longest delay of the window before, so that any number of scrapers see the same stall. */
  private earlierLoopMaxNs = 0;
  private loopTimer: NodeJS.Timeout | undefined;

  /** Scrapes at one time share the work. */
  private readonly scrapes = new Coalescer(() => this.render());
  private text = '';
  private read: (() => Promise<Readings>) | undefined;

  readonly contentType = this.registry.contentType;

  readonly observeWrite = (elapsedMs: number): void => this.writeSeconds.observe(elapsedMs / SECOND_MS);
  readonly observeSync = (elapsedMs: number): void => this.syncSeconds.observe(elapsedMs / SECOND_MS);

  constructor(private readonly unprotected?: UnprotectedClients) {}

  /** Until then, a scrape has only the histograms, and says that there is no quorum. */
  watch(read: () => Promise<Readings>): void {
    this.read = read;
    this.loop.enable();
    this.loopTimer = setInterval(() => this.turnLoopWindow(), LOOP_WINDOW_MS);
  }

  async scrape(): Promise<string> {
    await this.scrapes.run();

    return this.text;
  }

  close(): void {
    this.loop.disable();
    clearInterval(this.loopTimer);
  }

  private histogram(name: string, help: string): Histogram {
    return new Histogram({ name: `towpath_${name}`, help, buckets: BUCKETS, registers: [this.registry] });
  }

  private turnLoopWindow(): void {
    this.earlierLoopMaxNs = this.loop.max;
    this.loop.reset();
  }

  /** A new registry for each scrape, so that what has been deleted drops out. */
  private async render(): Promise<void> {
    const readings = await this.read?.();
    const registry = Registry.merge([this.registry]);
    const loopDelayMs = Math.max(this.earlierLoopMaxNs, this.loop.max) / 1e6 - LOOP_RESOLUTION_MS;

    function add(name: string, help: string, samples: ReturnType<Samples>): void {
      const rows = typeof samples === 'number' ? [[{}, samples] as const] : samples;
      const options = {
        name: `towpath_${name}`,
        help,
        labelNames: Object.keys(rows[0]?.[0] ?? { topic: '' }),
        registers: [registry],
      };
      const metric: Pick<Counter, 'inc'> = name.endsWith('_total')
        ? new Counter(options)
        : new Gauge(options);

      rows.forEach(([labels, value]) => metric.inc(labels, value));
    }

    if (readings === undefined) {
      add('has_quorum', QUORUM_HELP, 0);
    } else {
      Object.entries(METRICS).forEach(([name, [help, samples]]) => add(name, help, samples(readings)));
      add(
        'event_loop_delay_seconds',
        'Longest stall of the event loop in the last 30 to 60 seconds.',
        Math.max(loopDelayMs, 0) / SECOND_MS,
      );
      add(
        'unprotected_clients',
        'Hosts that have lately come without TLS or without credentials, while those are optional.',
        this.unprotected?.counts.map(([lacks, count]) => [{ lacks }, count] as const) ?? [],
      );
    }

    this.text = await registry.metrics();
  }
}

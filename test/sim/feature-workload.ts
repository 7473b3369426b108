// Gives a simulated run one more topic, which uses one or two of the features, and has it judged.

import { GROUPS_TOPIC } from '../../src/base/topic-name.js';
import type { Client } from '../../src/client/client.js';
import { describeAnomalies } from '../checker/check.js';
import { checkFeatures } from '../checker/check-features.js';
import { LONGEST_DELAY_MS } from '../checker/check-schedule.js';
import type { Feature } from '../features/scene.js';
import { drawSettings, FeatureWorkload } from '../features/workload.js';
import type { FakeRandom } from './fake-random.js';
import type { WorkloadParts } from './topic-workload.js';

export const FEATURE_TOPIC = 'features';

/** By the seed's remainder. Transactions go with Kafka's clients, whose groups have the coordinators' partitions anyway. */
const MIXES: Feature[][] = [
  ['transactions'],
  ['compaction'],
  ['keys'],
  ['schedules'],
  ['transactions', 'compaction'],
  ['compaction', 'keys'],
  ['keys', 'schedules'],
  ['schedules', 'compaction'],
];
const LOOK_INTERVAL_MS = 500;

export function featuresOf(seed: number): readonly Feature[] {
  return MIXES[seed % MIXES.length];
}

export class SimFeatures {
  private readonly random: FakeRandom;
  private workload: FeatureWorkload;

  /** By an attachment's id, the nodes that have had it. */
  private readonly holders = new Map<number, Set<number>>();

  constructor(
    private readonly parts: WorkloadParts,
    private readonly features: readonly Feature[],
    private readonly client: Client,
  ) {
    this.random = parts.random.fork();
  }

  /** For a healthy cluster. */
  async create(): Promise<void> {
    const { parts, random, features, client } = this;
    const { cluster, trace } = parts;
    const settings = {
      ...drawSettings(FEATURE_TOPIC, features, random),
      replicas: Math.min(cluster.ids.length, 3),
    };
    const { id } = await client.admin.createTopic(settings);
    const scene = {
      clock: cluster.clock,
      random,
      nodes: () => cluster.ids,
      connect: (node) =>
        cluster.connect(node === undefined ? random.shuffled([...cluster.machines.keys()]) : [node]),
      count: (kind, detail) => trace.count(kind, detail),
      onError: (action, error) => this.judgeError(action, error),
    };

    trace.count(`features: ${features.join(' and ')}`, `${id} ${JSON.stringify(settings)}`);
    this.workload = new FeatureWorkload(scene, client, features, settings);
  }

  /** Resolves once every write has ended. */
  async run(isOver: () => boolean): Promise<void> {
    this.workload.start();

    for (; !isOver(); await this.parts.cluster.sleep(LOOK_INTERVAL_MS)) {
      this.countAttachments();

      if (this.random.oneIn(40)) {
        void this.resize();
      }
    }

    await this.workload.stopWriting();
  }

  burst(): void {
    this.workload.writer.burst();
  }

  finish(): Promise<void> {
    this.countAttachments();

    return this.workload.finish(this.parts.clocks.earlyByMs > LONGEST_DELAY_MS);
  }

  judge(): void {
    const { damage, trace, clocks } = this.parts;
    const verdict = checkFeatures(this.workload.history, {
      clockErrorMs: clocks.earlyByMs,
      hasLoss: damage.hasLostEntries(FEATURE_TOPIC),
      hasCoordinatorLoss: damage.hasLostEntries(GROUPS_TOPIC),
    });

    trace.count(
      `features: judged ${verdict.isWhole ? 'in full' : 'only in part, after a loss outside the promise'}`,
    );
    Object.entries(verdict.totals).forEach(([what, total]) => trace.add(`checked: ${what}`, total));

    if (verdict.anomalies.length > 0) {
      trace.fail(describeAnomalies(verdict));
    }
  }

  /** Has replicas refilled and dropped more often than the changes of the cluster's members do. */
  private async resize(): Promise<void> {
    const { cluster, trace } = this.parts;
    const replicas = Math.min(this.random.between(2, 4), cluster.ids.length);

    await this.client.admin.alterTopic({ name: FEATURE_TOPIC, replicas }, { timeoutMs: 4000 }).then(
      () => trace.count('feature: the topic is resized', `${replicas}`),
      (error) => error.reason === 'NOT_ENOUGH_NODES' || this.judgeError('resize', error),
    );
  }

  private countAttachments(): void {
    const { cluster, trace } = this.parts;
    const isAsked = trace.counts['feature: compaction is asked for'] > 0;

    for (const node of cluster.ids) {
      const replicas = cluster.machine(node).process?.node?.parts.replicas.all() ?? [];

      for (const { ref } of replicas.flatMap(({ group }) =>
        Object.values(group.log.attachments).filter(Boolean),
      )) {
        const holders = this.holders.get(ref.id) ?? new Set();
        const made =
          ref.kind === 'table' ? 'a table is saved' : `an archive is written${isAsked ? '' : ' unasked'}`;

        if (!holders.has(node)) {
          trace.count(
            `branch: ${holders.size > 0 ? `a replica fetches the ${ref.kind}` : made}`,
            `[node ${node}] ${ref.id}`,
          );
          this.holders.set(ref.id, holders.add(node));
        }
      }
    }
  }

  private judgeError(action: string, thrown: unknown): void {
    const { damage, trace } = this.parts;
    const { reason, retryable, message } = trace.countError(action, thrown);
    const hasLoss = damage.hasLostEntries(FEATURE_TOPIC);
    const isExplained = {
      OFFSET_REUSED: hasLoss,
      OFFSET_OUT_OF_RANGE: hasLoss,
      DATA_DAMAGED: [FEATURE_TOPIC, GROUPS_TOPIC].some((topic) => damage.hasHarmedOnlyReplica(topic, 0)),
    }[reason];

    if (!retryable && !isExplained) {
      trace.fail(`A ${action} on ${FEATURE_TOPIC} failed with ${reason}: ${message}`);
    }
  }
}

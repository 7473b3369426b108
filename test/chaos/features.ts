// The topics of a chaos run that are compacted, or take transactions, idempotency keys and scheduled messages.

import { systemClock } from '../../src/base/system.js';
import { KIB, SECOND_MS } from '../../src/base/units.js';
import { PRECISION_MS } from '../../src/broker/clock/cluster-clock.js';
import { connect } from '../../src/client/index.js';
import { checkFeatures } from '../checker/check-features.js';
import type { ProcessCluster } from '../e2e/process-cluster.js';
import type { Feature } from '../features/scene.js';
import { type FeatureSettings, FeatureWorkload } from '../features/workload.js';
import type { FakeRandom } from '../sim/fake-random.js';
import { Tally } from './tally.js';
import { REPLICAS } from './topics.js';

const SMALL = { partitions: 2, replicas: REPLICAS, segmentBytes: 4 * KIB, retentionBytes: null };
const COMPACTED = { cleanup: 'compact', tombstoneRetentionMs: 5 * SECOND_MS } as const;

const TOPICS: [Feature[], FeatureSettings][] = [
  [['compaction', 'transactions'], { ...SMALL, ...COMPACTED, name: 'changelog' }],
  [['transactions'], { ...SMALL, name: 'transfers', segmentBytes: 64 * KIB }],

  // Its start moves, so its tables are saved, and a node that was away fetches them.
  [
    ['keys', 'schedules'],
    { ...SMALL, name: 'reminders', retentionBytes: 16 * KIB, dedupeWindowMs: 60 * SECOND_MS },
  ],
];

export class ChaosFeatures {
  readonly events = new Tally();

  /** Errors that no fault of the run gives a reason for. */
  readonly surprises: string[] = [];
  private readonly workloads: FeatureWorkload[] = [];

  constructor(
    private readonly cluster: ProcessCluster,
    private readonly random: FakeRandom,
  ) {}

  async start(): Promise<void> {
    const { cluster, random, events } = this;
    const client = await cluster.connect();
    const scene = {
      clock: systemClock,
      random,
      nodes: () => cluster.ids,
      connect: (node) =>
        connect({ servers: (node === undefined ? cluster.ids : [node]).map((id) => cluster.address(id)) }),
      count: (kind) => events.add(kind),
      onError: (action, { reason, retryable, message }) => {
        events.add(`error: ${action} ${reason}`);

        if (!retryable) {
          this.surprises.push(`A ${action} failed with ${reason}: ${message}`);
        }
      },
    };

    for (const [features, settings] of TOPICS) {
      await client.admin.createTopic(settings);
      this.workloads.push(new FeatureWorkload(scene, client, features, settings));
    }

    this.workloads.forEach((workload) => workload.start());
  }

  async finish(): Promise<void> {
    await Promise.all(this.workloads.map((workload) => workload.finish()));
  }

  abandon(): void {
    this.workloads.forEach((workload) => workload.abandon());
  }

  judge() {
    const totals: Record<string, number> = {};
    const verdicts = this.workloads.map(({ history }) =>
      checkFeatures(history, { clockErrorMs: 2 * PRECISION_MS }),
    );

    for (const [kind, total] of verdicts.flatMap((verdict) => Object.entries(verdict.totals))) {
      totals[kind] = (totals[kind] ?? 0) + total;
    }

    return { verdicts, totals };
  }
}

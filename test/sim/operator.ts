// Watches the cluster's health as an operator would, and accepts a loss only where no whole copy is left.

import type { Problem } from '../../src/client/cluster.js';
import type { Client } from '../../src/client/client.js';
import type { TopicWorkload, WorkloadParts } from './topic-workload.js';

const CHECK_INTERVAL_MS = 1500;
const CALL_OPTIONS = { timeoutMs: 4000 };

export class Operator {
  /** When the latest check that found the cluster whole began. */
  wholeAtMs = -Infinity;

  /** What the latest check found wrong. */
  complaints: string[] = [];

  constructor(
    private readonly parts: WorkloadParts,
    private readonly topics: TopicWorkload,
    private readonly client: Client,
  ) {}

  async run(): Promise<never> {
    for (;;) {
      await this.parts.cluster.sleep(CHECK_INTERVAL_MS);
      await this.check().catch((error) => {
        this.complaints = [this.parts.trace.countError('operator', error).message];
      });
    }
  }

  private async check(): Promise<void> {
    const { cluster, damage, trace } = this.parts;
    const { harmCount } = damage;
    const startMs = cluster.clock.monotonicMs();
    const { problems } = await this.client.admin.describeCluster(CALL_OPTIONS);

    this.topics.findPartitions();
    this.complaints = problems.length > 0 ? problems.map(({ message }) => message) : damage.unrepaired();
    new Set(problems.map(({ kind }) => kind)).forEach((kind) => trace.count(`health: ${kind}`));

    if (this.complaints.length === 0 && harmCount === damage.harmCount) {
      this.wholeAtMs = startMs;
      damage.noteWhole();
    }

    for (const problem of problems.filter(({ kind }) => kind === 'NO_LEADER')) {
      await this.acceptIfLost(problem, problems);
    }
  }

  private async acceptIfLost({ topic, partition: id }: Problem, problems: readonly Problem[]): Promise<void> {
    const { damage, trace } = this.parts;
    const partition = damage.partitions.find((known) => known.topic === topic && known.id === id);
    const hasSuspect = problems.some(
      (other) => other.kind === 'REPLICA_SUSPECT' && other.topic === topic && other.partition === id,
    );
    const isAnyDown = problems.some(
      ({ kind, node }) => kind === 'NODE_DOWN' && partition?.replicas.includes(node),
    );

    if (partition !== undefined && hasSuspect && !isAnyDown && damage.lacksWholeCopy(partition)) {
      trace.note(`accepting the loss of ${partition.folder}`);
      damage.noteAcceptLoss(partition);
      await this.client.admin.acceptLoss(topic, id, CALL_OPTIONS);
      trace.count('branch: a loss is accepted', partition.folder);
    }
  }
}

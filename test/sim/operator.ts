// Watches the cluster's health as an operator would, and accepts a loss only where no whole copy is left.

import type { Problem } from '../../src/client/admin/cluster.js';
import type { Client } from '../../src/client/client.js';
import type { MembershipWorkload } from './membership-workload.js';
import type { WorkloadParts } from './topic-workload.js';

const CHECK_INTERVAL_MS = 1500;
const CALL_OPTIONS = { timeoutMs: 4000 };

export class Operator {
  /** When the latest check that found the cluster whole began. */
  wholeAtMs = -Infinity;

  /** What the latest check found wrong. */
  complaints: string[] = [];

  constructor(
    private readonly parts: WorkloadParts,
    private readonly membership: MembershipWorkload,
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
    const { problems, nodes } = await this.client.admin.describeCluster(CALL_OPTIONS);

    this.complaints =
      problems.length > 0
        ? problems.map(({ message }) => message)
        : [...damage.unrepaired(), ...this.membership.findUntidiness(nodes)];
    new Set(problems.map(({ kind }) => kind)).forEach((kind) => trace.count(`health: ${kind}`));

    if (this.complaints.length === 0 && harmCount === damage.harmCount) {
      this.wholeAtMs = startMs;
      damage.noteWhole(nodes.filter(({ metadataVoter }) => metadataVoter).length);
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
      ({ kind, node }) => kind === 'NODE_DOWN' && node !== this.membership.dead,
    );
    const isLost =
      partition?.holders.includes(this.membership.dead) ||
      ((hasSuspect || partition?.placement.move?.isRevival) && partition && damage.lacksWholeCopy(partition));

    if (isLost && !isAnyDown) {
      trace.note(`accepting the loss of ${partition.folder}`);
      damage.noteAcceptLoss(partition);
      await this.client.admin.acceptLoss(topic, id, CALL_OPTIONS);
      trace.count('branch: a loss is accepted', partition.folder);
    }
  }
}

// The consumer groups of a chaos run: one for each order, on the topics that keep all their records.

import { systemClock } from '../../src/base/system.js';
import { connect } from '../../src/client/index.js';
import { checkGroup } from '../checker/check-group.js';
import type { History } from '../checker/history.js';
import type { ProcessCluster } from '../e2e/process-cluster.js';
import { GroupWorkload } from '../groups/workload.js';
import type { FakeRandom } from '../sim/fake-random.js';
import { Tally } from './tally.js';

const ORDERS = { flushed: 'partition', unflushed: 'key', everywhere: 'none' } as const;
const CATCH_UP_LIMIT_MS = 180_000;

export class Groups {
  readonly events = new Tally();

  /** Errors that no fault of the run gives a reason for. */
  readonly surprises: string[] = [];
  private groups: GroupWorkload[] = [];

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
      drainsFast: true,
      connect: () => connect({ servers: [cluster.address(random.pick(cluster.ids))] }),
      count: (kind) => events.add(kind.replace('group: ', '')),
      onError: ({ reason, retryable, message }) => {
        events.add(`error ${reason}`);

        if (!retryable) {
          this.surprises.push(`A group met ${reason}: ${message}`);
        }
      },
    };

    this.groups = Object.entries(ORDERS).map(
      ([topic, order]) => new GroupWorkload(scene, client, topic, order),
    );
    this.groups.forEach((group) => group.start());
  }

  /** Members that misbehave fall behind for as long as the faults last, so a long run gets longer to catch up. */
  async finish(durationMs: number): Promise<void> {
    const limitMs = Math.max(CATCH_UP_LIMIT_MS, durationMs / 2);

    await Promise.all(this.groups.map((group) => group.finish(limitMs)));
  }

  abandon(): void {
    this.groups.forEach((group) => void group.stop());
  }

  /** The run's history must have its final replicas. */
  judge({ replicas }: History) {
    const totals: Record<string, number> = {};
    const verdicts = this.groups.map((group) =>
      checkGroup(group.history, {
        replicas: replicas.filter(({ topic }) => topic === group.topic),
        wasOvertaken: false,
      }),
    );

    for (const [kind, total] of verdicts.flatMap((verdict) => Object.entries(verdict.totals))) {
      totals[kind] = (totals[kind] ?? 0) + total;
    }

    return { verdicts, totals };
  }
}

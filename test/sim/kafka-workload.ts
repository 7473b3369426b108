// Sets Kafka's clients to work on a simulated run's topics, beside Towpath's own.

import { GROUPS_TOPIC } from '../../src/base/topic-name.js';
import { describeAnomalies } from '../checker/check.js';
import { KafkaConnection } from '../kafka/connection.js';
import { KafkaWorkload } from '../kafka/load/workload.js';
import type { SimTopic, TopicWorkload, WorkloadParts } from './topic-workload.js';
import type { WriteWorkload } from './write-workload.js';

const LONGEST_REST_MS = 900;
const CATCH_UP_LIMIT_MS = 60_000;

export class SimKafka {
  private readonly workload: KafkaWorkload;

  constructor(
    private readonly parts: WorkloadParts,
    private readonly topics: TopicWorkload,
    writes: WriteWorkload,
  ) {
    const { cluster, random, history, trace, damage } = parts;
    const named = (name: string): SimTopic => topics.all.find((topic) => topic.name === name);
    const scene = {
      clock: cluster.clock,
      random: random.fork(),
      history,
      nodes: [...cluster.machines.keys()],
      connect: (node) => new KafkaConnection(cluster, node),
      places: () =>
        topics.live.flatMap(({ name, partitionCount }) =>
          Array.from({ length: partitionCount }, (_, partition) => ({ topic: name, partition })),
        ),
      mayHaveLost: (topic) => damage.hasLoss(topic),
      mayExpire: (topic) => Math.min(named(topic).retentionMs, named(topic).retentionBytes) < Infinity,
      count: (kind, detail) => trace.count(kind, detail),
      fail: (failure) => trace.fail(failure),
    };

    this.workload = new KafkaWorkload(scene, ({ topic, partition }) =>
      writes.booksForKafka(named(topic), partition),
    );
  }

  run(isOver: () => boolean): Promise<void> {
    const pick = () => {
      const { name, partitionCount } = this.topics.pick();

      return { topic: name, partition: this.parts.random.below(partitionCount) };
    };

    return this.workload.run(pick, LONGEST_REST_MS, isOver);
  }

  finish(): Promise<void> {
    return this.workload.finish(CATCH_UP_LIMIT_MS);
  }

  judge(): void {
    const { damage, trace } = this.parts;
    const verdict = this.workload.judge();

    if (damage.hasLostEntries(GROUPS_TOPIC)) {
      return trace.count('kafka: offsets not judged after a loss outside the promise');
    }

    Object.entries(verdict.totals).forEach(([what, total]) => trace.add(`checked: ${what}`, total));

    if (verdict.anomalies.length > 0) {
      trace.fail(describeAnomalies(verdict));
    }
  }
}

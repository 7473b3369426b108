// Gives the first topic of a simulated run, and some of the others, a consumer group, and has each judged.

import type { Client } from '../../src/client/client.js';
import { deadLetterTopicName } from '../../src/metadata/subscription-info.js';
import { describeAnomalies } from '../checker/check.js';
import { checkGroup } from '../checker/check-group.js';
import { GroupWorkload } from '../groups/workload.js';
import type { SimTopic, TopicWorkload, WorkloadParts } from './topic-workload.js';

const CATCH_UP_LIMIT_MS = 60_000;

export class GroupWorkloads {
  /** The topics in which retention took records that the group had not settled. */
  readonly overtaken = new Set<string>();
  private readonly groups = new Map<SimTopic, GroupWorkload>();

  constructor(
    private readonly parts: WorkloadParts,
    private readonly topics: TopicWorkload,
    private readonly client: Client,
  ) {}

  /** Follows the topics as they come and go. */
  async run(isOver: () => boolean): Promise<void> {
    let topicsSeen = 0;

    do {
      await this.parts.cluster.sleep(100);

      for (const topic of this.topics.all.slice(topicsSeen)) {
        if (topicsSeen++ === 0 || this.parts.random.oneIn(3)) {
          this.start(topic);
        }
      }

      this.groups.forEach((group, { isDeleted }) => isDeleted && void group.stop());
    } while (!isOver());
  }

  async finish(): Promise<void> {
    await Promise.all(
      [...this.groups].map(([{ isDeleted }, group]) =>
        isDeleted ? group.stop() : group.finish(CATCH_UP_LIMIT_MS),
      ),
    );
  }

  /** The run's history must have its final replicas. */
  judge(): void {
    const { history, damage, trace } = this.parts;

    for (const [{ name }, group] of this.groups) {
      if ([name, this.deadLettersOf(name)].some((topic) => damage.hasLostEntries(topic))) {
        trace.count('group: caught up, but not judged after a loss outside the promise', name);
        continue;
      }

      const replicas = history.replicas.filter(({ topic }) => topic === name);
      const verdict = checkGroup(group.history, { replicas, wasOvertaken: this.overtaken.has(name) });

      trace.count(`group: judged, in ${group.history.facts.order} order`, name);
      Object.entries(verdict.totals).forEach(([kind, total]) => trace.add(`checked: ${kind}`, total));

      if (verdict.anomalies.length > 0) {
        trace.fail(describeAnomalies(verdict));
      }
    }
  }

  private deadLettersOf(topic: string): string {
    const { state } = this.parts.cluster.machine(1).process.node.foundations.metadata;

    return deadLetterTopicName(
      [...state.subscriptionsById.values()].find((other) => other.topic === topic)?.id,
    );
  }

  private start(topic: SimTopic): void {
    const { cluster, random, trace, damage } = this.parts;
    const onError = (thrown) => {
      const { reason, retryable, message } = trace.countError('group', thrown);
      const isGone = topic.isDeleted && reason.endsWith('_NOT_FOUND');

      if (
        !retryable &&
        !isGone &&
        !(reason === 'DATA_DAMAGED' && damage.hasHarmedOnlyReplica(topic.name, 0))
      ) {
        trace.fail(`The group on ${topic.name} met ${reason}: ${message}`);
      }
    };
    const scene = {
      clock: cluster.clock,
      random: random.fork(),
      connect: () => cluster.connect(random.shuffled(cluster.ids).slice(0, 1)),
      count: (kind, detail) => trace.count(kind, detail),
      onError,
    };
    const group = new GroupWorkload(scene, this.client, topic.name);

    this.groups.set(topic, group);
    group.start();
  }
}

// Gives one of a simulated run's first two topics a consumer group, the other push subscriptions, and some of the later
// ones one or the other, and has each judged.

import type { Client } from '../../src/client/client.js';
import { deadLetterTopicName } from '../../src/metadata/subscriptions/subscription-info.js';
import { describeAnomalies } from '../checker/check.js';
import { checkForwarding } from '../checker/check-forwarding.js';
import { checkGroup } from '../checker/check-group.js';
import { GroupWorkload } from '../groups/workload.js';
import { PushWorkload } from './push-workload.js';
import type { SimTopic, TopicWorkload, WorkloadParts } from './topic-workload.js';

const CATCH_UP_LIMIT_MS = 60_000;

export class GroupWorkloads {
  /** The topics in which retention took records that the group had not settled. */
  readonly overtaken = new Set<string>();
  private readonly groups = new Map<SimTopic, GroupWorkload | PushWorkload>();

  constructor(
    private readonly parts: WorkloadParts,
    private readonly topics: TopicWorkload,
    private readonly client: Client,
    private readonly firstKinds: readonly string[],
  ) {}

  /** Follows the topics as they come and go. */
  async run(isOver: () => boolean): Promise<void> {
    let topicsSeen = 0;

    do {
      await this.parts.cluster.sleep(100);

      for (const topic of this.topics.all.slice(topicsSeen)) {
        const kind =
          this.firstKinds[topicsSeen++] ?? this.parts.random.pick(['pull', 'push', '', '', '', '']);

        if (kind !== '') {
          this.start(topic, kind);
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

    for (const [{ name, isDeleted }, group] of this.groups) {
      const kind = group instanceof PushWorkload ? 'push' : 'group';

      if (
        [name, `copy-of-${name}`, ...this.deadLettersOf(name)].some((topic) => damage.hasLostEntries(topic))
      ) {
        trace.count(`${kind}: caught up, but not judged after a loss outside the promise`, name);
        continue;
      }

      const circumstances = {
        replicas: history.replicas.filter(({ topic }) => topic === name),
        wasOvertaken: this.overtaken.has(name),
      };
      const verdicts = [
        checkGroup(group.history, circumstances),
        ...(kind === 'push' && !isDeleted ? [checkForwarding(group, circumstances)] : []),
      ];

      trace.count(`${kind}: judged, in ${group.history.facts.order} order`, name);

      for (const verdict of verdicts) {
        Object.entries(verdict.totals).forEach(([what, total]) => trace.add(`checked: ${what}`, total));

        if (verdict.anomalies.length > 0) {
          trace.fail(describeAnomalies(verdict));
        }
      }
    }
  }

  private deadLettersOf(topic: string): string[] {
    const [state] = this.parts.cluster.states;

    return [...state.subscriptionsById.values()]
      .filter((other) => other.topic === topic)
      .map(({ id }) => deadLetterTopicName(id));
  }

  private start(topic: SimTopic, kind: string): void {
    const { cluster, random, trace, damage } = this.parts;
    const onError = (thrown) => {
      const { reason, retryable, message } = trace.countError('group', thrown);
      const isGone = topic.isDeleted && reason.endsWith('_NOT_FOUND');

      if (
        !retryable &&
        !isGone &&
        !(
          reason === 'DATA_DAMAGED' &&
          [topic.name, `copy-of-${topic.name}`].some((name) => damage.hasHarmedOnlyReplica(name, 0))
        )
      ) {
        trace.fail(`The group on ${topic.name} met ${reason}: ${message}`);
      }
    };
    const scene = {
      clock: cluster.clock,
      random: random.fork(),
      connect: () => cluster.connect(random.shuffled([...cluster.machines.keys()])),
      count: (kind, detail) => trace.count(kind, detail),
      onError,
    };
    const group =
      kind === 'pull'
        ? new GroupWorkload(scene, this.client, topic.name)
        : new PushWorkload({ ...this.parts, random: scene.random }, this.client, topic.name, onError);

    this.groups.set(topic, group);
    group.start();
  }
}

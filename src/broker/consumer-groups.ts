// Where each consumer group's coordinator is, and the coordinators that run on this node.

import { present } from '../base/assert.js';
import { quote, TowpathError } from '../base/error.js';
import { FeatureLevel } from '../base/feature-level.js';
import type { GroupId } from '../base/ids.js';
import { GROUPS_TOPIC } from '../base/topic-name.js';
import { Coordinator } from '../coordinator/coordinator.js';
import type { Refusal } from '../coordinator/protocol.js';
import type { NodeEnv } from '../env/env.js';
import type { Metadata } from '../metadata/metadata.js';
import { partitionForKey } from '../record/partitioner.js';
import { LeaderRoles } from './leader-roles.js';
import type { MetadataChanges } from './metadata-changes.js';
import type { Replicas } from './replicas/replicas.js';
import { type Target, targetOf, targetsOf } from './target.js';

const MAX_GROUP_NAME_BYTES = 1024;

/** Of the text that a consumer stores with an offset. */
export const MAX_METADATA_LENGTH = 4096;

export function isGroupName(name: string): boolean {
  return name !== '' && Buffer.byteLength(name) <= MAX_GROUP_NAME_BYTES;
}

export function checkGroupName(name: string): void {
  if (!isGroupName(name)) {
    throw new TowpathError(
      'INVALID_NAME',
      `A group's name has 1 to ${MAX_GROUP_NAME_BYTES} bytes. Check it.`,
    );
  }
}

export function groupNotFound(name: string): TowpathError {
  return new TowpathError(
    'GROUP_NOT_FOUND',
    `There is no consumer group ${quote(name)}. See "towpath group list".`,
  );
}

export class ConsumerGroups {
  private readonly coordinators: LeaderRoles<Coordinator>;

  constructor(
    env: Pick<NodeEnv, 'clock' | 'random'>,
    private readonly metadata: Metadata,
    private readonly changes: MetadataChanges,
    replicas: Replicas,
  ) {
    const { state } = metadata;

    this.coordinators = new LeaderRoles(
      state,
      replicas,
      (replica, term) => new Coordinator(env, state, replica, term),
    );
  }

  /** The partitions of the topic that holds the groups. None until the first group is used. */
  get targets(): Target[] {
    const topic = this.metadata.state.topicsByName.get(GROUPS_TOPIC);

    return topic === undefined ? [] : targetsOf(topic);
  }

  /** The partition whose leader coordinates the group, or the transactional id. */
  targetOf(name: string): Target | undefined {
    const topic = this.metadata.state.topicsByName.get(GROUPS_TOPIC);

    return topic && targetOf(topic, partitionForKey(name, topic.placements.length));
  }

  /** The same, but it makes the topic if there is none. */
  async open(name: string, signal: AbortSignal, feature = 'A consumer group'): Promise<Target> {
    if (this.targetOf(name) === undefined) {
      await this.metadata.requireLevel(FeatureLevel.two, feature, signal);
      await this.changes.make({ case: 'openGroups', value: true }, signal);
    }

    return present(this.targetOf(name), 'the topic has been made');
  }

  coordinatorOf(name: string): Coordinator | Refusal {
    const target = this.targetOf(name);

    return isGroupName(name)
      ? ((target && this.coordinatorAt(target.group)) ?? 'NOT_COORDINATOR')
      : 'INVALID_GROUP_ID';
  }

  /** Of every partition that this node leads. */
  local(): Coordinator[] {
    return this.targets.flatMap(({ group }) => this.coordinatorAt(group) ?? []);
  }

  /** Nothing unless this node leads the partition. Its members' sessions start with it. */
  coordinatorAt(group: GroupId): Coordinator | undefined {
    return this.coordinators.at(group);
  }
}

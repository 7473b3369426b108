// The cluster's metadata, as every node derives it from the metadata log. Applying a command never fails: all
// checking is done by the leader, before it is appended.

import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { assert, present } from '../base/assert.js';
import { quote, TowpathError } from '../base/error.js';
import type { NodeId } from '../base/ids.js';
import {
  MetadataCommandSchema,
  MetadataSnapshotSchema,
  type StoredNode,
  type StoredTopic,
} from '../gen/towpath/internal/v1/metadata_pb.js';
import type { StateMachine } from '../replication/applier.js';
import { defaultSettings, settingsFromWire, type TopicSettings } from './topic-settings.js';

/** A retry is recognised for as long as its request is among this many latest changes. */
const MAX_SERVED_REQUESTS = 1024;

export interface TopicInfo {
  readonly id: number;
  readonly name: string;

  /** From 1, and one more with each change. */
  readonly revision: number;
  readonly settings: TopicSettings;

  /** For each partition, its replicas' nodes, the preferred leader first. */
  readonly placements: readonly (readonly NodeId[])[];
  readonly stored: StoredTopic;
}

export function topicNotFound(name: string): TowpathError {
  return new TowpathError(
    'TOPIC_NOT_FOUND',
    `There is no topic ${quote(name)}. Check the name, or create it with "towpath topic create".`,
  );
}

export class MetadataState implements StateMachine {
  /** Empty until the cluster has been founded. */
  clusterId = '';

  /** Ids are never reused, so one below this that no topic has belongs to a deleted topic. */
  nextTopicId = 1;

  /** Counts the changes that this process has seen. */
  version = 0;
  readonly nodes = new Map<NodeId, StoredNode>();
  readonly topicsById = new Map<number, TopicInfo>();
  readonly topicsByName = new Map<string, TopicInfo>();

  /** The topic that each recent request concerned, oldest first. */
  readonly servedRequests = new Map<string, number>();

  get partitionCount(): number {
    return [...this.topicsById.values()].reduce((total, topic) => total + topic.placements.length, 0);
  }

  /** The latest state of a topic that was known before. Throws if it has been deleted since. */
  latestOf({ id, name }: Pick<TopicInfo, 'id' | 'name'>): TopicInfo {
    const topic = this.topicsById.get(id);

    if (topic === undefined) {
      throw topicNotFound(name);
    }

    return topic;
  }

  isDeleted(topicId: number): boolean {
    return topicId >= 1 && topicId < this.nextTopicId && !this.topicsById.has(topicId);
  }

  apply({ payload }: { readonly payload: Uint8Array }): void {
    const { requestId, change } = fromBinary(MetadataCommandSchema, payload);

    assert(change.case !== undefined, 'a metadata command is one that this release knows');
    this.version += 1;

    switch (change.case) {
      case 'found':
        this.clusterId = change.value.clusterId;
        change.value.nodes.forEach((node) => this.nodes.set(node.id, node));
        break;
      case 'putNode':
        this.nodes.set(change.value.id, change.value);
        break;
      case 'putTopic':
        this.remember(requestId, this.putTopic(change.value).id);
        break;
      case 'deleteTopicId':
        this.topicsByName.delete(present(this.topicsById.get(change.value), 'a deleted topic existed').name);
        this.topicsById.delete(change.value);
        this.remember(requestId, change.value);
        break;
    }
  }

  snapshot(): Uint8Array {
    const snapshot = create(MetadataSnapshotSchema, {
      clusterId: this.clusterId,
      nextTopicId: this.nextTopicId,
      nodes: [...this.nodes.values()],
      topics: [...this.topicsById.values()].map((topic) => topic.stored),
      served: [...this.servedRequests].map(([requestId, topicId]) => ({ requestId, topicId })),
    });

    return toBinary(MetadataSnapshotSchema, snapshot);
  }

  restore(bytes: Uint8Array): void {
    const { clusterId, nextTopicId, nodes, topics, served } = fromBinary(MetadataSnapshotSchema, bytes);

    for (const table of [this.nodes, this.topicsById, this.topicsByName, this.servedRequests]) {
      table.clear();
    }

    this.version += 1;
    this.clusterId = clusterId;
    this.nextTopicId = Math.max(nextTopicId, 1);
    nodes.forEach((node) => this.nodes.set(node.id, node));
    topics.forEach((topic) => this.putTopic(topic));
    served.forEach(({ requestId, topicId }) => this.remember(requestId, topicId));
  }

  private putTopic(stored: StoredTopic): TopicInfo {
    const { id, name, settings } = present(stored.topic, 'a stored topic has its description');
    const topic: TopicInfo = {
      id,
      name,
      revision: stored.revision,
      settings: { ...defaultSettings(1), ...settingsFromWire(settings) },
      placements: stored.placements.map(({ replicas }) => replicas),
      stored,
    };

    this.topicsById.set(id, topic);
    this.topicsByName.set(name, topic);
    this.nextTopicId = Math.max(this.nextTopicId, id + 1);

    return topic;
  }

  private remember(requestId: string, topicId: number): void {
    if (requestId !== '') {
      this.servedRequests.set(requestId, topicId);
    }

    if (this.servedRequests.size > MAX_SERVED_REQUESTS) {
      this.servedRequests.delete(this.servedRequests.keys().next().value as string);
    }
  }
}

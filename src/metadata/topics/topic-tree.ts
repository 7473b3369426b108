// The topics of the cluster's metadata, and the sensitive fields that each inherits from those above it.

import { present } from '../../base/assert.js';
import { quote, TowpathError } from '../../base/error.js';
import { FeatureLevel } from '../../base/feature-level.js';
import { PrefixMap } from '../../base/prefix-map.js';
import { checkTopicName, isInScope, parentOf, type TreeScope } from '../../base/topic-name.js';
import type { LeftList, StoredTopic } from '../../gen/towpath/internal/v1/metadata_pb.js';
import { ImportState } from '../../gen/towpath/v1/admin_pb.js';
import {
  haveSameNames,
  type Inherited,
  inheritedBy,
  isSameList,
  joinFields,
  type ListOn,
  listsLeftBy,
  NO_FIELDS,
} from './inheritance.js';
import type { Placement } from '../cluster/placement.js';
import { defaultSettings, TOPIC_SETTINGS, type TopicSettings } from '../../settings/topic.js';

export interface TopicInfo {
  readonly id: number;
  readonly name: string;
  readonly application: string;

  /** From 1, and one more with each change. */
  readonly revision: number;
  readonly settings: TopicSettings;

  /** Its own sensitive fields, and those that it inherits. */
  readonly maskedFields: readonly string[];

  /** Set while only an import may write to it. */
  readonly importingSinceMs: number | undefined;

  /** One for each partition. */
  readonly placements: readonly Placement[];
  readonly stored: StoredTopic;
}

export function topicNotFound(name: string): TowpathError {
  return new TowpathError(
    'TOPIC_NOT_FOUND',
    `There is no topic ${quote(name)}. Check the name, or create it with "towpath topic create".`,
  );
}

export class TopicTree {
  /** Never falls. */
  featureLevel: number = FeatureLevel.one;

  /** Ids are never reused, so a lower one that no topic has belongs to a deleted one. */
  nextTopicId = 1;

  /** Counts the changes that this process has seen to topics, or to who may use them. */
  topicsVersion = 0;
  readonly topicsById = new Map<number, TopicInfo>();
  readonly topicsByName = new PrefixMap<TopicInfo>();

  /** By the name of the deleted topic. */
  leftLists = new Map<string, LeftList>();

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

  existingTopic(spelling: string): TopicInfo {
    const name = checkTopicName(spelling);
    const topic = this.topicsByName.get(name);

    if (topic === undefined) {
      throw topicNotFound(name);
    }

    return topic;
  }

  /** The nearest. */
  topicAbove(name: string): TopicInfo | undefined {
    const parent = parentOf(name);

    return parent === undefined ? undefined : (this.topicsByName.get(parent) ?? this.topicAbove(parent));
  }

  readonly listOn: ListOn = (name) => this.topicsByName.get(name)?.settings ?? this.leftLists.get(name);

  /** Nothing below level 2, where a partition may be led by a release that does not inherit. */
  inheritedBy(name: string): Inherited[] {
    return this.featureLevel < FeatureLevel.two ? [] : inheritedBy(name, this.listOn);
  }

  /** In name order. */
  topicsIn(root: string, scope: TreeScope): TopicInfo[] {
    const below = scope === 'topic' ? [] : this.topicsByName.startingWith(`${root}.`);

    return [this.topicsByName.get(root) ?? [], below]
      .flat()
      .filter(({ name }) => isInScope(name, root, scope));
  }

  protected changeTopic(stored: StoredTopic): TopicInfo {
    const before = this.listOn(stored.topic?.name ?? '') ?? NO_FIELDS;
    const topic = this.putTopic(stored);

    this.leftLists.delete(topic.name);

    if (!isSameList(before, topic.settings)) {
      this.passFieldsDown(1, this.topicsIn(topic.name, 'tree'));
    }

    return topic;
  }

  /** A higher revision is what makes a partition's leader put the fields in its log. */
  protected passFieldsDown(revisions = 1, topics: Iterable<TopicInfo> = this.topicsById.values()): void {
    for (const { name, settings, maskedFields, stored } of topics) {
      if (!haveSameNames(maskedFields, joinFields(settings.sensitiveFields, this.inheritedBy(name)))) {
        this.putTopic({ ...stored, revision: stored.revision + revisions });
      }
    }
  }

  protected putTopic(stored: StoredTopic): TopicInfo {
    const {
      id,
      name,
      application,
      settings: wire,
      import: mark,
    } = present(stored.topic, 'a stored topic has its description');
    const settings = { ...defaultSettings(1), ...TOPIC_SETTINGS.fromWire(wire) };
    const topic: TopicInfo = {
      id,
      name,
      application,
      revision: stored.revision,
      settings,
      maskedFields: joinFields(settings.sensitiveFields, this.inheritedBy(name)),
      importingSinceMs: mark && mark.state !== ImportState.FINISHED ? Number(mark.startTimeMs) : undefined,
      placements: stored.placements,
      stored,
    };

    this.topicsVersion += 1;
    this.topicsById.set(id, topic);
    this.topicsByName.set(name, topic);
    this.nextTopicId = Math.max(this.nextTopicId, id + 1);

    return topic;
  }

  protected removeTopics(topicIds: readonly number[]): void {
    const going = topicIds.map((id) => present(this.topicsById.get(id), 'a deleted topic existed'));

    for (const { id, name } of going) {
      this.topicsByName.delete(name);
      this.topicsById.delete(id);
      this.topicsVersion += 1;
    }

    if (this.featureLevel >= FeatureLevel.two) {
      const lists = [
        ...this.leftLists.values(),
        ...going.map(({ name, settings }) => ({ name, ...settings })),
      ];

      this.leftLists = listsLeftBy(lists, (name) => this.topicsByName.startingWith(`${name}.`).length > 0);
    }
  }
}

// Which partitions a Read covers, at its beginning and as topics come, grow and go.

import { refuse } from '../../access/permit.js';
import { quote, TowpathError } from '../../base/error.js';
import type { GroupId } from '../../base/ids.js';
import { scopeFromWire } from '../../base/scope-codec.js';
import { checkTopicName, isInScope, type TreeScope } from '../../base/topic-name.js';
import type { PartitionCursor, ReadRequest } from '../../gen/towpath/v1/broker_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import { type TopicInfo, topicNotFound } from '../../metadata/state.js';
import type { Caller } from '../gate.js';
import { type Target, targetOf, targetsOf } from '../target.js';

export interface ScopeChange {
  readonly added: Target[];
  readonly deletedTopicIds: number[];
}

export class ReadScope {
  /** The request's cursors, without those of deleted topics. */
  readonly cursors = new Map<GroupId, PartitionCursor>();

  /** As of the last change. Both stay as they are for a read of one topic. */
  deletionCount = 0;
  isStale = false;

  private readonly root: string;
  private readonly scope: TreeScope;
  private readonly partitions: ReadonlySet<number>;
  private readonly whyNotRead: (topic: TopicInfo) => string | undefined;

  /** For each topic that the client may hold cursors of, how many of its partitions have been considered. */
  private readonly known = new Map<number, number>();
  private topicsVersion = 0;
  private checkedVersion: number | undefined;
  private onlyTopic: TopicInfo | undefined;

  private constructor(
    private readonly metadata: Metadata,
    { permit }: Caller,
    request: ReadRequest,
  ) {
    this.root = checkTopicName(request.topic);
    this.scope = scopeFromWire(request.scope);
    this.partitions = new Set(request.partitions);
    this.whyNotRead = ({ name }) => permit.whyNotRead(name, request.tags);
  }

  /** Checks the request against current metadata. The first change then adds all that is in the scope. */
  static async open(
    metadata: Metadata,
    caller: Caller,
    request: ReadRequest,
    signal: AbortSignal,
  ): Promise<ReadScope> {
    const scope = new ReadScope(metadata, caller, request);
    const isStale =
      scope.scope === 'topic'
        ? await scope.findTopic(request, signal)
        : await scope.findTree(request, signal);

    request.cursors.forEach((cursor) => scope.placeCursor(cursor, isStale));
    caller.require(() => scope.checkGrants());

    return scope;
  }

  /** Whether the topic is gone, and the read goes on without it. */
  hasDropped({ topic }: Target): boolean {
    return this.scope !== 'topic' && this.metadata.state.isDeleted(topic.id);
  }

  /** What has changed since the last call. Throws if the only topic has been deleted. */
  takeChange(): ScopeChange {
    const { state } = this.metadata;
    const { known, partitions, onlyTopic } = this;
    const topics = onlyTopic
      ? [state.latestOf(onlyTopic)]
      : state.topicsIn(this.root, this.scope).filter((topic) => !this.whyNotRead(topic));
    const deletedTopicIds = [...known.keys()].filter((id) => state.isDeleted(id));
    const added = topics
      .filter(({ id, placements }) => placements.length !== known.get(id))
      .flatMap((topic) => targetsOf(topic).slice(known.get(topic.id)))
      .filter(({ partition }) => partitions.size === 0 || partitions.has(partition));

    deletedTopicIds.forEach((id) => known.delete(id));
    topics.forEach(({ id, placements }) => known.set(id, placements.length));
    this.topicsVersion = state.topicsVersion;
    this.deletionCount = onlyTopic ? 0 : this.countDeletions();
    this.isStale = this.mayMissTopics;

    return { added, deletedTopicIds };
  }

  untilChanged(signal: AbortSignal): Promise<void> {
    const { state, group } = this.metadata;

    return group.until(
      () => state.topicsVersion !== this.topicsVersion || this.mayMissTopics !== this.isStale,
      signal,
    );
  }

  /** A topic that the caller may not read is passed over, but one that the read has taken in ends it. */
  private checkGrants(): void {
    const { topicsById, topicsVersion } = this.metadata.state;

    if (topicsVersion !== this.checkedVersion) {
      for (const id of [this.onlyTopic?.id ?? 0, ...this.known.keys()]) {
        const topic = topicsById.get(id);

        refuse(topic && this.whyNotRead(topic));
      }

      this.checkedVersion = topicsVersion;
    }
  }

  private get mayMissTopics(): boolean {
    return this.scope !== 'topic' && this.metadata.group.isStale;
  }

  /** The same on every node that has come equally far, as ids are never reused. */
  private countDeletions(): number {
    const { nextTopicId, topicsById } = this.metadata.state;

    return nextTopicId - 1 - topicsById.size;
  }

  /** Resolves with whether the metadata may be stale. */
  private async findTopic({ partitions }: ReadRequest, signal: AbortSignal): Promise<boolean> {
    const { topic, isStale } = await this.metadata.topic(this.root, signal, partitions);

    partitions.forEach((partition) => targetOf(topic, partition));
    this.onlyTopic = topic;

    return isStale;
  }

  /** Resolves with whether the metadata may be stale. */
  private async findTree({ resume, deletionCount }: ReadRequest, signal: AbortSignal): Promise<boolean> {
    const { isStale } = await this.metadata.refresh(signal);

    if (!resume && this.metadata.state.topicsIn(this.root, 'tree').length === 0) {
      throw isStale ? this.cannotAsk(`no topic at or below ${quote(this.root)}`) : topicNotFound(this.root);
    }

    if (resume && isStale && this.countDeletions() < deletionCount) {
      throw this.cannotAsk('less of the topics than the read does');
    }

    return isStale;
  }

  private placeCursor(cursor: PartitionCursor, isStale: boolean): void {
    const { state } = this.metadata;
    const { root, scope } = this;
    const { topicId, partition } = cursor;
    const topic = topicId === 0 ? state.topicsByName.get(root) : state.topicsById.get(topicId);

    if (state.isDeleted(topicId) && scope === 'topic') {
      throw new TowpathError(
        'TOPIC_NOT_FOUND',
        `Topic ${quote(root)} was deleted during the read. Start a new one.`,
      );
    }

    if (state.isDeleted(topicId)) {
      this.known.set(topicId, 0);

      return;
    }

    if (isStale && topic?.placements[partition] === undefined) {
      throw this.cannotAsk(`no partition ${partition} of the topic that a cursor names`);
    }

    if (topic === undefined || !isInScope(topic.name, root, scope)) {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        `A cursor has the topic id ${topicId}, which is not in the read's scope. Give an id that the read opened.`,
      );
    }

    // The denial does not name the topic, as any id can be tried.
    refuse(
      this.whyNotRead(topic) &&
        `A cursor has the topic id ${topicId}, which takes a subscribe grant that the caller does not have.`,
    );

    // The topic may be deleted before the first change, which must then say so.
    this.known.set(topic.id, 0);
    this.cursors.set(targetOf(topic, partition).group, cursor);
  }

  private cannotAsk(knowledge: string): TowpathError {
    return new TowpathError(
      'NO_LEADER',
      `The node knows ${knowledge}, and cannot ask. ${this.metadata.group.notLeading().message}`,
    );
  }
}

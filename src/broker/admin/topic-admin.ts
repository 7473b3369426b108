// The admin calls for topics.

import { create } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { quote } from '../../base/error.js';
import { FeatureLevel } from '../../base/feature-level.js';
import { retry } from '../../base/retry.js';
import { checkTopicName, isReserved, normalizeTopicName, type TreeScope } from '../../base/topic-name.js';
import { throwIfAborted, withTimeout } from '../../base/wait.js';
import type { Clock } from '../../env/clock.js';
import { RightsSchema } from '../../gen/towpath/v1/access_pb.js';
import * as admin from '../../gen/towpath/v1/admin_pb.js';
import { checkNewFields } from '../../metadata/topics/decide-subtree.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { TopicInfo } from '../../metadata/state.js';
import type { PeerCalls } from '../../peer/calls.js';
import { endpointsOf } from '../endpoints.js';
import type { Context, Handlers } from '../rpc/handler.js';
import type { MetadataChanges } from '../metadata-changes.js';
import type { ReadPath } from '../read/read-path.js';
import type { Routes } from '../routes.js';
import { type Target, targetsOf } from '../target.js';
import { compareTopic } from './compare-topic.js';
import { mapTargets, savedButUnsettled } from './fan-out.js';
import { pageOf } from './paging.js';

const LEADER_PATIENCE_MS = 1000;
const LEVEL_TWO_TIMES = [
  'dedupeWindowMs',
  'tombstoneRetentionMs',
  'minCompactionLagMs',
  'maxCompactionLagMs',
] as const;

type Change = admin.CreateTopicRequest | admin.UpdateTopicRequest;

/** The topics that a request can bear on. */
function scopeOf(request: Change): TreeScope {
  const { sensitiveFields, exemptSubtopics } = request.settings ?? {};
  const paths = 'updateMask' in request ? request.updateMask?.paths : undefined;
  const isNamed = paths?.some((path) => /sensitive_fields|exempt_subtopics/.test(path));

  return sensitiveFields || exemptSubtopics || isNamed ? 'tree' : 'topic';
}

export class TopicAdmin {
  constructor(
    private readonly clock: Clock,
    private readonly metadata: Metadata,
    private readonly changes: MetadataChanges,
    private readonly reads: ReadPath,
    private readonly routes: Routes,
    private readonly calls: PeerCalls,
  ) {}

  get handlers(): Handlers<
    'createTopic' | 'updateTopic' | 'deleteTopic' | 'getTopic' | 'listTopics' | 'listBranches'
  > {
    return {
      createTopic: (request, context) => this.create(request, context),
      updateTopic: (request, context) => this.update(request, context),
      deleteTopic: (request, context) => this.delete(request, context),
      getTopic: (request, context) => this.get(request, context),
      listTopics: (request, context) => this.list(request, context),
      listBranches: (request, context) => this.listBranches(request, context),
    };
  }

  async create(
    request: admin.CreateTopicRequest,
    { caller, signal }: Context,
  ): Promise<admin.CreateTopicResponse> {
    const name = checkTopicName(request.name);
    const change = { case: 'createTopic', value: request } as const;
    const asking = { requestId: request.requestId, author: caller.authorFor(name) };

    await this.checkLevel(name, request, signal);

    const { subjectId, changed } = await this.changes.make(change, signal, asking);
    const topic = await this.settle({ id: subjectId, name }, scopeOf(request), signal);
    const description = this.describe(topic);

    return create(admin.CreateTopicResponseSchema, {
      topic: description,
      created: changed,
      differences: changed ? [] : compareTopic(request, topic, description.ownerRights),
    });
  }

  async update(
    request: admin.UpdateTopicRequest,
    { caller, signal }: Context,
  ): Promise<admin.UpdateTopicResponse> {
    const name = checkTopicName(request.name);
    const asking = { requestId: request.requestId, author: caller.authorFor(name) };

    await this.checkLevel(name, request, signal);

    // Any node may mask the error of a delivery, so all are told.
    const { subjectId } = await this.changes.makeEverywhere(
      { case: 'updateTopic', value: request },
      signal,
      asking,
    );
    const topic = await this.settle({ id: subjectId, name }, scopeOf(request), signal);

    return create(admin.UpdateTopicResponseSchema, { topic: this.describe(topic) });
  }

  async delete(request: admin.DeleteTopicRequest, { signal }: Context): Promise<admin.DeleteTopicResponse> {
    checkTopicName(request.name);
    await this.changes.make({ case: 'deleteTopic', value: request }, signal, {
      requestId: request.requestId,
    });

    return create(admin.DeleteTopicResponseSchema);
  }

  async get({ name }: admin.GetTopicRequest, { signal }: Context): Promise<admin.GetTopicResponse> {
    const { topic, isStale } = await this.metadata.topic(name, signal);
    const partitions = await Promise.all(
      targetsOf(topic).map((target) => this.describePartition(target, signal)),
    );

    return create(admin.GetTopicResponseSchema, {
      topic: this.describe(topic),
      partitions,
      stale: isStale,
      endpoints: endpointsOf(this.metadata, this.routes),
    });
  }

  async list(
    request: admin.ListTopicsRequest,
    { caller, signal }: Context,
  ): Promise<admin.ListTopicsResponse> {
    const { isStale } = await this.metadata.refresh(signal);
    const matches = this.visibleTo(caller, normalizeTopicName(request.prefix));
    const { items, nextPageToken } = pageOf(matches, ({ name }) => name, request);

    return create(admin.ListTopicsResponseSchema, {
      topics: items.map((topic) => this.describe(topic)),
      nextPageToken,
      stale: isStale,
    });
  }

  async listBranches(
    request: admin.ListBranchesRequest,
    { caller, signal }: Context,
  ): Promise<admin.ListBranchesResponse> {
    const { isStale } = await this.metadata.refresh(signal);
    const prefix = normalizeTopicName(request.prefix);
    const branches = new Map<string, { name: string; topic?: TopicInfo; descendantCount: number }>();

    for (const topic of this.visibleTo(caller, prefix)) {
      const levelEnd = topic.name.indexOf('.', prefix.length);
      const name = levelEnd < 0 ? topic.name : topic.name.slice(0, levelEnd);
      const branch = branches.get(name) ?? { name, descendantCount: 0 };

      branches.set(
        name,
        levelEnd < 0 ? { ...branch, topic } : { ...branch, descendantCount: branch.descendantCount + 1 },
      );
    }

    const { items, nextPageToken } = pageOf([...branches.values()], ({ name }) => name, request);

    return create(admin.ListBranchesResponseSchema, {
      branches: items.map(({ topic, ...branch }) => ({ ...branch, topic: topic && this.describe(topic) })),
      nextPageToken,
      total: branches.size,
      stale: isStale,
    });
  }

  private visibleTo({ permit }: Context['caller'], prefix: string): TopicInfo[] {
    return [...this.metadata.state.topicsByName.values()].filter(
      ({ name }) => name.startsWith(prefix) && !isReserved(name) && permit.maySee(name),
    );
  }

  describe({ name, application, stored }: TopicInfo): admin.Topic {
    const { state } = this.metadata;
    const grant = state.access.nearestGrant(name, `app ${application}`);

    return {
      ...present(stored.topic, 'a stored topic has its description'),
      ownerRights: grant?.rights ?? create(RightsSchema),
      inheritedSensitiveFields: state
        .inheritedBy(name)
        .map(({ topic, names }) => create(admin.InheritedFieldsSchema, { topic, names: [...names] })),
    };
  }

  private async describePartition(target: Target, signal: AbortSignal): Promise<admin.Partition> {
    const { replicas, move } = target.placement;
    const partition = { id: target.partition, replicas, movingTo: move?.target };

    try {
      const found = await this.reads.seek(target, { at: 'start' }, signal);
      const { offset, endOffset, isStale, leader, openTransaction, scheduledCount } = found;

      return create(admin.PartitionSchema, {
        ...partition,
        leader,
        startOffset: BigInt(offset),
        endOffset: BigInt(endOffset),
        stale: isStale,
        openTransaction,
        scheduledCount: BigInt(scheduledCount),
      });
    } catch {
      throwIfAborted(signal);

      return create(admin.PartitionSchema, { ...partition, stale: true });
    }
  }

  /** A metadata leader of the older release would drop an exemption without a word, and take any field's name. */
  private async checkLevel(name: string, { settings }: Change, signal: AbortSignal): Promise<void> {
    const { metadata } = this;
    const fields = settings?.sensitiveFields?.names.map((field) => field.trim()) ?? [];

    if (fields.length > 0 && metadata.state.featureLevel < FeatureLevel.two) {
      await metadata.refresh(signal);
      checkNewFields(metadata, name, fields);
    }

    if (settings?.exemptSubtopics?.names.length) {
      await metadata.requireLevel(FeatureLevel.two, 'An exempt subtopic', signal);
    }

    if ((settings?.cleanup ?? 0) > admin.Cleanup.DELETE) {
      await metadata.requireLevel(FeatureLevel.two, 'A compacted topic', signal);
    }

    if (LEVEL_TWO_TIMES.some((setting) => settings?.[setting] !== undefined)) {
      await metadata.requireLevel(
        FeatureLevel.two,
        'A dedupe window, a tombstone retention or a compaction lag',
        signal,
      );
    }
  }

  /** Waits until every partition in the scope has a leader that has committed its topic's settings. */
  async settle(
    known: Pick<TopicInfo, 'id' | 'name'>,
    scope: TreeScope,
    signal: AbortSignal,
  ): Promise<TopicInfo> {
    const { clock, metadata, routes, calls } = this;
    const { state } = metadata;

    const settleOne = (target: Target): Promise<unknown> =>
      retry(clock, signal, async () => {
        // Asking again and again would take time from the opening of a thousand. A failed attempt names the cause.
        await withTimeout(clock, LEADER_PATIENCE_MS, [signal], (limit) =>
          routes.untilLed(target, limit),
        ).catch(() => {});

        const revision = state.topicsById.get(target.topic.id)?.revision;
        const request = { group: BigInt(target.group), revision };

        // A topic that has been deleted meanwhile takes no more writes.
        return revision && routes.onLeader(target, (leader) => calls.call(leader, 'settle', request, signal));
      });

    try {
      const topic = state.latestOf(known);

      await mapTargets(state.topicsIn(topic.name, scope).flatMap(targetsOf), settleOne);
      state.latestOf(known);

      return topic;
    } catch (error) {
      throw savedButUnsettled(`Topic ${quote(known.name)}`, error, 'TOPIC_NOT_FOUND');
    }
  }
}

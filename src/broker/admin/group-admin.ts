// The admin calls for the consumer groups of Kafka's clients.

import { create } from '@bufbuild/protobuf';
import { refuse } from '../../access/permit.js';
import { quote, TowpathError } from '../../base/error.js';
import { type GroupId, type NodeId, partitionOf, topicIdOf } from '../../base/ids.js';
import { retry } from '../../base/retry.js';
import { checkTopicName } from '../../base/topic-name.js';
import { throwIfAborted } from '../../base/wait.js';
import type { Clock } from '../../env/clock.js';
import {
  type Author,
  AuthorSchema,
  type DescribeGroupResponse,
} from '../../gen/towpath/internal/v1/peer_pb.js';
import * as wire from '../../gen/towpath/v1/group_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { PeerCalls } from '../../peer/calls.js';
import { checkGroupName, type ConsumerGroups, groupNotFound } from '../consumer-groups.js';
import type { Caller } from '../gate.js';
import type { ReadPath } from '../read/read-path.js';
import type { Attachment } from '../read/cursor.js';
import type { Routes } from '../routes.js';
import type { Context, Handlers } from '../rpc/handler.js';
import { type Target, targetOf, targetsOf } from '../target.js';
import { mapTargets } from './fan-out.js';
import { MAX_PAGE_SIZE, pageOf } from './paging.js';
import type { SeekPlanner } from './subscription-plan.js';

/** The start and the end of each partition that one call has asked about. */
type KnownBounds = Map<GroupId, Promise<Attachment | undefined>>;

export function authorOf({ principal, permit }: Caller): Author {
  return create(AuthorSchema, { id: principal.id, admin: permit.isAdmin });
}

export class GroupAdmin {
  constructor(
    private readonly clock: Clock,
    private readonly metadata: Metadata,
    private readonly groups: ConsumerGroups,
    private readonly planner: SeekPlanner,
    private readonly reads: ReadPath,
    private readonly routes: Routes,
    private readonly calls: PeerCalls,
  ) {}

  get handlers(): Handlers<'listGroups' | 'getGroup' | 'seekGroup' | 'deleteGroup'> {
    return {
      listGroups: (request, context) => this.list(request, context),
      getGroup: async ({ name }, context) => ({
        group: await this.describe(await this.current(name, context), context),
      }),
      seekGroup: (request, context) => this.seek(request, context),
      deleteGroup: async ({ name }, context) =>
        this.change(await this.current(name, context), { deletes: true }, context),
    };
  }

  private async list(request: wire.ListGroupsRequest, context: Context): Promise<wire.ListGroupsResponse> {
    const { signal, caller } = context;
    const { prefix, pageToken: after } = request;
    const asking = { author: authorOf(caller), prefix, after, limit: MAX_PAGE_SIZE + 1 };
    const bounds: KnownBounds = new Map();
    const groups: wire.Group[] = [];

    await this.metadata.refresh(signal);

    const lists = await mapTargets(this.groups.targets, (target) =>
      this.onCoordinator(target, signal, (node, group) =>
        this.calls.call(node, 'listGroupNames', { ...asking, group }, signal),
      ),
    );
    const { items, nextPageToken } = pageOf(
      lists.flatMap(({ names }) => names),
      (name) => name,
      request,
    );

    for (const name of items) {
      try {
        groups.push({ ...(await this.describe(name, context, bounds)), partitions: [] });
      } catch (error) {
        if (TowpathError.from(error).reason !== 'GROUP_NOT_FOUND') {
          throw error;
        }
      }
    }

    return create(wire.ListGroupsResponseSchema, { groups, nextPageToken });
  }

  private async seek(
    { to, topic, partition, ...request }: wire.SeekGroupRequest,
    context: Context,
  ): Promise<wire.SeekGroupResponse> {
    const { signal, caller } = context;
    const name = await this.current(request.name, context);
    const { state } = this.metadata;

    // A denial comes first, so that it does not tell whether there is such a topic.
    refuse(topic === '' ? undefined : caller.permit.whyNot('subscribe', checkTopicName(topic)));

    const known = topic === '' ? (await this.fetch(name, context)).offsets : [];
    const topics =
      topic === ''
        ? [
            ...new Set(
              known.flatMap((offset) => state.topicsById.get(topicIdOf(Number(offset.partition))) ?? []),
            ),
          ]
        : [state.existingTopic(topic)];
    const targets = topics
      .flatMap(targetsOf)
      .filter((target) => target.partition === (partition ?? target.partition));

    topics.forEach((each) => refuse(caller.permit.whyNot('subscribe', each.name)));

    if (to?.at.case === undefined) {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        'A seek needs a position. Give the start, the end, an offset or a time.',
      );
    }

    if (targets.length === 0 && partition !== undefined) {
      throw new TowpathError('PARTITION_NOT_FOUND', `Group ${quote(name)} reads no partition ${partition}.`);
    }

    if (topics.length === 0 || (topics.length > 1 && to.at.case.startsWith('offset'))) {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        `Group ${quote(name)} has offsets in ${topics.length} topics, and this seek needs one. Name it with --topic.`,
      );
    }

    const steps = await this.planner.planSteps(targets, () => to, signal);
    const offsets = steps.map(({ group, toOffset }) => ({
      partition: group ?? 0n,
      offset: toOffset,
      leaderEpoch: -1,
    }));

    await this.groups.open(name, signal);
    await this.change(name, { offsets }, context);

    return create(wire.SeekGroupResponseSchema, { group: await this.describe(name, context) });
  }

  /** Checks the name, and resolves with it once the metadata is current. */
  private async current(name: string, { signal }: Context): Promise<string> {
    checkGroupName(name);
    await this.metadata.becomeCurrent(signal);

    return name;
  }

  private async describe(
    name: string,
    context: Context,
    bounds: KnownBounds = new Map(),
  ): Promise<wire.Group> {
    const { state } = this.metadata;
    const { offsets, ownerId, ...found } = await this.fetch(name, context);
    const committed = offsets.flatMap(({ partition, offset }) => {
      const topic = state.topicsById.get(topicIdOf(Number(partition)));

      return topic && context.caller.permit.maySee(topic.name)
        ? { ...targetOf(topic, partitionOf(Number(partition))), offset }
        : [];
    });
    const partitions = await mapTargets(committed, async (target) => {
      const known = await this.boundsOf(target, bounds, context.signal);
      const lag = known && (await this.lagOf(target, known, context.signal));

      return create(wire.GroupPartitionSchema, {
        topic: target.topic.name,
        partition: target.partition,
        committedOffset: target.offset,
        endOffset: known && BigInt(known.endOffset),
        lag: lag === undefined ? undefined : BigInt(lag),
      });
    });

    return create(wire.GroupSchema, {
      name,
      state: found.state,
      owner: state.access.principalsById.get(ownerId)?.name,
      members: found.members,
      lag: partitions.reduce((total, { lag = 0n }) => total + lag, 0n),
      partitions: partitions.sort(
        (left, right) =>
          Number(left.topic > right.topic) - Number(left.topic < right.topic) ||
          left.partition - right.partition,
      ),
    });
  }

  private async lagOf(
    target: Target & { offset: bigint },
    start: Attachment,
    signal: AbortSignal,
  ): Promise<number | undefined> {
    try {
      return (await this.reads.backlogFrom(target, start, Number(target.offset), signal)).count;
    } catch {
      throwIfAborted(signal);

      return undefined;
    }
  }

  private boundsOf(target: Target, known: KnownBounds, signal: AbortSignal): Promise<Attachment | undefined> {
    const bounds =
      known.get(target.group) ??
      this.reads.seek(target, { at: 'start' }, signal).catch(() => {
        throwIfAborted(signal);

        return undefined;
      });

    known.set(target.group, bounds);

    return bounds;
  }

  private fetch(name: string, { caller, signal }: Context): Promise<DescribeGroupResponse> {
    return this.onCoordinator(this.targetOf(name), signal, (node, group) =>
      this.calls.call(node, 'describeGroup', { group, name, author: authorOf(caller) }, signal),
    );
  }

  private async change(
    name: string,
    change: { deletes?: boolean; offsets?: { partition: bigint; offset: bigint; leaderEpoch: number }[] },
    { caller, signal }: Context,
  ): Promise<void> {
    await this.onCoordinator(this.targetOf(name), signal, (node, group) =>
      this.calls.call(node, 'changeGroup', { ...change, group, name, author: authorOf(caller) }, signal),
    );
  }

  private targetOf(name: string): Target {
    const target = this.groups.targetOf(name);

    if (target === undefined) {
      throw groupNotFound(name);
    }

    return target;
  }

  private onCoordinator<T>(
    target: Target,
    signal: AbortSignal,
    call: (node: NodeId, group: bigint) => Promise<T>,
  ): Promise<T> {
    this.metadata.state.checkIsOpen();

    return retry(this.clock, signal, () =>
      this.routes.onLeader(target, (node) => call(node, BigInt(target.group))),
    );
  }
}

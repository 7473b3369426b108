// Decides the changes to topics.

import { create } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { quote, someOf, TowpathError } from '../../base/error.js';
import { FeatureLevel } from '../../base/feature-level.js';
import { groupIdOf } from '../../base/ids.js';
import { checkTopicName, GROUPS_TOPIC, isInScope, isReserved } from '../../base/topic-name.js';
import { DAY_MS, MIB } from '../../base/units.js';
import { StoredTopicSchema } from '../../gen/towpath/internal/v1/metadata_pb.js';
import {
  type CreateTopicRequest,
  type DeleteTopicRequest,
  type Topic,
  TopicSchema,
  TopicSettingsSchema,
  type UpdateTopicRequest,
} from '../../gen/towpath/v1/admin_pb.js';
import { DEFAULT_APPLICATION } from '../access/access-state.js';
import { decideGrantsOfDeleted, decideOwnerGrant } from '../access/decide-grant.js';
import { checkPartitionQuota } from '../access/quota.js';
import { checkList, initialList, withinLimitsOf } from './decide-subtree.js';
import { type DecisionContext, type Decision, removal } from '../decision.js';
import { requireFeatureLevel } from '../feature-level.js';
import { changesByMask } from '../field-mask.js';
import { invalidSetting } from '../../settings/invalid-setting.js';
import { checkNoCycle } from './flows.js';
import { planMoves } from '../cluster/layout.js';
import { destinationOf, type Placement } from '../cluster/placement.js';
import { placePartitions } from '../cluster/planner.js';
import { type MetadataState, type TopicInfo, topicNotFound } from '../state.js';
import { deadLetterTopicName, type SubscriptionInfo } from '../subscriptions/subscription-info.js';
import {
  checkCompactionLags,
  defaultSettings,
  TOPIC_SETTINGS,
  type TopicSettings,
} from '../../settings/topic.js';

/** Every partition costs heartbeats, and the whole metadata must fit one peer frame. */
const MAX_CLUSTER_PARTITIONS = 10_000;

/** A letter holds a whole record of any size, and says where it came from. */
const DEAD_LETTER_SETTINGS = { partitions: 2, retentionMs: 14 * DAY_MS, maxMessageBytes: 9 * MIB };

/** A group stays with its partition, so the count never changes. A start replays the open segment. */
const GROUPS_SETTINGS = { partitions: 8, segmentBytes: 4 * MIB };

export function decideCreateTopic(context: DecisionContext, request: CreateTopicRequest): Decision {
  const { state, author } = context;
  const name = checkTopicName(request.name);
  const parent = author.manages ? undefined : state.topicAbove(name);
  const application = state.access.existingApplication(
    request.ownership?.application || (parent?.application ?? DEFAULT_APPLICATION),
  ).name;
  const given = TOPIC_SETTINGS.fromWire(request.settings);
  const asked = { ...defaultSettings(state.activeNodes.length), ...given };
  const existing = state.topicsByName.get(name);

  TOPIC_SETTINGS.check(asked);
  checkCompactionLags(asked);

  if (existing !== undefined && request.ifNotExists) {
    return { subjectId: existing.id };
  }

  if (existing !== undefined) {
    throw new TowpathError(
      'TOPIC_EXISTS',
      `Topic ${quote(name)} already exists. Use it, or choose another name.`,
    );
  }

  if (parent !== undefined && application !== parent.application) {
    throw new TowpathError(
      'PERMISSION_DENIED',
      `A subtopic of ${quote(parent.name)} belongs to ${quote(parent.application)}. Another owner takes a manage grant.`,
    );
  }

  const settings = {
    ...(parent === undefined ? asked : withinLimitsOf(parent, asked, given)),
    ...initialList(state, name, asked),
  };

  TOPIC_SETTINGS.check(settings);
  checkList(context, name, settings);
  checkRoom(state, settings.replicas);

  const topic = { ...newTopic(context, name), application };

  // One who may only publish above has no grant to give.
  return {
    ...putTopic(context, topic, { ...settings, ...decideLogTopic(context, name, given) }, undefined),
    access: author.manages
      ? decideOwnerGrant(state.access, { name, application }, request.ownership)
      : undefined,
  };
}

function checkRoom({ activeNodes: { length: count }, nodes }: MetadataState, replicas: number): void {
  const kind = count < nodes.size ? 'active node' : 'node';

  if (replicas > count) {
    throw new TowpathError(
      'NOT_ENOUGH_NODES',
      `${replicas} replicas need as many nodes, and the cluster has ${count} ${kind}${count === 1 ? '' : 's'}. ` +
        `Ask for at most ${count}.`,
    );
  }
}

/** What follows from a request that names a log topic. One that was named earlier may since have been deleted. */
function decideLogTopic(
  context: DecisionContext,
  name: string,
  { logTopic, logging = true }: Partial<TopicSettings>,
): Partial<TopicSettings> {
  if (logTopic === undefined || logTopic === '') {
    return {};
  }

  const { state } = context;

  checkNoCycle(
    context,
    { root: name, scope: 'topic', into: logTopic },
    { topicId: state.topicsByName.get(name)?.id },
  );

  if (!state.topicsByName.has(logTopic)) {
    throw invalidSetting(
      `The log topic ${quote(logTopic)} does not exist. Create it first with "towpath topic create".`,
    );
  }

  return { logTopic, logging };
}

/** Dead letters are kept as safely as the topic that they come from, and as is usual where there are nodes enough. */
export function decideDeadLetters(context: DecisionContext, subscriptionId: number): Decision {
  const { state } = context;
  const subscription = state.subscriptionsById.get(subscriptionId);
  const name = deadLetterTopicName(subscriptionId);

  if (subscription === undefined || state.topicsByName.has(name)) {
    return { subjectId: 0 };
  }

  const { replicas } = state.existingTopic(subscription.topic).settings;
  const usual = defaultSettings(Infinity);
  const settings = { ...usual, ...DEAD_LETTER_SETTINGS, replicas: Math.max(replicas, usual.replicas) };

  return putTopic(context, newTopic(context, name), settings, undefined);
}

/** It gets the usual number of replicas as soon as there are nodes enough. */
export function decideGroupsTopic(context: DecisionContext): Decision {
  const settings = { ...defaultSettings(Infinity), ...GROUPS_SETTINGS };

  return context.state.topicsByName.has(GROUPS_TOPIC)
    ? { subjectId: 0 }
    : putTopic(context, newTopic(context, GROUPS_TOPIC), settings, undefined);
}

export function decideDeleteTopic({ state, wallMs }: DecisionContext, request: DeleteTopicRequest): Decision {
  const name = checkTopicName(request.name);
  const scope = request.recursive ? 'tree' : 'topic';
  const topics = state.topicsIn(name, scope);
  const below = state.subscriptions.atOrBelow(name);
  const blockers = below.filter(({ expireTimeMs }) => wallMs < expireTimeMs);

  if (topics.length === 0) {
    throw topicNotFound(name);
  }

  if (blockers.length > 0 && !request.force) {
    throw topicInUse(name, blockers);
  }

  const subscriptions = below.filter(({ topic }) => isInScope(topic, name, scope));

  return {
    subjectId: 0,
    change: removal(state, topics, subscriptions),
    access: decideGrantsOfDeleted(state, topics),
  };
}

function topicInUse(name: string, blockers: readonly SubscriptionInfo[]): TowpathError {
  const named = blockers.map((blocker) => `${quote(blocker.name)} on ${quote(blocker.topic)}`);

  return new TowpathError(
    'TOPIC_IN_USE',
    `Topic ${quote(name)} cannot be deleted while it or a subtopic has subscriptions: ${someOf(named)}. ` +
      'Delete those first, or use --force.',
  );
}

function newTopic({ state, wallMs }: DecisionContext, name: string): Topic {
  return create(TopicSchema, {
    name,
    id: state.nextTopicId,
    application: DEFAULT_APPLICATION,
    createTimeMs: BigInt(wallMs),
  });
}

export function decideUpdateTopic(context: DecisionContext, request: UpdateTopicRequest): Decision {
  const { state } = context;
  const current = state.existingTopic(request.name);
  const given = TOPIC_SETTINGS.fromWire(request.settings);
  const changes = changesByMask(
    TopicSettingsSchema,
    request.updateMask,
    given,
    defaultSettings(state.activeNodes.length),
  );
  const settings = {
    ...current.settings,
    ...changes,
    ...decideLogTopic(context, current.name, changes),
  };

  TOPIC_SETTINGS.check(settings);
  checkCompactionLags(settings);
  checkList(context, current.name, settings);

  if (settings.partitions < current.settings.partitions) {
    throw invalidSetting(
      `Topic ${quote(current.name)} has ${current.settings.partitions} partitions, and can only get more. ` +
        'For fewer, create another topic.',
    );
  }

  if (settings.replicas !== current.settings.replicas) {
    checkRoom(state, settings.replicas);
  }

  const { ownership } = request;
  const { name, application: formerOwner } = current;
  const application = state.access.existingApplication(ownership?.application || formerOwner).name;
  const topic = { ...present(current.stored.topic, 'a stored topic has its description'), application };

  // To name the log topic again is to take over the writing to it.
  const loggerId = changes.logTopic === undefined ? current.stored.loggerId : context.author.id;

  return {
    ...putTopic(context, topic, settings, current, loggerId),
    access: ownership && decideOwnerGrant(state.access, { name, application, formerOwner }, ownership),
  };
}

/** The topic's placements, with a move for each that has another number of replicas than this. */
function resized({ state, isUp }: DecisionContext, topic: TopicInfo, replicas: number): readonly Placement[] {
  if (replicas === topic.settings.replicas) {
    return topic.placements;
  }

  const replicasOf = (other: TopicInfo): number => (other === topic ? replicas : other.settings.replicas);
  const moves = planMoves(state, 'refit', { nodes: state.activeNodes, isUp, replicasOf });
  const moved = new Map(moves.map(({ group, placement }) => [Number(group), placement]));

  return topic.placements.map(
    (placement, partition) => moved.get(groupIdOf(topic.id, partition)) ?? placement,
  );
}

function putTopic(
  context: DecisionContext,
  topic: Topic,
  settings: TopicSettings,
  current: TopicInfo | undefined,
  loggerId = context.author.id,
): Decision {
  const { state, isUp } = context;
  const kept = current === undefined ? [] : resized(context, current, settings.replicas);
  const count = settings.partitions - kept.length;

  if (settings.cleanup !== 'delete') {
    requireFeatureLevel(context, FeatureLevel.two, 'A compacted topic');
  }

  // The limit must not keep a failing message from its dead letter.
  if (count > 0 && state.partitionCount + count > MAX_CLUSTER_PARTITIONS && !isReserved(topic.name)) {
    throw new TowpathError(
      'LIMIT_REACHED',
      `The cluster has ${state.partitionCount} of at most ${MAX_CLUSTER_PARTITIONS} partitions. ` +
        'Ask for fewer, or delete a topic.',
    );
  }

  const added = placePartitions({
    nodes: state.activeNodes,
    sites: state.sites,
    isUp,
    cluster: state.tally,
    topicPlacements: kept.map(destinationOf),
    count,
    replicas: Math.min(settings.replicas, state.activeNodes.length),
    needsAll: settings.syncReplication,
  });
  const stored = create(StoredTopicSchema, {
    topic: { ...topic, settings: TOPIC_SETTINGS.toWire(settings) },
    loggerId,
    creatorId: current?.stored.creatorId ?? (state.featureLevel >= FeatureLevel.two ? context.author.id : 0),
    firstOffsets: current?.stored.firstOffsets,
    earlierPartitionCounts: [
      ...(current?.stored.earlierPartitionCounts ?? []),
      ...(current && count > 0 && state.featureLevel >= FeatureLevel.two ? [kept.length] : []),
    ],
    revision: (current?.revision ?? 0) + 1,
    placements: [...kept, ...added.map((replicas) => ({ replicas: [...replicas] }))],
  });

  checkPartitionQuota(state, stored, current?.stored);

  return { subjectId: topic.id, change: { case: 'putTopic', value: stored } };
}

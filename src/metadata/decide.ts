// Turns a request into the command that carries it out, or refuses it. It changes nothing.

import { create, equals } from '@bufbuild/protobuf';
import { present } from '../base/assert.js';
import { quote, TowpathError } from '../base/error.js';
import type { NodeId } from '../base/ids.js';
import { checkTopicName } from '../base/topic-name.js';
import {
  type MetadataCommand,
  StoredNodeSchema,
  StoredTopicSchema,
} from '../gen/towpath/internal/v1/metadata_pb.js';
import type { ChangeRequest } from '../gen/towpath/internal/v1/peer_pb.js';
import {
  type CreateTopicRequest,
  type Topic,
  TopicSchema,
  type UpdateTopicRequest,
} from '../gen/towpath/v1/admin_pb.js';
import { placePartitions } from './placement.js';
import { type MetadataState, type TopicInfo, topicNotFound } from './state.js';
import {
  checkSettings,
  defaultSettings,
  invalidSetting,
  pickByMask,
  settingsFromWire,
  settingsToWire,
  type TopicSettings,
} from './topic-settings.js';

/** Every partition costs heartbeats, and the whole metadata must fit one peer frame. */
const MAX_CLUSTER_PARTITIONS = 10_000;
const DEFAULT_APPLICATION = 'default';

export interface Circumstances {
  readonly state: MetadataState;
  readonly wallMs: number;
  readonly isUp: (node: NodeId) => boolean;
}

export interface Decision {
  /** Absent if things already are as asked. */
  readonly change?: MetadataCommand['change'];

  /** The topic concerned, or 0. */
  readonly topicId: number;
}

export function decide(circumstances: Circumstances, { change }: ChangeRequest): Decision {
  const { state } = circumstances;

  switch (change.case) {
    case 'registerNode': {
      const known = state.nodes.get(change.value.id);
      const isSame = known !== undefined && equals(StoredNodeSchema, known, change.value);

      return { topicId: 0, change: isSame ? undefined : { case: 'putNode', value: change.value } };
    }
    case 'createTopic':
      return decideCreate(circumstances, change.value);
    case 'updateTopic':
      return decideUpdate(circumstances, change.value);
    case 'deleteTopic': {
      const { id } = existingTopic(state, change.value.name);

      return { topicId: id, change: { case: 'deleteTopicId', value: id } };
    }
    case undefined:
      throw new TowpathError(
        'INVALID_ARGUMENT',
        'The metadata leader runs an older release. Upgrade every node.',
      );
  }
}

function existingTopic(state: MetadataState, spelling: string): TopicInfo {
  const name = checkTopicName(spelling);
  const topic = state.topicsByName.get(name);

  if (topic === undefined) {
    throw topicNotFound(name);
  }

  return topic;
}

function decideCreate(circumstances: Circumstances, request: CreateTopicRequest): Decision {
  const { state, wallMs } = circumstances;
  const name = checkTopicName(request.name);
  const settings = { ...defaultSettings(state.nodes.size), ...settingsFromWire(request.settings) };
  const existing = state.topicsByName.get(name);

  checkSettings(settings);

  if (existing !== undefined && request.ifNotExists) {
    return { topicId: existing.id };
  }

  if (existing !== undefined) {
    throw new TowpathError(
      'TOPIC_EXISTS',
      `Topic ${quote(name)} already exists. Use it, or choose another name.`,
    );
  }

  if (settings.replicas > state.nodes.size) {
    const nodes = state.nodes.size === 1 ? '1 node' : `${state.nodes.size} nodes`;

    throw new TowpathError(
      'NOT_ENOUGH_NODES',
      `${settings.replicas} replicas need as many nodes, and the cluster has ${nodes}. Ask for at most ${state.nodes.size}.`,
    );
  }

  const topic = create(TopicSchema, {
    name,
    id: state.nextTopicId,
    application: DEFAULT_APPLICATION,
    createTimeMs: BigInt(wallMs),
  });

  return putTopic(circumstances, topic, settings, undefined);
}

function decideUpdate(circumstances: Circumstances, request: UpdateTopicRequest): Decision {
  const { state } = circumstances;
  const current = existingTopic(state, request.name);
  const given = settingsFromWire(request.settings);
  const masked = request.updateMask?.paths ?? [];
  const changes =
    masked.length === 0 ? given : pickByMask({ ...defaultSettings(state.nodes.size), ...given }, masked);
  const settings = { ...current.settings, ...changes };

  checkSettings(settings);

  if (settings.partitions < current.settings.partitions) {
    throw invalidSetting(
      `Topic ${quote(current.name)} has ${current.settings.partitions} partitions, and can only get more. ` +
        'For fewer, create another topic.',
    );
  }

  if (settings.replicas !== current.settings.replicas) {
    throw invalidSetting(
      `Topic ${quote(current.name)} cannot change its number of replicas, which is ${current.settings.replicas}. ` +
        'For another number, create another topic.',
    );
  }

  return putTopic(
    circumstances,
    present(current.stored.topic, 'a stored topic has its description'),
    settings,
    current,
  );
}

function putTopic(
  { state, isUp }: Circumstances,
  topic: Topic,
  settings: TopicSettings,
  current: TopicInfo | undefined,
): Decision {
  const topicPlacements = current?.placements ?? [];
  const count = settings.partitions - topicPlacements.length;

  if (state.partitionCount + count > MAX_CLUSTER_PARTITIONS) {
    throw new TowpathError(
      'LIMIT_REACHED',
      `The cluster has ${state.partitionCount} of at most ${MAX_CLUSTER_PARTITIONS} partitions. ` +
        'Ask for fewer, or delete a topic.',
    );
  }

  const added = placePartitions({
    nodes: [...state.nodes.keys()],
    isUp,
    clusterPlacements: [...state.topicsById.values()].flatMap(({ placements }) => placements),
    topicPlacements,
    count,
    replicas: settings.replicas,
  });
  const stored = create(StoredTopicSchema, {
    topic: { ...topic, settings: settingsToWire(settings) },
    revision: (current?.revision ?? 0) + 1,
    placements: [...topicPlacements, ...added].map((replicas) => ({ replicas: [...replicas] })),
  });

  return { topicId: topic.id, change: { case: 'putTopic', value: stored } };
}

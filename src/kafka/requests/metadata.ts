// Metadata: the nodes, and the leader of each partition. It lists only the topics that the client has a grant on.
//
// In version 0 an empty list asks for all topics, and later null does. From 4 a client can forbid that a topic is
// created, and from 12 it can ask by id.

import { create } from '@bufbuild/protobuf';
import type { GroupId } from '../../base/ids.js';
import { isReserved } from '../../base/topic-name.js';
import { epochOf } from '../leader-epoch.js';
import type { Leader } from '../../broker/leaders.js';
import { targetsOf } from '../../broker/target.js';
import { CreateTopicRequestSchema } from '../../gen/towpath/v1/admin_pb.js';
import { holdersOf } from '../../metadata/cluster/placement.js';
import type { TopicInfo } from '../../metadata/state.js';
import { callOf } from '../admin-call.js';
import { type Context, defineApi, type Parts } from '../api.js';
import * as t from '../codec/types.js';
import { Code, Failure } from '../errors.js';
import { brokersFor, controllerOf } from '../nodes.js';
import { clusterOperations, topicOperations } from '../operations.js';
import { findCurrentTopics, type FoundTopic, topicWithUuid, uuidOf, withTopics } from '../topics.js';

const PARTITION = t.struct({
  errorCode: t.int16,
  index: t.int32,
  leaderId: t.int32OrNone,
  leaderEpoch: t.since(7, t.int32OrNone),
  replicaNodes: t.array(t.int32),
  isrNodes: t.array(t.int32),
  offlineReplicas: t.since(5, t.array(t.int32)),
});

export const METADATA = defineApi({
  name: 'Metadata',
  key: 3,
  versions: [0, 12],
  flexibleSince: 9,
  request: t.struct({
    topics: t.nullableArray(t.struct({ topicId: t.since(10, t.uuid), name: t.nullableString })),
    allowAutoTopicCreation: t.since(4, t.orElse(t.bool, true)),
    includeClusterAuthorizedOperations: t.since(8, t.upTo(10, t.bool)),
    includeTopicAuthorizedOperations: t.since(8, t.bool),
  }),
  response: t.struct({
    throttleTimeMs: t.since(3, t.int32),
    brokers: t.rows({ nodeId: t.int32, host: t.string, port: t.int32, rack: t.since(1, t.nullableString) }),
    clusterId: t.since(2, t.nullableString),
    controllerId: t.since(1, t.int32OrNone),
    topics: t.rows({
      errorCode: t.int16,
      name: t.stringNullableSince(12),
      topicId: t.since(10, t.uuid),
      isInternal: t.since(1, t.bool),
      partitions: t.array(PARTITION),
      topicAuthorizedOperations: t.since(8, t.operations),
    }),
    clusterAuthorizedOperations: t.since(8, t.upTo(10, t.operations)),
  }),

  async serve(parts, request, context) {
    const { metadata } = parts;
    const { topics: asked, allowAutoTopicCreation } = request;
    const { permit } = context.caller;

    await metadata.refresh(context.client.signal);

    const all =
      asked === null || (context.version === 0 && asked.length === 0)
        ? visibleNames(parts, context)
        : undefined;
    const named = (asked ?? []).map(({ name, topicId }) => ({
      topicId,
      name: name || (topicWithUuid(metadata, context, topicId)?.name ?? name),
    }));
    const wanted = [...new Set(all ?? named.flatMap(({ name }) => name ?? []))].map((name) => ({ name }));
    const found = withTopics(wanted, await findCurrentTopics(metadata, context, wanted, 'see'));

    for (const pair of all === undefined && allowAutoTopicCreation && parts.options.autoCreateTopics
      ? found
      : []) {
      pair[1] = await createIfMissing(parts, context, pair[0].name, pair[1]);
    }

    const targets = found.flatMap(([, topic]) => (topic instanceof Failure ? [] : targetsOf(topic)));
    const leaders = await parts.leaders.of(targets, context.client.signal);

    return {
      brokers: brokersFor(parts, context.client),
      clusterId: metadata.state.clusterId,
      controllerId: controllerOf(parts),
      topics: [
        ...found.map(([{ name }, topic]) =>
          topic instanceof Failure
            ? { name, errorCode: topic.errorCode }
            : {
                name,
                topicId: uuidOf(metadata, topic),
                partitions: partitionsOf(parts, topic, leaders),
                topicAuthorizedOperations: request.includeTopicAuthorizedOperations
                  ? topicOperations(permit, name)
                  : undefined,
              },
        ),
        ...named.flatMap(({ name, topicId }) =>
          name === null ? { topicId, errorCode: Code.UNKNOWN_TOPIC_ID } : [],
        ),
      ],
      clusterAuthorizedOperations: request.includeClusterAuthorizedOperations
        ? clusterOperations(permit)
        : undefined,
    };
  },
});

function visibleNames({ metadata }: Pick<Parts, 'metadata'>, { caller }: Context): string[] {
  return [...metadata.state.topicsByName.keys()].filter(
    (name) => !isReserved(name) && caller.permit.maySee(name),
  );
}

async function createIfMissing(
  { api, metadata, options }: Pick<Parts, 'api' | 'metadata' | 'options'>,
  context: Context,
  name: string,
  found: FoundTopic,
): Promise<FoundTopic> {
  if (!(found instanceof Failure) || found.errorCode !== Code.UNKNOWN_TOPIC_OR_PARTITION) {
    return found;
  }

  try {
    const request = { name, ifNotExists: true, settings: { partitions: options.defaultPartitions } };

    await api.createTopic(callOf(context), create(CreateTopicRequestSchema, request));

    return metadata.state.existingTopic(name);
  } catch (error) {
    return Failure.of(error).errorCode === Code.TOPIC_AUTHORIZATION_FAILED ? Failure.of(error) : found;
  }
}

/** A replica counts as in sync while its node is up, unless it is still being filled. */
function partitionsOf(
  { reaches }: Pick<Parts, 'reaches'>,
  topic: TopicInfo,
  leaders: ReadonlyMap<GroupId, Leader>,
): t.WrittenOf<typeof PARTITION>[] {
  return targetsOf(topic).map(({ partition, group, placement }) => {
    const known = leaders.get(group);
    const leader = known && reaches(known.node) ? known : undefined;
    const replicaNodes = holdersOf(placement);

    return {
      errorCode: leader === undefined ? Code.LEADER_NOT_AVAILABLE : Code.NONE,
      index: partition,
      leaderId: leader?.node,
      leaderEpoch: leader && epochOf(leader.term),
      replicaNodes,
      isrNodes: replicaNodes.filter(
        (node) => node === leader?.node || (placement.replicas.includes(node) && reaches(node)),
      ),
      offlineReplicas: replicaNodes.filter((node) => !reaches(node)),
    };
  });
}

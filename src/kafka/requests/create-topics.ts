// CreateTopics. Towpath places the replicas itself, so an assignment is refused. From version 4, -1 asks for the default
// count of partitions or replicas, and from version 5 the answer has the topic's settings.

import { create } from '@bufbuild/protobuf';
import { refuse } from '../../access/permit.js';
import * as rules from '../../access/rules.js';
import { quote } from '../../base/error.js';
import { CreateTopicRequestSchema } from '../../gen/towpath/v1/admin_pb.js';
import { defaultSettings, TOPIC_SETTINGS, type TopicSettings } from '../../settings/topic.js';
import { callOf, forEachNamed } from '../admin-call.js';
import { type Context, defineApi, type Parts } from '../api.js';
import * as t from '../codec/types.js';
import { parseConfigs, showConfigs } from '../configs.js';
import { errorOf, Failure } from '../errors.js';
import { checkName, uuidOf, whyNotPartitions } from '../topics.js';

const DEFAULT = -1;

const TOPIC = t.struct({
  name: t.string,
  numPartitions: t.int32OrNone,
  replicationFactor: t.orElse(t.int16, DEFAULT),
  assignments: t.rows({ index: t.int32, brokerIds: t.array(t.int32) }),
  configs: t.rows({ name: t.string, value: t.nullableString }),
});

const REQUEST = t.struct({ topics: t.array(TOPIC), timeoutMs: t.int32, validateOnly: t.bool });

export const CREATE_TOPICS = defineApi({
  name: 'CreateTopics',
  key: 19,
  versions: [2, 7],
  flexibleSince: 5,
  request: REQUEST,
  response: t.struct({
    throttleTimeMs: t.int32,
    topics: t.rows({
      name: t.string,
      topicId: t.since(7, t.uuid),
      errorCode: t.int16,
      errorMessage: t.nullableString,
      numPartitions: t.since(5, t.int32OrNone),
      replicationFactor: t.since(5, t.orElse(t.int16, -1)),
      configs: t.since(
        5,
        t.rows({
          name: t.string,
          value: t.nullableString,
          readOnly: t.bool,
          configSource: t.int8,
          isSensitive: t.bool,
        }),
      ),
    }),
  }),

  async serve(parts, request, context) {
    await parts.metadata.refresh(context.client.signal);

    const results = await forEachNamed(
      request.topics,
      ({ name }) => name,
      (topic) => createTopic(parts, context, topic, request),
    );

    return {
      topics: results.map(([{ name }, made]) =>
        made instanceof Failure
          ? { name, ...errorOf(made) }
          : {
              name,
              topicId: made.id === undefined ? undefined : uuidOf(parts.metadata, { id: made.id }),
              numPartitions: made.settings.partitions,
              replicationFactor: made.settings.replicas,
              configs: showConfigs(made.settings),
            },
      ),
    };
  },
});

async function createTopic(
  { api, metadata: { state }, options }: Pick<Parts, 'api' | 'metadata' | 'options'>,
  context: Context,
  { name, numPartitions, replicationFactor, assignments, configs }: t.ReadOf<typeof TOPIC>,
  { timeoutMs, validateOnly }: t.ReadOf<typeof REQUEST>,
): Promise<{ id?: number; settings: TopicSettings } | Failure> {
  const nodeCount = state.activeNodes.length;
  const defaults = defaultSettings(nodeCount);
  const partitions = numPartitions === DEFAULT ? options.defaultPartitions : numPartitions;
  const replicas = replicationFactor === DEFAULT ? defaults.replicas : replicationFactor;
  const refusal = whyNotPartitions(partitions, assignments);

  if (refusal !== undefined) {
    return refusal;
  }

  if (replicas < 1 || replicas > nodeCount) {
    return new Failure(
      'INVALID_REPLICATION_FACTOR',
      `A topic can have 1 to ${nodeCount} replicas here, not ${replicas}.`,
    );
  }

  const given = { partitions, replicas, ...parseConfigs(configs, replicas) };

  const request = create(CreateTopicRequestSchema, {
    name: checkName(name),
    settings: TOPIC_SETTINGS.toWire(given),
  });

  if (!validateOnly) {
    const { topic } = await api.createTopic(callOf(context, timeoutMs), request);

    return { id: topic?.id ?? 0, settings: TOPIC_SETTINGS.withDefaults(topic?.settings) };
  }

  refuse(rules.createTopic(context.caller, request));

  return state.topicsByName.has(name)
    ? new Failure('TOPIC_ALREADY_EXISTS', `Topic ${quote(name)} already exists.`)
    : { settings: { ...defaults, ...given } };
}

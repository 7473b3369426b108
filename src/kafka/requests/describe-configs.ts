// DescribeConfigs: a topic's settings under Kafka's names, and the few of a node's that Kafka's tools ask for.

import { joinFields } from '../../metadata/topics/inheritance.js';
import { defaultSettings } from '../../settings/topic.js';
import { defineApi, type Parts } from '../api.js';
import * as t from '../codec/types.js';
import { Resource, showConfigs, showMasking, type ShownConfig, Source } from '../configs.js';
import { errorOf, Failure } from '../errors.js';
import { findCurrentTopics, withTopics } from '../topics.js';

export const DESCRIBE_CONFIGS = defineApi({
  name: 'DescribeConfigs',
  key: 32,
  versions: [1, 4],
  flexibleSince: 4,
  request: t.struct({
    resources: t.rows({ type: t.int8, name: t.string, keys: t.nullableArray(t.string) }),
    includeSynonyms: t.bool,
    includeDocumentation: t.since(3, t.bool),
  }),
  response: t.struct({
    throttleTimeMs: t.int32,
    results: t.rows({
      errorCode: t.int16,
      errorMessage: t.nullableString,
      type: t.int8,
      name: t.string,
      configs: t.rows({
        name: t.string,
        value: t.nullableString,
        readOnly: t.bool,
        configSource: t.int8,
        isSensitive: t.bool,
        synonyms: t.rows({ name: t.string, value: t.nullableString, configSource: t.int8 }),
        configType: t.since(3, t.int8),
        documentation: t.since(3, t.nullableString),
      }),
    }),
  }),

  async serve(parts, { resources, includeSynonyms }, context) {
    const topics = resources.filter(({ type }) => type === Resource.topic);
    const found = new Map(
      withTopics(topics, await findCurrentTopics(parts.metadata, context, topics, 'see')),
    );

    return {
      results: resources.map((resource) => {
        const { type, name, keys } = resource;
        const topic = found.get(resource);
        const shown =
          topic === undefined
            ? nodeConfigs(parts, resource)
            : topic instanceof Failure
              ? topic
              : [
                  ...showConfigs(topic.settings),
                  ...showMasking({
                    ...topic.settings,
                    inheritedFields: joinFields([], parts.metadata.state.inheritedBy(topic.name)),
                  }),
                ];

        if (shown instanceof Failure) {
          return { type, name, ...errorOf(shown) };
        }

        const configs = shown
          .filter((config) => !keys?.length || keys.includes(config.name))
          .map((config) => ({ ...config, synonyms: includeSynonyms ? [config] : [] }));

        return { type, name, configs };
      }),
    };
  },
});

/** An empty name asks for what has been set for all nodes while they run, which nothing can be. */
function nodeConfigs(
  { options, metadata, nodeId }: Pick<Parts, 'options' | 'metadata' | 'nodeId'>,
  { type, name }: { readonly type: number; readonly name: string },
): ShownConfig[] | Failure {
  const { replicas, retentionMs, maxMessageBytes } = defaultSettings(metadata.state.activeNodes.length);
  const values = {
    'auto.create.topics.enable': options.autoCreateTopics,
    'broker.id': nodeId,
    'default.replication.factor': replicas,
    'delete.topic.enable': true,
    'log.cleanup.policy': 'delete',
    'log.retention.ms': retentionMs,
    'message.max.bytes': maxMessageBytes,
    'num.partitions': options.defaultPartitions,
  };

  if (type !== Resource.node) {
    return new Failure('INVALID_REQUEST', 'Only topics and brokers have settings here.');
  }

  return Object.entries(name === '' ? {} : values).map(([key, value]) => ({
    name: key,
    value: String(value),
    readOnly: true,
    configSource: Source.node,
    configType: 0,
  }));
}

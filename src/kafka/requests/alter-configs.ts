// AlterConfigs replaces all of a topic's settings that Kafka has names for, and IncrementalAlterConfigs changes those
// that it names. A node's settings are changed only where it is started.

import { quote } from '../../base/error.js';
import { invalidSetting } from '../../settings/invalid-setting.js';
import type { TopicSettings } from '../../settings/topic.js';
import { forEachNamed, updateTopic } from '../admin-call.js';
import { type Context, defineApi, type Parts } from '../api.js';
import * as t from '../codec/types.js';
import { editList, parseConfigs, resetConfigs, Resource } from '../configs.js';
import { errorOf, Failure } from '../errors.js';

const Operation = { set: 0, delete: 1, append: 2, subtract: 3 };

const RESPONSE = t.struct({
  throttleTimeMs: t.int32,
  results: t.rows({ errorCode: t.int16, errorMessage: t.nullableString, type: t.int8, name: t.string }),
});

export const ALTER_CONFIGS = defineApi({
  name: 'AlterConfigs',
  key: 33,
  versions: [0, 2],
  flexibleSince: 2,
  request: t.struct({
    resources: t.rows({
      type: t.int8,
      name: t.string,
      configs: t.rows({ name: t.string, value: t.nullableString }),
    }),
    validateOnly: t.bool,
  }),
  response: RESPONSE,

  serve: (parts, request, context) =>
    alter(parts, context, request, (configs, { replicas }) => ({
      ...resetConfigs(),
      ...parseConfigs(configs, replicas),
    })),
});

export const INCREMENTAL_ALTER_CONFIGS = defineApi({
  name: 'IncrementalAlterConfigs',
  key: 44,
  versions: [0, 1],
  flexibleSince: 1,
  request: t.struct({
    resources: t.rows({
      type: t.int8,
      name: t.string,
      configs: t.rows({ name: t.string, operation: t.int8, value: t.nullableString }),
    }),
    validateOnly: t.bool,
  }),
  response: RESPONSE,

  serve: (parts, request, context) =>
    alter(parts, context, request, (configs, settings) =>
      parseConfigs(
        configs.map((config) => ({ name: config.name, value: valueAfter(config, settings) })),
        settings.replicas,
        settings,
      ),
    ),
});

function valueAfter(
  { name, operation, value }: { name: string; operation: number; value: string | null },
  settings: TopicSettings,
): string | null {
  switch (operation) {
    case Operation.set:
      return value;
    case Operation.delete:
      return null;
    case Operation.append:
    case Operation.subtract:
      return editList(settings, name, value ?? '', operation === Operation.append);
    default:
      throw invalidSetting(`There is no operation ${operation} on ${quote(name)}.`);
  }
}

async function alter<Config>(
  parts: Pick<Parts, 'api' | 'metadata'>,
  context: Context,
  request: {
    readonly resources: readonly {
      readonly type: number;
      readonly name: string;
      readonly configs: readonly Config[];
    }[];
    readonly validateOnly: boolean;
  },
  settingsOf: (configs: readonly Config[], current: TopicSettings) => Partial<TopicSettings>,
): Promise<t.WrittenOf<typeof RESPONSE>> {
  const results = await forEachNamed(
    request.resources,
    ({ type, name }) => `${type} ${name}`,
    async ({ type, name, configs }) =>
      type === Resource.topic
        ? updateTopic(parts, context, { name, validateOnly: request.validateOnly }, ({ settings }) =>
            settingsOf(configs, settings),
          )
        : new Failure('INVALID_REQUEST', "Only a topic's settings can be changed here."),
  );

  return { results: results.map(([{ type, name }, failure]) => ({ type, name, ...errorOf(failure) })) };
}

// The sections of a definitions file, and the keys of their entries. The settings come from their tables.

import { quote } from '../../base/error.js';
import { checkSubscriptionName } from '../../base/subscription-name.js';
import { checkTopicName, checkTreeName } from '../../base/topic-name.js';
import {
  ADMIN,
  DEFAULT_APPLICATION,
  type SectionName,
  shownUrl,
  type Values,
} from '../../offline/catalog.js';
import { type Kind, list, TOGGLE, UNCONVERTED, word } from '../../settings/kinds.js';
import { OWNERSHIP_SETTINGS } from '../../settings/ownership.js';
import { type FixedHeader, withValuesHidden } from '../../settings/push-headers.js';
import { QUOTA_SETTINGS } from '../../settings/quota.js';
import { SUBSCRIPTION_SETTINGS } from '../../settings/subscription.js';
import type { NamedSetting } from '../../settings/table.js';
import { TOPIC_SETTINGS } from '../../settings/topic.js';

export interface Field extends Kind {
  /** In the SDK. */
  readonly name: string;

  /** In the file: its flag, without the dashes. */
  readonly key: string;
  readonly help: string;

  /** As it would be written. Absent if it has none, or if that depends on the cluster. */
  readonly default?: unknown;
  readonly defaultNote?: string;
}

export interface Section {
  readonly name: SectionName;
  readonly noun: string;

  /** What tells an entry from the others. Each is needed, unless it is among `oneOf`. */
  readonly names: readonly Field[];
  readonly oneOf?: readonly Field[];
  readonly settings: readonly Field[];

  /** The name of one that every cluster has. */
  readonly builtIn?: string;
}

/** Each section's, by `keyOf`. */
export type Definitions<Each = Values> = Readonly<Record<SectionName, ReadonlyMap<string, Each>>>;

function fieldOf(setting: NamedSetting): Field {
  return { ...setting, key: setting.flag || setting.label };
}

function nameField(name: string, help: string, parse?: (text: string) => string): Field {
  return { ...word('name'), ...(parse && { parse }), name, key: name === 'application' ? 'app' : name, help };
}

function right(name: string, help: string): Field {
  return { ...TOGGLE, name, key: name, help, default: false };
}

function tags(name: string): Field {
  return {
    ...list('tag'),
    name: `${name}Tags`,
    key: `${name}-tag`,
    help: `${name} only with such tags`,
    default: [],
  };
}

/** A choice is held by its name here, as a topic shows it. */
export const OWNERSHIP = OWNERSHIP_SETTINGS.settings.map((setting): Field => ({
  ...fieldOf(setting),
  ...(setting.control === 'choice' && {
    ...UNCONVERTED,
    check: undefined,
    parse: (input: unknown) => setting.toSdk(setting.parse(input)),
  }),
}));

const GRANTEES = [
  nameField('application', 'the application that has it'),
  nameField('role', 'the role that has it'),
];

/** In the order of an export. A file that is cut off lacks its last section, so that is the one whose loss destroys nothing. */
export const SECTIONS: Readonly<Record<SectionName, Section>> = {
  applications: {
    name: 'applications',
    noun: 'application',
    names: [nameField('name', "the application's name")],
    settings: [],
    builtIn: DEFAULT_APPLICATION,
  },
  roles: {
    name: 'roles',
    noun: 'role',
    names: [nameField('name', "the role's name")],
    settings: [],
    builtIn: ADMIN,
  },
  topics: {
    name: 'topics',
    noun: 'topic',
    names: [nameField('name', "the topic's name", checkTopicName)],
    settings: [...TOPIC_SETTINGS.settings.map(fieldOf), ...OWNERSHIP],
  },
  subscriptions: {
    name: 'subscriptions',
    noun: 'subscription',
    names: [
      nameField('topic', 'the topic that it belongs to', checkTopicName),
      nameField('name', "the subscription's name", checkSubscriptionName),
    ],

    // One that is not durable belongs to its members.
    settings: SUBSCRIPTION_SETTINGS.settings.filter(({ name }) => name !== 'durable').map(fieldOf),
  },
  grants: {
    name: 'grants',
    noun: 'grant',
    names: [nameField('topic', 'a name in the tree, or "/" for the root', checkTreeName), ...GRANTEES],
    oneOf: GRANTEES,
    settings: [
      right('publish', 'write, and add subtopics'),
      right('subscribe', 'read, trace, and have subscriptions'),
      right('manage', "create, alter and delete topics, and change their grants and anyone's subscriptions"),
      tags('publish'),
      tags('subscribe'),
    ],
  },
  quotas: {
    name: 'quotas',
    noun: 'quota',
    names: [nameField('application', 'the application that it limits')],
    settings: QUOTA_SETTINGS.settings.map((setting) => ({
      ...fieldOf(setting),
      default: undefined,
      defaultNote: `that of the application "${DEFAULT_APPLICATION}"`,
    })),
  },
};

export const ALL_SECTIONS = Object.values(SECTIONS);

export function eachSection<T>(valueOf: (section: Section) => T): Record<SectionName, T> {
  return Object.fromEntries(ALL_SECTIONS.map((section) => [section.name, valueOf(section)])) as Record<
    SectionName,
    T
  >;
}

export function pick(fields: readonly Field[], values: Values): Values {
  return Object.fromEntries(
    fields.flatMap(({ name }) => (values[name] === undefined ? [] : [[name, values[name]]])),
  );
}

/** It sorts as the names do. That of a topic, an application or a role is its name. */
export function keyOf({ names }: Section, values: Values): string {
  return names.map(({ name }) => (values[name] as string | undefined) ?? '').join('\n');
}

export function byKey(section: Section, all: readonly Values[]): Map<string, Values> {
  return new Map(all.map((values) => [keyOf(section, values), values]));
}

/** As in `grant of role "ops" on "orders"`. */
export function inWords(
  section: Section,
  { name = '', topic = '', application = '', role = '' }: Values,
): string {
  switch (section.name) {
    case 'subscriptions':
      return `subscription ${quote(name)} of topic ${quote(topic)}`;
    case 'grants':
      return `grant of ${role ? `role ${quote(role)}` : `application ${quote(application)}`} on ${quote(topic)}`;
    case 'quotas':
      return `quota of application ${quote(application)}`;
    default:
      return `${section.noun} ${quote(name)}`;
  }
}

/** As a file has it, but with its secrets hidden. Null for a limit that a quota does not have. */
export function spelled(field: Field, held: unknown): unknown {
  if (held === undefined) {
    return null;
  }

  const input =
    field.name === 'url'
      ? shownUrl(held as string)
      : field.format(field.name === 'headers' ? withValuesHidden(held as FixedHeader[]) : held);

  if (field.placeholder === 'count' && Number.isFinite(held)) {
    return held;
  }

  return Array.isArray(input) ? [...(input as string[])].sort() : input;
}

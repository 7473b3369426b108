// What an entry means by the settings that it leaves out. An export leaves out just those.

import { create } from '@bufbuild/protobuf';
import { differencesOf } from '../../base/differences.js';
import { isInScope, parentOf, type TreeScope } from '../../base/topic-name.js';
import { RightsSchema } from '../../gen/towpath/v1/access_pb.js';
import { Order } from '../../gen/towpath/v1/broker_pb.js';
import { DEFAULT_APPLICATION, type Values } from '../../offline/catalog.js';
import { ownershipOf } from '../../settings/ownership.js';
import { defaultSettings } from '../../settings/topic.js';
import { type Definitions, eachSection, type Field, keyOf, type Section, SECTIONS } from './sections.js';

/** The topics that there will be, and the grants that are written out. */
export interface Surroundings extends Pick<Definitions, 'topics' | 'grants'> {
  readonly nodeCount: number;
}

const PLAIN: Record<string, Values> = eachSection(({ settings }) =>
  Object.fromEntries(
    settings.flatMap((field) =>
      field.default === undefined ? [] : [[field.name, field.parse(field.default)]],
    ),
  ),
);

/** Those that have other values in the two. */
export function differing(fields: readonly Field[], left: Values, right: Values): Field[] {
  // A limit that is not set differs from one that is infinite.
  const boxed = (held: unknown): object => ({ held: held === undefined ? 'unset' : held });

  return fields.filter(
    ({ name }) =>
      left[name] !== right[name] && differencesOf(boxed(left[name]), boxed(right[name])).length > 0,
  );
}

/** The settings of a topic that its owner's grant there amounts to, if that grant is among these. */
export function ownershipFrom(grants: Definitions['grants'], topic: Values): Values | undefined {
  const { name, application = DEFAULT_APPLICATION } = topic;
  const grant = grants.get(keyOf(SECTIONS.grants, { topic: name, application }));

  return (
    grant && {
      ...ownershipOf({ application, ownerRights: create(RightsSchema, grant as object) }),
      application,
    }
  );
}

function topicDefaults(
  given: Values,
  current: Values | undefined,
  { grants, nodeCount }: Surroundings,
): Values {
  // A cluster that has lost a node for a while must not cost its topics a replica.
  const { replicas } = defaultSettings(Math.max(nodeCount, Number(current?.replicas ?? 0)));

  return {
    ...ownershipFrom(grants, given),
    application: DEFAULT_APPLICATION,
    replicas,
    logging: Boolean(given.logTopic),
  };
}

function subscriptionDefaults(
  { topic = '', scope = 'topic', url, mail }: Values,
  { topics }: Surroundings,
): Values {
  if (!url && !mail) {
    return {};
  }

  const partitionCount = [...topics.values()]
    .filter(({ name = '' }) => isInScope(name, topic, scope as TreeScope))
    .reduce((total, { partitions }) => total + Number(partitions ?? PLAIN.topics?.partitions), 0);

  return partitionCount > 1 ? { order: Order.KEY } : {};
}

export function defaultsOf(
  { name }: Section,
  given: Values,
  current: Values | undefined,
  surroundings: Surroundings,
): Values {
  return {
    ...PLAIN[name],
    ...(name === 'topics' && topicDefaults(given, current, surroundings)),
    ...(name === 'subscriptions' && subscriptionDefaults(given, surroundings)),
  };
}

/**
 * A topic's settings stand for its owner's grant there, which manages if the owner's nearest grant above does. This is
 * whether it would, or undefined for any other grant.
 */
export function impliedManage(
  { topic = '', application }: Values,
  { topics, grants }: Pick<Definitions, 'topics' | 'grants'>,
): boolean | undefined {
  if (!application || topics.get(topic)?.application !== application) {
    return undefined;
  }

  for (let name = parentOf(topic); name !== undefined; name = parentOf(name)) {
    const above = grants.get(keyOf(SECTIONS.grants, { topic: name, application }));

    if (above !== undefined) {
      return above.manage === true;
    }
  }

  return false;
}

/** Whether it is there without an entry of its own: built in, bound to its members, or part of a topic. */
export function isImplied(
  section: Section,
  values: Values,
  all: Pick<Definitions, 'topics' | 'grants'>,
): boolean {
  return section.name === 'grants'
    ? impliedManage(values, all) === values.manage
    : values.durable === false || (section.builtIn !== undefined && values.name === section.builtIn);
}

/** With the fields that it inherits from deleted topics, which no other entry could give it. */
export function ownFieldsOf({ sensitiveFields, leftFields }: Values): string[] {
  return [...new Set([sensitiveFields, leftFields ?? []].flat() as string[])];
}

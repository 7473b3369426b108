// What a new topic takes from the nearest topic above it, so that adding one opens nothing by oversight.

import { checkTopicName, parentOf, ROOT } from '../../base/topic-name.js';
import type { Topic } from '../../gen/towpath/v1/admin_pb.js';
import { ownershipOf } from '../../settings/ownership.js';
import { TOPIC_SETTINGS } from '../../settings/topic.js';
import { api, type CallOptions } from '../data/api.js';
import type { Caller } from '../data/caller.js';
import { type TopicValues, valuesOf } from './topic-values.js';

function isTopicName(name: string): boolean {
  try {
    return checkTopicName(name) === name;
  } catch {
    return false;
  }
}

async function nearestTopic(name: string, options: CallOptions): Promise<Topic | undefined> {
  if (!isTopicName(name)) {
    return undefined;
  }

  const { branches } = await api.admin.listBranches({ prefix: name, pageSize: 1 }, options);

  return (
    branches.find((branch) => branch.name === name)?.topic ?? nearestTopic(parentOf(name) ?? ROOT, options)
  );
}

/** The limits that are below the defaults. One who only publishes may ask for no more. */
function tighterLimitsOf(topic: Topic): Partial<TopicValues> {
  const limits = TOPIC_SETTINGS.withDefaults(topic.settings);
  const tighter = (['retentionMs', 'retentionBytes', 'maxMessageBytes'] as const).filter(
    (name) => limits[name] < TOPIC_SETTINGS.defaults[name],
  );

  return Object.fromEntries(tighter.map((name) => [name, valuesOf(topic)[name]]));
}

/** For a topic at or below `name`. Empty if there is no topic to inherit from. */
export async function loadInherited(
  caller: Caller,
  name: string,
  options: CallOptions = {},
): Promise<Partial<TopicValues>> {
  const topic = await nearestTopic(name, options);

  if (topic === undefined) {
    return {};
  }

  // A grant on a name in between may hold back what the owner has on that topic.
  const { application } = topic;
  const grantee = { kind: { case: 'application', value: application } } as const;
  const ownerRights = caller.rightsOn(name).manage
    ? (await api.access.listGrants({ topic: name, grantee }, options)).grants[0]?.rights
    : topic.ownerRights;

  return {
    ...ownershipOf({ application, ownerRights }),
    ...(!caller.managesTree(name) && tighterLimitsOf(topic)),
  };
}

// What a request to create a topic unless it exists makes of the topic that it finds.

import { differencesOf } from '../../base/differences.js';
import { quote, someOf, TowpathError } from '../../base/error.js';
import { spellingOf } from '../../base/field-name.js';
import type { Rights } from '../../gen/towpath/v1/access_pb.js';
import type { CreateTopicRequest } from '../../gen/towpath/v1/admin_pb.js';
import { ownerRights } from '../../metadata/access/decide-grant.js';
import { NO_RIGHTS } from '../../metadata/access/rights.js';
import type { TopicInfo } from '../../metadata/state.js';
import { TOPIC_SETTINGS } from '../../settings/topic.js';

/** Names the settings that differ. Throws if a field that the caller counts on being masked would be stored. */
export function compareTopic(
  { settings, ownership }: CreateTopicRequest,
  topic: TopicInfo,
  rights: Rights = NO_RIGHTS,
): string[] {
  const { sensitiveFields, ...others } = TOPIC_SETTINGS.fromWire(settings);
  const masked = new Set(topic.maskedFields.map(spellingOf));
  const lacking = sensitiveFields?.filter((name) => !masked.has(spellingOf(name))) ?? [];

  if (lacking.length > 0) {
    throw new TowpathError(
      'TOPIC_EXISTS',
      `Topic ${quote(topic.name)} already exists, and lacks the sensitive fields ${someOf(lacking.map(quote))}. ` +
        'Add them with "towpath topic alter".',
    );
  }

  const asked = new Set(sensitiveFields?.map(spellingOf));
  const masksMore = topic.settings.sensitiveFields.some((name) => !asked.has(spellingOf(name)));
  const { publish, subscribe } = ownerRights(rights, ownership);

  return [
    ...differencesOf(others, topic.settings),
    ...(sensitiveFields !== undefined && masksMore ? ['sensitiveFields'] : []),
    ...differencesOf(
      {
        application: ownership?.application || undefined,
        permission: [publish, subscribe],
        publishTags: ownership?.publishTags?.names,
        subscribeTags: ownership?.subscribeTags?.names,
      },
      { ...rights, application: topic.application, permission: [rights.publish, rights.subscribe] },
    ),
  ];
}

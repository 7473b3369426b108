// Records keep their append times through a restore. This finds those that would expire, and lengthens retention.

import { create } from '@bufbuild/protobuf';
import { retentionOf } from '../../base/retention.js';
import { quote, someOf, TowpathError } from '../../base/error.js';
import { isReserved } from '../../base/topic-name.js';
import { HOUR_MS } from '../../base/units.js';
import { TopicSettingsSchema } from '../../gen/towpath/v1/admin_pb.js';
import type { PartitionExtent } from '../../gen/towpath/v1/backup_pb.js';
import type { MetadataState, TopicInfo } from '../state.js';
import { deadLetterTopicName } from '../subscriptions/subscription-info.js';
import { TOPIC_SETTINGS } from '../../settings/topic.js';

/** Infinite if there are no records. */
export function oldestTimeMs(extents: readonly PartitionExtent[]): number {
  const filled = extents.filter(({ startOffset, endOffset }) => startOffset < endOffset);

  return Math.min(...filled.map(({ firstAppendTimeMs }) => Number(firstAppendTimeMs)));
}

/** Nobody can shorten the retention of dead letters again, so theirs is lengthened only if they need it. */
export function withRetention(
  topic: TopicInfo,
  minRetentionMs: bigint | undefined,
  ageMs: number,
): TopicInfo {
  const { name, settings } = topic;
  const { retentionMs } = TOPIC_SETTINGS.fromWire(
    create(TopicSettingsSchema, { retentionMs: minRetentionMs }),
  );

  if (retentionMs === undefined) {
    return topic;
  }

  TOPIC_SETTINGS.check({ retentionMs });

  return retentionMs <= settings.retentionMs || (isReserved(name) && ageMs < settings.retentionMs)
    ? topic
    : { ...topic, settings: { ...settings, retentionMs } };
}

export function checkNoneExpires(
  source: MetadataState,
  topics: readonly TopicInfo[],
  ageOf: (topic: TopicInfo) => number,
): void {
  const expiring = topics.filter((topic) => ageOf(topic) >= retentionOf(topic.settings).retentionMs);

  if (expiring.length === 0) {
    return;
  }

  const letterTitles = new Map(
    [...source.subscriptionsById.values()].map(({ id, topic, name }) => [
      deadLetterTopicName(id),
      `the dead letters of ${quote(name)} on ${quote(topic)}`,
    ]),
  );
  const titles = expiring.map(({ name }) => letterTitles.get(name) ?? quote(name));
  const hours = Math.floor(Math.max(...expiring.map(ageOf)) / HOUR_MS) + 1;

  throw new TowpathError(
    'RECORDS_EXPIRED',
    `Records of ${someOf(titles)} are past their retention, and would expire on arrival. ` +
      `Run the restore again, and keep them with a --retention above ${hours}h or give them up with --allow-expired.`,
  );
}

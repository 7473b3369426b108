// The admin calls for a topic's scheduled messages.

import { fromBinary } from '@bufbuild/protobuf';
import { quote, TowpathError } from '../../base/error.js';
import { FeatureLevel } from '../../base/feature-level.js';
import { retry } from '../../base/retry.js';
import type { Clock } from '../../env/clock.js';
import type { ScheduledRow } from '../../gen/towpath/internal/v1/table_pb.js';
import { RecordSchema } from '../../gen/towpath/v1/record_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import { dueMsOf, parseScheduledId, scheduledIdOf } from '../../partition/table/rows.js';
import type { PartitionCalls } from '../partition-calls.js';
import type { Handlers } from '../rpc/handler.js';
import { targetsOf } from '../target.js';
import { mapTargets } from './fan-out.js';
import { badPageToken, pageSizeOf } from './paging.js';

/** Bounds what one call holds, however many partitions there are. A page may then be short. */
const MAX_ROWS_ASKED = 4096;

interface Listed extends ScheduledRow {
  readonly partition: number;
}

export function scheduleHandlers(
  clock: Clock,
  metadata: Metadata,
  partitions: PartitionCalls,
): Handlers<'listScheduled' | 'cancelScheduled'> {
  const hasSchedules = (): boolean => metadata.state.featureLevel >= FeatureLevel.two;

  return {
    async listScheduled(request, { signal }) {
      const { pageToken } = request;
      const { topic } = await metadata.topic(request.topic, signal);
      const targets = hasSchedules() ? targetsOf(topic) : [];
      const pageSize = pageSizeOf(request);
      const after = pageToken === '' ? new Uint8Array() : parseScheduledId(pageToken)?.key;
      const limit = Math.min(pageSize, Math.ceil(MAX_ROWS_ASKED / targets.length));

      if (after === undefined) {
        throw badPageToken(pageToken);
      }

      const pages = await mapTargets(targets, ({ group }) =>
        retry(clock, signal, () => partitions.onAnyReplica(group, 'pageSchedule', { after, limit }, signal)),
      );
      const found = pages
        .flatMap(({ rows }, partition) => rows.map((row): Listed => ({ ...row, partition })))
        .sort((one, other) => Buffer.compare(one.key, other.key));

      // Past the last row of a partition that has more, the order is not known.
      const knownCount =
        found.findIndex(
          ({ key, partition }) => pages[partition]?.hasMore && pages[partition].rows.at(-1)?.key === key,
        ) + 1;
      const messages = found
        .slice(0, Math.min(knownCount || Infinity, pageSize))
        .map(({ key, partition, record, valueBytes, truncated }) => ({
          id: scheduledIdOf(partition, key),
          partition,
          deliverAtMs: BigInt(dueMsOf(key)),
          record: fromBinary(RecordSchema, record),
          valueBytes,
          truncated,
        }));

      return {
        messages,
        nextPageToken: knownCount > 0 || messages.length < found.length ? messages.at(-1)?.id : '',
        total: pages.reduce((sum, { total }) => sum + total, 0n),
      };
    },

    async cancelScheduled({ topic: name, id }, { signal }) {
      const { partition = 0, key } = parseScheduledId(id) ?? {};
      const { topic } = await metadata.topic(name, signal, [partition]);
      const target = hasSchedules() ? targetsOf(topic)[partition] : undefined;

      if (key === undefined) {
        throw new TowpathError(
          'INVALID_ARGUMENT',
          `${quote(id)} is not the id of a scheduled message. See "towpath scheduled list".`,
        );
      }

      // Inside the retry, so that the refusal has an unknown outcome if an earlier attempt may have done it.
      await retry(clock, signal, async () => {
        if (
          target === undefined ||
          !(await partitions.onLeader(target.group, 'unschedule', { key }, signal)).wasScheduled
        ) {
          throw new TowpathError(
            'MESSAGE_NOT_SCHEDULED',
            `Message ${quote(id)} is not waiting to enter topic ${quote(topic.name)}. ` +
              'It has entered, has been cancelled, or was sent to another topic. See "towpath scheduled list".',
          );
        }
      });
    },
  };
}

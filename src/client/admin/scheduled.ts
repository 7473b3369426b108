// A message that waits to enter its topic.

import { create, toBinary } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { RawDeliveredBatchSchema } from '../../gen/towpath/internal/v1/raw_pb.js';
import { RecordSchema } from '../../gen/towpath/v1/record_pb.js';
import type * as wire from '../../gen/towpath/v1/schedule_pb.js';
import { joinRecords } from '../../record/scan.js';
import { decodeMessages, type Message } from '../message.js';

export interface ScheduledMessage extends Pick<
  Message,
  'topic' | 'partition' | 'key' | 'value' | 'headers' | 'tags' | 'timestamp' | 'onlyFor'
> {
  /** As in the result of its send. It gets another when it enters the topic. */
  readonly id: string;
  readonly deliverAt: Date;

  /** The size of the whole value. */
  readonly valueBytes: number;

  /** True for a message of more than 8 KiB. Only the start of its key and value is here, and no headers or tags. */
  readonly truncated: boolean;
}

/** @internal */
export function scheduledFromWire(topic: string, scheduled: wire.ScheduledMessage): ScheduledMessage {
  const { id, partition, record = create(RecordSchema), valueBytes, truncated } = scheduled;
  const batch = joinRecords([toBinary(RecordSchema, record)]);
  const [message] = decodeMessages(create(RawDeliveredBatchSchema, { batch }));
  const { key, value, headers, tags, timestamp, onlyFor } = present(message, 'the batch has its record');
  const deliverAt = new Date(Number(scheduled.deliverAtMs));

  return {
    id,
    topic,
    partition,
    deliverAt,
    key,
    value,
    headers,
    tags,
    timestamp,
    onlyFor,
    valueBytes,
    truncated,
  };
}

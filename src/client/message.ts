// A record that has been read, with its place in a topic.

import type { RawDeliveredBatch } from '../gen/towpath/internal/v1/raw_pb.js';
import { type Header, mapBatch, type Origin, type RecordFields } from '../record/decode.js';
import type { DeliveryType } from '../record/delivery-type.js';
import { NULL_HEADER_VALUE } from '../record/format.js';
import { MessageIds } from './message-ids.js';

/** A message's value when no schema has parsed it. */
export type RawValue = Buffer | undefined;

/**
 * The first header with just this name, or else the first that has it in another case.
 * @internal
 */
export function findHeader<Value>(
  headers: readonly (readonly [string, Value])[],
  name: string,
): Value | undefined {
  const lowerName = name.toLowerCase();
  const header =
    headers.find(([other]) => other === name) ?? headers.find(([other]) => other.toLowerCase() === lowerName);

  return header?.[1];
}

/** The key and value are views of the batch that they came in. Copy them to keep them for long. */
export class Message<Value = RawValue> {
  /** Opaque, and unique in the cluster. */
  readonly id: string;
  readonly topic: string;
  readonly partition: number;
  readonly offset: number;

  /** When the broker appended it. Never goes back within a partition. */
  readonly appendTime: Date;

  /** Undefined if the message has none, which differs from empty. */
  readonly key: Buffer | undefined;

  /** The bytes, or undefined if it has none. With a schema, what the schema made of them. */
  readonly value: Value;

  /** In order. Names may repeat. */
  readonly headers: readonly Header[];
  readonly tags: readonly string[];

  /** The producer's own time, if it gave one. */
  readonly timestamp: Date | undefined;

  /** The one type of subscription that delivers it, if the producer chose one. */
  declare readonly onlyFor?: DeliveryType | undefined;

  /** Where it came from, if a subscription forwarded it here. */
  declare readonly origin?: Origin | undefined;

  /** @internal */
  constructor(batch: RawDeliveredBatch, id: string, offset: number, appendTime: Date, fields: RecordFields) {
    this.id = id;
    this.topic = batch.topic;
    this.partition = batch.partition;
    this.offset = offset;
    this.appendTime = appendTime;
    this.key = fields.key;
    this.value = fields.value as Value;
    this.headers = fields.headers;
    this.tags = fields.tags;
    this.timestamp = fields.timestampMs === undefined ? undefined : new Date(fields.timestampMs);

    // Few messages have these, and the others are smaller without them.
    if (fields.routing !== undefined) {
      Object.assign(this, fields.routing);
    }
  }

  /** The text of the first header with that name, or else with it in another case. Undefined if it is absent or null. */
  get header(): (name: string) => string | undefined {
    return (name) => {
      const value = findHeader(this.headers, name);

      return value === NULL_HEADER_VALUE ? undefined : value?.toString();
    };
  }

  /** Its fields in a plain object, with `onlyFor` and `origin` if it has them. */
  toJSON(): Omit<Message<Value>, 'toJSON' | 'header'> {
    const {
      id,
      topic,
      partition,
      offset,
      appendTime,
      timestamp,
      key,
      value,
      headers,
      tags,
      onlyFor,
      origin,
    } = this;
    const routing = { ...(onlyFor && { onlyFor }), ...(origin && { origin }) };

    return { id, topic, partition, offset, appendTime, timestamp, key, value, headers, tags, ...routing };
  }
}

/** @internal */
export type MakeMessage<M> = (
  batch: RawDeliveredBatch,
  id: string,
  offset: number,
  appendTime: Date,
  fields: RecordFields,
) => M;

/** @internal */
export function decodeMessages(batch: RawDeliveredBatch): Message[] {
  return decodeWith(
    batch,
    (source, id, offset, appendTime, fields) => new Message(source, id, offset, appendTime, fields),
  );
}

/** @internal */
export function decodeWith<M>(batch: RawDeliveredBatch, make: MakeMessage<M>): M[] {
  const baseOffset = Number(batch.baseOffset);
  const appendTime = new Date(Number(batch.appendTimeMs));
  const ids = new MessageIds(batch.idPrefix);
  const { offsets } = batch;

  return mapBatch(batch.batch, (fields, position) => {
    const offset = offsets.length > 0 ? Number(offsets[position]) : baseOffset + position;

    return make(batch, ids.at(offset), offset, appendTime, fields);
  });
}

export interface MessageBatch<Value = RawValue> {
  readonly topic: string;
  readonly partition: number;

  /** At least one, in offset order. */
  readonly messages: readonly Message<Value>[];
}

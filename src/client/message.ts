// A record that has been read, with its place in a topic.

import type { RawDeliveredBatch } from '../gen/towpath/internal/v1/raw_pb.js';
import { type Header, mapBatch, type Origin, type RecordFields, type Routing } from '../record/decode.js';
import type { DeliveryType } from '../record/delivery-type.js';

/** The key and value are views of the batch that they came in. Copy them to keep them for long. */
export class Message {
  readonly topic: string;
  readonly partition: number;
  readonly offset: number;

  /** When the broker appended it. Never goes back within a partition. */
  readonly appendTime: Date;

  /** Undefined if the message has none, which differs from empty. */
  readonly key: Buffer | undefined;
  readonly value: Buffer | undefined;

  /** In order. Names may repeat. */
  readonly headers: readonly Header[];
  readonly tags: readonly string[];

  /** The producer's own time, if it gave one. */
  readonly timestamp: Date | undefined;
  readonly #idPrefix: string;
  readonly #routing: Routing | undefined;

  /** @internal */
  constructor(batch: RawDeliveredBatch, offset: number, appendTime: Date, fields: RecordFields) {
    this.topic = batch.topic;
    this.partition = batch.partition;
    this.offset = offset;
    this.appendTime = appendTime;
    this.key = fields.key;
    this.value = fields.value;
    this.headers = fields.headers;
    this.tags = fields.tags;
    this.timestamp = fields.timestampMs === undefined ? undefined : new Date(fields.timestampMs);
    this.#idPrefix = batch.idPrefix;
    this.#routing = fields.routing;
  }

  /** Opaque, and unique in the cluster. */
  get id(): string {
    return this.#idPrefix + this.offset;
  }

  /** The one type of subscription that delivers it, if the producer chose one. */
  get onlyFor(): DeliveryType | undefined {
    return this.#routing?.onlyFor;
  }

  /** Where it came from, if a subscription forwarded it here. */
  get origin(): Origin | undefined {
    return this.#routing?.origin;
  }

  /** Every field, and the id, which is otherwise made only when it is asked for. */
  toJSON(): Omit<Message, 'toJSON' | keyof Routing> & Routing {
    const { id, topic, partition, offset, appendTime, timestamp, key, value, headers, tags } = this;

    return {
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
      ...this.#routing,
    };
  }
}

/** @internal */
export type MakeMessage<M> = (
  batch: RawDeliveredBatch,
  offset: number,
  appendTime: Date,
  fields: RecordFields,
) => M;

/** @internal */
export function decodeMessages(batch: RawDeliveredBatch): Message[] {
  return decodeWith(
    batch,
    (source, offset, appendTime, fields) => new Message(source, offset, appendTime, fields),
  );
}

/** @internal */
export function decodeWith<M>(batch: RawDeliveredBatch, make: MakeMessage<M>): M[] {
  const baseOffset = Number(batch.baseOffset);
  const appendTime = new Date(Number(batch.appendTimeMs));
  const { offsets } = batch;

  return mapBatch(batch.batch, (fields, position) => {
    const offset = offsets.length > 0 ? Number(offsets[position]) : baseOffset + position;

    return make(batch, offset, appendTime, fields);
  });
}

export interface MessageBatch {
  readonly topic: string;
  readonly partition: number;

  /** At least one, in offset order. */
  readonly messages: readonly Message[];
}

// A record that has been read, with its place in a topic.

import type { RawDeliveredBatch } from '../gen/towpath/internal/v1/raw_pb.js';
import { decodeBatch, type Header } from '../record/decode.js';

const NONE: readonly never[] = Object.freeze([]);

/** The key and value are views of the batch that they came in. Copy them to keep them for long. */
export class Message {
  readonly topic: string;
  readonly partition: number;
  readonly offset: number;

  /** When the broker appended it. Never goes back within a partition. */
  readonly appendTime: Date;

  /** Undefined if the message has none, which differs from empty. */
  key: Buffer | undefined = undefined;
  value: Buffer | undefined = undefined;

  /** In order. Names may repeat. */
  headers: readonly Header[] = NONE;
  tags: readonly string[] = NONE;

  /** The producer's own time, if it gave one, in milliseconds since the Unix epoch. */
  timestampMs: number | undefined = undefined;
  readonly #idPrefix: string;

  /** @internal */
  constructor(batch: RawDeliveredBatch, offset: number, appendTime: Date) {
    this.topic = batch.topic;
    this.partition = batch.partition;
    this.offset = offset;
    this.appendTime = appendTime;
    this.#idPrefix = batch.idPrefix;
  }

  /** Opaque, and unique in the cluster. */
  get id(): string {
    return this.#idPrefix + this.offset;
  }

  /** `timestampMs` as a date. */
  get timestamp(): Date | undefined {
    return this.timestampMs === undefined ? undefined : new Date(this.timestampMs);
  }
}

export function decodeMessages(batch: RawDeliveredBatch): Message[] {
  const baseOffset = Number(batch.baseOffset);
  const appendTime = new Date(Number(batch.appendTimeMs));
  const { offsets } = batch;

  return decodeBatch(
    batch.batch,
    (position) =>
      new Message(batch, offsets.length > 0 ? Number(offsets[position]) : baseOffset + position, appendTime),
  );
}

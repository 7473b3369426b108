// What a subscriber's handler is given.

import type { Range } from '../base/range-set.js';
import type { RawDeliveredBatch } from '../gen/towpath/internal/v1/raw_pb.js';
import type { RecordFields } from '../record/decode.js';
import type { Delivery } from './delivery.js';
import { Message } from './message.js';

/** A message that the member holds until it is settled. */
export class DeliveredMessage extends Message {
  /** 1, and one more for each attempt that has failed. */
  readonly attempt: number;
  readonly #delivery: Delivery;
  readonly #position: number;

  /** @internal */
  constructor(
    batch: RawDeliveredBatch,
    offset: number,
    appendTime: Date,
    fields: RecordFields,
    delivery: Delivery,
    position: number,
  ) {
    super(batch, offset, appendTime, fields);
    this.attempt = delivery.attempt;
    this.#delivery = delivery;
    this.#position = position;
  }

  /** Aborted if the broker takes the message back, after which settling it no longer counts. */
  get signal(): AbortSignal {
    return this.#delivery.signal;
  }

  /** Acknowledges it now. Resolves true once that is committed, and false if it was refused or is not known. */
  ack(): Promise<boolean> {
    return this.#delivery.ackNow({ start: this.#position, end: this.#position + 1 });
  }

  /** Fails this attempt, as a throw would, and gives back the messages that must wait for it. */
  nack(error?: unknown): void {
    this.#delivery.fail({ start: this.#position, end: this.#position + 1 }, error);
  }

  /** Moves the deadline to this many milliseconds from now. Default: the subscription's `ackDeadlineMs`. */
  extend(durationMs?: number): void {
    this.#delivery.extend(durationMs);
  }
}

/** Messages of one partition that are handled together. */
export class DeliveredBatch {
  readonly topic: string;
  readonly partition: number;

  /** At least one, in order. */
  readonly messages: readonly DeliveredMessage[];
  readonly #delivery: Delivery;
  readonly #range: Range;

  /** @internal */
  constructor(delivery: Delivery, range: Range) {
    const first = delivery.messages[range.start] as DeliveredMessage;
    const isWhole = range.end - range.start === delivery.messages.length;

    this.topic = first.topic;
    this.partition = first.partition;
    this.messages = isWhole ? delivery.messages : delivery.messages.slice(range.start, range.end);
    this.#delivery = delivery;
    this.#range = range;
  }

  /** As for a message. */
  get signal(): AbortSignal {
    return this.#delivery.signal;
  }

  /** Acknowledges the first `count` messages now, by default all. It resolves as a message's `ack` does. */
  ack(count = this.messages.length): Promise<boolean> {
    const { start, end } = this.#range;

    return this.#delivery.ackNow({ start, end: Math.min(start + Math.floor(count), end) });
  }

  /** As for a message. */
  extend(durationMs?: number): void {
    this.#delivery.extend(durationMs);
  }
}

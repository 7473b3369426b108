// What a subscriber's handler is given.

import type { Range } from '../../base/range-set.js';
import type { RawDeliveredBatch } from '../../gen/towpath/internal/v1/raw_pb.js';
import type { RecordFields } from '../../record/decode.js';
import type { Delivery } from './delivery.js';
import { Message } from '../message.js';

/**
 * The messages that were decoded together. Each keeps only this, since every field costs on every message.
 * @internal
 */
export interface DecodedRun {
  readonly delivery: Delivery;

  /** The first message's position in the delivery. */
  readonly start: number;
  messages: readonly DeliveredMessage[];
}

/** A message that the member holds until it is settled. */
export class DeliveredMessage extends Message {
  readonly #run: DecodedRun;

  /** @internal */
  constructor(
    batch: RawDeliveredBatch,
    offset: number,
    appendTime: Date,
    fields: RecordFields,
    run: DecodedRun,
  ) {
    super(batch, offset, appendTime, fields);
    this.#run = run;
  }

  /** 1, and one more for each attempt that has failed. */
  get attempt(): number {
    return this.#run.delivery.attempt;
  }

  /** Aborted if the broker takes the message back, after which settling it no longer counts. */
  get signal(): AbortSignal {
    return this.#run.delivery.signal;
  }

  /** Acknowledges it now. Resolves true once that is committed, and false if it was refused or is not known. */
  ack(): Promise<boolean> {
    return this.#run.delivery.ackNow(this.range());
  }

  /** Fails this attempt, as a throw would, and gives back the messages that must wait for it. */
  nack(error?: unknown): void {
    this.#run.delivery.fail(this.range(), error);
  }

  /** Moves the deadline to this many milliseconds from now. Default: the subscription's `ackDeadlineMs`. */
  extend(durationMs?: number): void {
    this.#run.delivery.extend(durationMs);
  }

  private range(): Range {
    const start = this.#run.start + this.#run.messages.indexOf(this);

    return { start, end: start + 1 };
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
    const { start, messages } = delivery.runAt(range.start);
    const first = delivery.messageAt(range.start);

    this.topic = first.topic;
    this.partition = first.partition;
    this.messages =
      range.end - range.start === messages.length
        ? messages
        : messages.slice(range.start - start, range.end - start);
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

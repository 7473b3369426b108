// What a subscriber's `eachBatch` handler is given.

import type { Range } from '../../base/range-set.js';
import type { RawValue } from '../message.js';
import type { DeliveredMessage } from './delivered-message.js';
import type { Delivery } from './delivery.js';

/** Messages of one partition that are handled together. */
export class DeliveredBatch<Value = RawValue> {
  readonly topic: string;
  readonly partition: number;

  /** At least one, in order. */
  readonly messages: readonly DeliveredMessage<Value>[];
  readonly #delivery: Delivery;
  readonly #range: Range;

  /** @internal */
  constructor(delivery: Delivery, range: Range) {
    const { start, messages } = delivery.runAt(range.start);
    const first = delivery.messageAt(range.start);

    this.topic = first.topic;
    this.partition = first.partition;
    this.messages = (
      range.end - range.start === messages.length
        ? messages
        : messages.slice(range.start - start, range.end - start)
    ) as readonly DeliveredMessage<Value>[];
    this.#delivery = delivery;
    this.#range = range;
  }

  /** Aborted if the broker takes the messages back. */
  get signal(): AbortSignal {
    return this.#delivery.signal;
  }

  /** Acknowledges the first `count` messages now, by default all. It resolves as a message's `ack` does. */
  get ack(): (count?: number) => Promise<boolean> {
    const { start, end } = this.#range;

    return (count = this.messages.length) =>
      this.#delivery.ackNow({ start, end: Math.min(start + Math.floor(count), end) });
  }

  /** Moves the deadline, as a message's `extend` does. */
  get extend(): (durationMs?: number) => void {
    return (durationMs) => this.#delivery.extend(durationMs);
  }

  /** Calls `work` in the batch's span, as a message's `inSpan` does. */
  get inSpan(): <T>(work: () => T) => T {
    return (work) => this.#delivery.inSpan(this.#range, work);
  }
}

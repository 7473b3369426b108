// What a subscriber's `eachMessage` handler is given.

import { MAX_NACK_DELAY_MS } from '../../base/nack-delay.js';
import type { Range } from '../../base/range-set.js';
import type { RawDeliveredBatch } from '../../gen/towpath/internal/v1/raw_pb.js';
import type { RecordFields } from '../../record/decode.js';
import { Message, type RawValue } from '../message.js';
import { checkOptions, type Rule } from '../options.js';

export interface NackOptions {
  /** How long the message waits for its next attempt, in milliseconds, up to 7 days. Default: by the subscription. */
  readonly delayMs?: number | undefined;
}

const NACK_RULES: Record<keyof NackOptions, Rule> = {
  delayMs: {
    expected: `a number from 0 to ${MAX_NACK_DELAY_MS}, which is 7 days`,
    accepts: (value) => typeof value === 'number' && value >= 0 && value <= MAX_NACK_DELAY_MS,
  },
};

/** An error of some class may have a `delayMs` of its own, and is still the error. */
function isNackOptions(value: unknown): value is NackOptions {
  const isPlain =
    typeof value === 'object' &&
    value !== null &&
    Object.getPrototypeOf(Object.getPrototypeOf(value) ?? value) === null;

  return isPlain && 'delayMs' in value;
}

/**
 * What a message needs of the delivery that it came in.
 * @internal
 */
interface MessageDelivery {
  readonly attempt: number;
  readonly signal: AbortSignal;
  ackNow(range: Range): Promise<boolean>;
  fail(range: Range, error: unknown, delayMs: number | undefined): void;
  extend(durationMs: number | undefined): void;
  inSpan<T>(range: Range, work: () => T): T;
}

/**
 * The messages that were decoded together. Each keeps only this, since every field costs on every message.
 * @internal
 */
export interface DecodedRun {
  readonly delivery: MessageDelivery;

  /** The first message's position in the delivery. */
  readonly start: number;
  messages: readonly DeliveredMessage[];
}

// The functions are getters, so that they work when destructured, and cost nothing on a message until they are used.

/** A message that the member holds until it is settled. */
export class DeliveredMessage<Value = RawValue> extends Message<Value> {
  readonly #run: DecodedRun;

  /** @internal */
  constructor(
    batch: RawDeliveredBatch,
    id: string,
    offset: number,
    appendTime: Date,
    fields: RecordFields,
    run: DecodedRun,
  ) {
    super(batch, id, offset, appendTime, fields);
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
  get ack(): () => Promise<boolean> {
    return () => this.#run.delivery.ackNow(this.range());
  }

  /**
   * Fails this attempt, as a throw would, and gives back the messages that must wait for it. Without an error, the
   * options may come first: `nack({ delayMs })`.
   */
  get nack(): (error?: unknown, options?: NackOptions) => void {
    return (error, options) =>
      options === undefined && isNackOptions(error) ? this.fail(undefined, error) : this.fail(error, options);
  }

  /** Moves the deadline to this many milliseconds from now. Default: the subscription's `ackDeadlineMs`. */
  get extend(): (durationMs?: number) => void {
    return (durationMs) => this.#run.delivery.extend(durationMs);
  }

  /** For a loop's body: calls `work` with the message's OpenTelemetry span as the active one, if there is one. */
  get inSpan(): <T>(work: () => T) => T {
    return (work) => this.#run.delivery.inSpan(this.range(), work);
  }

  private fail(error: unknown, options: NackOptions | undefined): void {
    checkOptions('nack', options, NACK_RULES);
    this.#run.delivery.fail(this.range(), error, options?.delayMs && Math.ceil(options.delayMs));
  }

  private range(): Range {
    const start = this.#run.start + this.#run.messages.indexOf(this as DeliveredMessage);

    return { start, end: start + 1 };
  }
}

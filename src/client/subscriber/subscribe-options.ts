// What can be asked of a subscriber.

import type { DeliveredBatch } from './delivered-batch.js';
import type { DeliveredMessage } from './delivered-message.js';
import type { RawValue } from '../message.js';
import { type OptionalSchema, type OutputOf, SCHEMA_RULE } from '../schema/standard-schema.js';
import { CALL_RULES, type Rule, RULES, wholeNumber } from '../options.js';
import type { NewSubscription, SubscriptionState } from '../admin/subscription.js';

export interface Assignment {
  readonly memberId: string;
  readonly state: SubscriptionState;

  /** The topic is null for the queue of redriven dead letters. */
  readonly partitions: readonly {
    readonly topic: string | null;
    readonly partition: number;
    readonly epoch: number;
  }[];
}

export interface SubscribeOptions<Schema extends OptionalSchema = undefined> {
  /**
   * How to create the subscription if there is none, or false to fail instead. An existing one is never changed,
   * and the subscriber's `differences` names the settings that differ from its own. Default: with the default settings, from the start.
   */
  readonly create?: NewSubscription | boolean | undefined;

  /**
   * Parses each value as JSON and checks it. A message that does not fit is a failed attempt, and no handler gets it.
   * Default: none, and values are bytes.
   */
  readonly schema?: Schema | undefined;

  /** How many handlers may run at once, as far as the order allows. An iteration always has 1. Default: 1. */
  readonly concurrency?: number | undefined;

  /** The most messages that are fetched together, up to 50,000. Default: 30,000 for batches, and else 500. */
  readonly batchSize?: number | undefined;

  /** Shown by `towpath sub describe`. */
  readonly memberName?: string | undefined;

  /** Ends once all that was there at the join is settled, or the subscription is paused or expired. */
  readonly stopAtEnd?: boolean | undefined;

  /** Called on joining, and whenever the member's partitions or the subscription's state change. */
  readonly onAssignment?: ((assignment: Assignment) => void) | undefined;

  /** Stops it as `close` does. */
  readonly signal?: AbortSignal | undefined;

  /** How long to keep trying while no node can serve it, in milliseconds. Default: the client's. */
  readonly timeoutMs?: number | undefined;
}

/** Give one of the two handlers. */
export interface RunOptions<
  Schema extends OptionalSchema = undefined,
  Value = RawValue,
> extends SubscribeOptions<Schema> {
  /** Returning acknowledges the message. Throwing is a failed attempt. */
  readonly eachMessage?: ((message: DeliveredMessage<OutputOf<Schema, Value>>) => unknown) | undefined;

  /** Returning acknowledges them all. After a throw, they come again one at a time. */
  readonly eachBatch?: ((batch: DeliveredBatch<OutputOf<Schema, Value>>) => unknown) | undefined;
}

/** @internal */
export const SUBSCRIBE_RULES: Record<keyof SubscribeOptions, Rule> = {
  create: {
    expected: "true, false or settings such as { from: 'end' }",
    accepts: (value) => typeof value === 'boolean' || (typeof value === 'object' && value !== null),
  },
  schema: SCHEMA_RULE,
  concurrency: wholeNumber(1, 1000),
  batchSize: wholeNumber(1, 50_000),
  memberName: RULES.text,
  stopAtEnd: RULES.flag,
  onAssignment: RULES.callback,
  ...CALL_RULES,
};

/** @internal */
export const RUN_RULES: Record<keyof RunOptions, Rule> = {
  eachMessage: RULES.callback,
  eachBatch: RULES.callback,
  ...SUBSCRIBE_RULES,
};

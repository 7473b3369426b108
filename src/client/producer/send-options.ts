// What a send takes, in a transaction or outside one.

import type { RecordInput } from '../../record/encode.js';
import { RULES } from '../options.js';
import { type OptionalSchema, SCHEMA_RULE } from '../schema/standard-schema.js';

/** A record whose value is of this type. It may be left out only if the type has `undefined`. */
export type RecordOf<Value> = Omit<RecordInput, 'value'> &
  (undefined extends Value ? { readonly value?: Value } : { readonly value: Value });

export interface SendOptions<Schema extends OptionalSchema = undefined> {
  /** The partition to write to. Default: by key, and without one, the same partition for a whole batch. */
  readonly partition?: number | undefined;

  /** Checks each value, which is then sent as JSON. Default: the producer's. */
  readonly schema?: Schema | undefined;

  /** Ends the wait. A message that was already on its way may still be written. */
  readonly signal?: AbortSignal | undefined;
}

/** @internal */
export type AnySendOptions = SendOptions<OptionalSchema>;

/** @internal */
export const SEND_RULES = { partition: RULES.partition, schema: SCHEMA_RULE, signal: RULES.signal };

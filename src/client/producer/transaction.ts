// What the work of a transaction sends through.

import type { RecordInput } from '../../record/encode.js';
import type { InputOf, OptionalSchema } from '../schema/standard-schema.js';
import type { RecordOf, SendOptions } from './send-options.js';
import type { SendResult } from './send-result.js';

/** Its records cannot have `idempotencyKey` or `deliverAt`. Any send that fails aborts it, even if that is caught. */
export interface Transaction<Value = RecordInput['value']> {
  /** Resolves when the message is stored. Nobody reads it before the commit, which waits for it in any case. */
  send<Schema extends OptionalSchema = undefined>(
    topic: string,
    record: RecordOf<InputOf<Schema, Value>>,
    options?: SendOptions<Schema>,
  ): Promise<SendResult>;

  /** Like `send`, with one promise for many records and a result for each. */
  sendBatch<Schema extends OptionalSchema = undefined>(
    topic: string,
    records: readonly RecordOf<InputOf<Schema, Value>>[],
    options?: SendOptions<Schema>,
  ): Promise<SendResult[]>;
}

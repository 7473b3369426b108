// What the work of a transaction sends through.

import type { RecordInput } from '../../record/encode.js';
import type { SendOptions } from './send-options.js';
import type { SendResult } from './send-result.js';

/** Its records cannot have `idempotencyKey` or `deliverAt`. Any send that fails aborts it, even if that is caught. */
export interface Transaction {
  /** Resolves when the message is stored. Nobody reads it before the commit, which waits for it in any case. */
  send(topic: string, record: RecordInput, options?: SendOptions): Promise<SendResult>;

  /** Like `send`, with one promise for many records and a result for each. */
  sendBatch(topic: string, records: readonly RecordInput[], options?: SendOptions): Promise<SendResult[]>;
}

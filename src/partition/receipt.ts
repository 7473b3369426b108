// What a producer is told of a batch that is held as it asked.

import type { Holders } from '../replication/write-waiters.js';

export interface Receipt {
  readonly baseOffset: number;
  readonly appendTimeMs: number;
  readonly holders: Holders;
  readonly isFlushed: boolean;

  /** A record's id is this and its offset. */
  readonly idPrefix: string;
}

// What a producer is told of a batch that is held as it asked.

import type { DivertedRecord } from '../gen/towpath/v1/broker_pb.js';
import type { Holders } from '../replication/write-waiters.js';

export interface Receipt {
  readonly baseOffset: number;
  readonly appendTimeMs: number;
  readonly holders: Holders;
  readonly isFlushed: boolean;

  /** A record's id is this and its offset. */
  readonly idPrefix: string;

  /** The records that took no offset, in order. Default: none. */
  readonly diverted?: readonly DivertedRecord[] | undefined;
}

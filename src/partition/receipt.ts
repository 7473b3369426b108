// What a producer is told of a batch that is held as it asked.

import { countWhile } from '../base/search.js';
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

/** The receipt that some of a batch's records would have got alone. */
export function shareOf(receipt: Receipt, firstPlace: number, count: number): Receipt {
  const { baseOffset, diverted: all } = receipt;

  if (all === undefined) {
    return { ...receipt, baseOffset: baseOffset + firstPlace };
  }

  const countBefore = (place: number): number =>
    countWhile(all.length, (at) => (all[at] as DivertedRecord).place < place);
  const start = countBefore(firstPlace);
  const diverted = all
    .slice(start, countBefore(firstPlace + count))
    .map((record) => ({ ...record, place: record.place - firstPlace }));

  return { ...receipt, baseOffset: baseOffset + firstPlace - start, diverted };
}

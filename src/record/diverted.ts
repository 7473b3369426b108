// What became of each record of a batch, when some were scheduled or were duplicates, and so took no offset.

import { countWhile } from '../base/search.js';
import type { DivertedRecord } from '../gen/towpath/v1/broker_pb.js';

/** The record's own result if it was diverted, and otherwise its offset less the batch's. */
export function outcomeAt(diverted: readonly DivertedRecord[], place: number): DivertedRecord | number {
  const before = countWhile(diverted.length, (at) => (diverted[at] as DivertedRecord).place < place);

  return diverted[before]?.place === place ? diverted[before] : place - before;
}

// What a hand-back costs, which is when a member gives back records that it had begun. A member may stop for reasons
// of its own, so only a repeat is a failure.

import type { RangeSet } from '../../base/range-set.js';
import { Disposition } from '../../gen/towpath/internal/v1/window_pb.js';
import type { Ledger } from '../../partition/ledger.js';

/** The marks list the offsets that were handed back. While this many are unsettled, no hand-back is free. */
const MAX_HANDED_BACK = 100;

/** Returns what the hand-back counts as. A batch is known by its first record. */
export function noteHandBack(ledger: Ledger, { first }: RangeSet): Disposition {
  const { marks, settled } = ledger.progress;
  const known = marks.handedBack.filter((offset) => !settled.has(offset));

  if (first === undefined) {
    return Disposition.RELEASED;
  }

  if (known.includes(first) || known.length >= MAX_HANDED_BACK) {
    return Disposition.FAILED;
  }

  ledger.mark({ handedBack: [...known, first] });

  return Disposition.RELEASED;
}

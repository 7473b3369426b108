// Lists, redrives and purges dead letters, a bounded step at a time, on the leader of their partition. A letter that
// is redriven or purged is marked as settled there. A redrive first copies it to the subscription's redrive queue.

import { create } from '@bufbuild/protobuf';
import { RangeSet } from '../../base/range-set.js';
import { MIB } from '../../base/units.js';
import type { RawDeadLetter } from '../../gen/towpath/internal/v1/raw_pb.js';
import {
  SiftAction,
  type SiftRequest,
  type SiftResponse,
  SiftResponseSchema,
} from '../../gen/towpath/internal/v1/window_pb.js';
import type { DeadLetterFilter } from '../../gen/towpath/v1/subscription_pb.js';
import { REDRIVE_PARTITION } from '../../metadata/subscriptions/subscription-info.js';
import { keyOf } from '../../record/scan.js';
import { openLetter } from './letter.js';
import { RecordSlice } from '../../partition/record-slice.js';
import type { WindowParts } from '../window/parts.js';

function matcherOf(filter: DeadLetterFilter | undefined): (letter: RawDeadLetter) => boolean {
  const { key, beforeTimeMs = Infinity } = filter ?? {};
  const ids = new Set(filter?.ids);

  return (letter) => {
    const own = keyOf(letter.record);
    const hasKey = key === undefined || (own !== undefined && Buffer.compare(own, key) === 0);

    return hasKey && (ids.size === 0 || ids.has(letter.id)) && letter.deadTimeMs < beforeTimeMs;
  };
}

/** Calls for one partition must take turns, or two redrives would copy the same letter. */
export async function sift(
  parts: WindowParts,
  request: SiftRequest,
  signal: AbortSignal,
): Promise<SiftResponse> {
  const { replica, ledger, subscription, writeLetters, closed } = parts;
  const { settled } = ledger.progress;
  const endOffset = Number(
    request.endOffset ?? (await replica.reader.seek({ at: 'start' }, signal)).endOffset,
  );
  const offset = settled.nextOutside(Number(request.offset));
  const slice = await RecordSlice.read(replica.reader, { offset, endOffset, maxBytes: MIB }, signal);
  const matches = matcherOf(request.filter);
  const found: { sealed: Uint8Array; letter: RawDeadLetter }[] = [];
  const offsets = new RangeSet();

  slice.every((sealed, at) => {
    const letter = openLetter(sealed);

    if (!settled.has(at) && matches(letter)) {
      found.push({ sealed, letter });
      offsets.add(at);
    }

    return found.length < request.maxLetters;
  });

  // Once begun, a redrive's copy is not cancelled with the call, as the letters would be both queued and listed.
  if (request.action === SiftAction.REDRIVE && found.length > 0) {
    await writeLetters(
      subscription(),
      REDRIVE_PARTITION,
      found.map(({ sealed }) => sealed),
      closed,
    );
  }

  if (request.action !== SiftAction.LIST) {
    ledger.settle(offsets);
    ledger.settle(RangeSet.of(offset, slice.start));
  }

  await ledger.commit();

  return create(SiftResponseSchema, {
    letters: request.action === SiftAction.LIST ? found.map(({ letter }) => letter) : [],
    count: found.length,
    nextOffset: BigInt(found.length < request.maxLetters ? slice.end : offsets.end),
    endOffset: BigInt(endOffset),
  });
}

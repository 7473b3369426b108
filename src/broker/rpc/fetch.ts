// The Fetch call: one page of one partition, for a client that cannot stream.

import type { ReadClaim } from '../../base/read-budget.js';
import { MIB, MINUTE_MS } from '../../base/units.js';
import { onAbort } from '../../base/wait.js';
import type { RawFetchResponse } from '../../gen/towpath/internal/v1/raw_pb.js';
import type { FetchRequest } from '../../gen/towpath/v1/broker_pb.js';
import { weightOfBatches } from '../../record/select.js';
import type { Context } from './handler.js';
import { targetOf } from '../target.js';
import { Cursor, MAX_RESPONSE_RECORDS, type PullLimits } from '../read/cursor.js';
import type { ReadParts } from './read-session.js';
import { TagFilter } from '../read/tag-filter.js';

const MAX_FETCH_BYTES = 3 * MIB;

/** The offsets that a filtered batch names can take more room than its records. */
const MAX_FILTERED_FETCH_BYTES = MIB;

export const MAX_FETCH_WAIT_MS = MINUTE_MS;

type Pull = (maxRecords: number, maxWaitMs: number) => Promise<RawFetchResponse>;

export async function fetch(
  parts: ReadParts,
  request: FetchRequest,
  { signal, answered, deadlineMs }: Context,
): Promise<RawFetchResponse> {
  const { clock, metadata, readBudget } = parts;
  const { topic } = await metadata.topic(request.topic, signal, [request.partition]);
  const filter = TagFilter.of(request.tags);
  const cursor = await Cursor.open(parts, targetOf(topic, request.partition), request.from, signal);
  const wantedBytes = Math.min(request.maxBytes || MIB, filter ? MAX_FILTERED_FETCH_BYTES : MAX_FETCH_BYTES);
  let claim: ReadClaim | undefined;

  // The wait is a step of its own, so that idle consumers claim nothing.
  const pull: Pull = async (maxRecords, maxWaitMs) => {
    claim?.release();

    if (cursor.offset >= cursor.endOffset) {
      const waited = await cursor.pull({ maxBytes: 0, maxRecords: 0, maxWaitMs });

      if (cursor.offset >= cursor.endOffset) {
        return waited;
      }
    }

    claim = readBudget.claim(wantedBytes);

    const pulled = await cursor.pull({ maxBytes: claim.maxBytes, maxRecords, maxWaitMs: 0 });

    claim.resize(weightOfBatches(pulled.batches));

    return pulled;
  };

  // A wait that would outlast the call ends just before it, with no records rather than an error.
  const timeLeftMs = Math.max(Math.floor(deadlineMs - clock.monotonicMs()) - 50, 0);
  const maxWaitMs = Math.min(request.maxWaitMs, MAX_FETCH_WAIT_MS, timeLeftMs);
  const maxRecords = Math.min(request.maxRecords || Infinity, MAX_RESPONSE_RECORDS);

  try {
    if (filter !== undefined) {
      return await fetchFiltered(parts, pull, filter, { maxRecords, maxWaitMs });
    }

    const pulled = await pull(maxRecords, maxWaitMs);

    return { ...pulled, previousTerm: pulled.batches.at(-1)?.term ?? 0n };
  } finally {
    if (claim !== undefined) {
      onAbort(answered, claim.release);
    }
  }
}

/** Records that are left out do not end the wait. */
async function fetchFiltered(
  { clock }: ReadParts,
  pull: Pull,
  filter: TagFilter,
  { maxRecords, maxWaitMs }: Omit<PullLimits, 'maxBytes'>,
): Promise<RawFetchResponse> {
  const waitEndMs = clock.monotonicMs() + maxWaitMs;
  let waitLeftMs = maxWaitMs;
  let previousTerm = 0n;

  for (;;) {
    const pulled = await pull(MAX_RESPONSE_RECORDS, waitLeftMs);
    const { batches, nextOffset, ...filtered } = filter.apply(pulled, maxRecords);

    previousTerm = filtered.previousTerm || previousTerm;
    waitLeftMs = Math.floor(waitEndMs - clock.monotonicMs());

    if (batches.length > 0 || pulled.batches.length === 0 || waitLeftMs <= 0) {
      return { ...pulled, batches, nextOffset, previousTerm };
    }
  }
}

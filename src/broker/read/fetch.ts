// The Fetch call: one page of one partition, for a client that cannot stream.

import { MIB, MINUTE_MS } from '../../base/units.js';
import type { RawFetchResponse } from '../../gen/towpath/internal/v1/raw_pb.js';
import type { FetchRequest } from '../../gen/towpath/v1/broker_pb.js';
import { targetOf } from '../target.js';
import { Cursor, NO_RECORD_LIMIT, type PullLimits } from './cursor.js';
import type { ReadParts } from './read-session.js';
import { TagFilter } from './tag-filter.js';

const MAX_FETCH_BYTES = 3 * MIB;

/** The offsets that a filtered batch names can take more room than its records. */
const MAX_FILTERED_FETCH_BYTES = MIB;

export const MAX_FETCH_WAIT_MS = MINUTE_MS;

export async function fetch(
  parts: ReadParts,
  request: FetchRequest,
  signal: AbortSignal,
  deadlineMs: number,
): Promise<RawFetchResponse> {
  const { clock, metadata } = parts;
  const { topic } = await metadata.topic(request.topic, signal, [request.partition]);
  const filter = TagFilter.of(request.tags);
  const cursor = await Cursor.open(parts, targetOf(topic, request.partition), request.from, signal);

  // A wait that would outlast the call ends just before it, with no records rather than an error.
  const timeLeftMs = Math.max(Math.floor(deadlineMs - clock.monotonicMs()) - 50, 0);
  const limits = {
    maxBytes: Math.min(request.maxBytes || MIB, filter ? MAX_FILTERED_FETCH_BYTES : MAX_FETCH_BYTES),
    maxRecords: request.maxRecords || NO_RECORD_LIMIT,
    maxWaitMs: Math.min(request.maxWaitMs, MAX_FETCH_WAIT_MS, timeLeftMs),
  };

  if (filter !== undefined) {
    return fetchFiltered(parts, cursor, filter, limits);
  }

  const pulled = await cursor.pull(limits);

  return { ...pulled, previousTerm: pulled.batches.at(-1)?.term ?? 0n };
}

/** Records that are left out do not end the wait. */
async function fetchFiltered(
  { clock }: ReadParts,
  cursor: Cursor,
  filter: TagFilter,
  { maxBytes, maxRecords, maxWaitMs }: PullLimits,
): Promise<RawFetchResponse> {
  const waitEndMs = clock.monotonicMs() + maxWaitMs;
  let waitLeftMs = maxWaitMs;
  let previousTerm = 0n;

  for (;;) {
    const pulled = await cursor.pull({ maxBytes, maxRecords: NO_RECORD_LIMIT, maxWaitMs: waitLeftMs });
    const { batches, nextOffset, ...filtered } = filter.apply(pulled, maxRecords);

    previousTerm = filtered.previousTerm || previousTerm;
    waitLeftMs = Math.floor(waitEndMs - clock.monotonicMs());

    if (batches.length > 0 || pulled.batches.length === 0 || waitLeftMs <= 0) {
      return { ...pulled, batches, nextOffset, previousTerm };
    }
  }
}

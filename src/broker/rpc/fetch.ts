// The Fetch call: one page of one partition, for a client that cannot stream.

import { create } from '@bufbuild/protobuf';
import type { ReadBudget, ReadClaim } from '../../base/read-budget.js';
import { MIB, MINUTE_MS } from '../../base/units.js';
import { onAbort } from '../../base/wait.js';
import type { Clock } from '../../env/clock.js';
import { type RawFetchResponse, RawFetchResponseSchema } from '../../gen/towpath/internal/v1/raw_pb.js';
import type { FetchRequest } from '../../gen/towpath/v1/broker_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import { startFromWire } from '../../partition/read-codec.js';
import type { Page } from '../../partition/page.js';
import { weightOfBatches } from '../../record/select.js';
import type { ReadPath } from '../read/read-path.js';
import type { Context } from './handler.js';
import { targetOf } from '../target.js';
import type { PullLimits } from '../read/cursor.js';
import { TagFilter, unfiltered } from './tag-filter.js';

const MAX_FETCH_BYTES = 3 * MIB;

/** The offsets that a filtered batch names can take more room than its records. */
const MAX_FILTERED_FETCH_BYTES = MIB;

/** To answer in JSON takes an object for each record, and a response's bytes could hold a million. */
export const MAX_RESPONSE_RECORDS = 50_000;

export const MAX_FETCH_WAIT_MS = MINUTE_MS;

type Pull = (maxRecords: number, maxWaitMs: number) => Promise<Page>;

export async function fetch(
  clock: Clock,
  metadata: Metadata,
  reads: ReadPath,
  readBudget: ReadBudget,
  request: FetchRequest,
  { caller, signal, answered, deadlineMs }: Context,
): Promise<RawFetchResponse> {
  const { topic } = await metadata.topic(request.topic, signal, [request.partition]);
  const filter = TagFilter.of(request.tags);
  const cursor = await reads.open(targetOf(topic, request.partition), startFromWire(request.from), signal);
  const wantedBytes = Math.min(request.maxBytes || MIB, filter ? MAX_FILTERED_FETCH_BYTES : MAX_FETCH_BYTES);
  let claim: ReadClaim | undefined;

  // The wait is a step of its own, so that idle consumers claim nothing.
  const pull: Pull = async (maxRecords, maxWaitMs) => {
    claim?.release();

    if (cursor.isAtEnd) {
      const waited = await cursor.wait(maxWaitMs);

      if (cursor.isAtEnd) {
        return waited;
      }
    }

    claim = readBudget.claim(caller.account.readRate.fit(wantedBytes));

    const page = await cursor.pullRecords({ maxBytes: claim.maxBytes, maxRecords, maxWaitMs: 0 });

    claim.resize(weightOfBatches(page.batches));

    return page;
  };

  // A wait that would outlast the call ends just before it, with no records rather than an error.
  const timeLeftMs = Math.max(Math.floor(deadlineMs - clock.monotonicMs()) - 50, 0);
  const maxWaitMs = Math.min(request.maxWaitMs, MAX_FETCH_WAIT_MS, timeLeftMs);
  const maxRecords = Math.min(request.maxRecords || Infinity, MAX_RESPONSE_RECORDS);

  try {
    return await firstRecords(clock, pull, filter, { maxRecords, maxWaitMs });
  } finally {
    if (claim !== undefined) {
      onAbort(answered, claim.release);
    }
  }
}

function responseOf(
  { endOffset, isStale }: Page,
  taken: Pick<RawFetchResponse, 'batches' | 'nextOffset' | 'previousTerm'>,
): RawFetchResponse {
  return create(RawFetchResponseSchema, { ...taken, endOffset: BigInt(endOffset), stale: isStale });
}

/** Gaps, and records that are left out, do not end the wait. */
async function firstRecords(
  clock: Clock,
  pull: Pull,
  filter: TagFilter | undefined,
  { maxRecords, maxWaitMs }: Omit<PullLimits, 'maxBytes'>,
): Promise<RawFetchResponse> {
  const waitEndMs = clock.monotonicMs() + maxWaitMs;
  let waitLeftMs = maxWaitMs;
  let previousTerm = 0n;

  for (;;) {
    const page = await pull(filter ? MAX_RESPONSE_RECORDS : maxRecords, waitLeftMs);
    const { batches, nextOffset, ...filtered } = filter?.apply(page, maxRecords) ?? unfiltered(page);

    previousTerm = page.batches.length > 0 ? filtered.previousTerm : previousTerm;
    waitLeftMs = Math.floor(waitEndMs - clock.monotonicMs());

    if (batches.length > 0 || page.batches.length === 0 || waitLeftMs <= 0) {
      return responseOf(page, { batches, nextOffset, previousTerm });
    }
  }
}

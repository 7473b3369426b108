// Says how far a window has come, and what is in its way.

import { create } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { RangeSet } from '../../base/range-set.js';
import { retentionOf } from '../../base/retention.js';
import { type InspectResponse, InspectResponseSchema } from '../../gen/towpath/internal/v1/window_pb.js';
import { Order } from '../../gen/towpath/v1/broker_pb.js';
import {
  type SeekEffect,
  SeekEffectSchema,
  type StuckMessage,
  StuckMessageSchema,
} from '../../gen/towpath/v1/subscription_pb.js';
import type { Retry } from '../../partition/progress.js';
import { keyOf } from '../../record/scan.js';
import { MAX_FAILING_RECORDS, MAX_WINDOW_RECORDS } from './key-ordering.js';
import { RecordSlice } from '../../partition/record-slice.js';
import type { Window } from './window.js';

const MAX_STUCK_RECORDS = 10;
const MAX_KEY_BYTES = 256;

/** An inspection reports only what is committed, on a leader that has been confirmed since the call began. */
export async function inspect(
  window: Window,
  seekOffset: bigint | undefined,
  signal: AbortSignal,
): Promise<InspectResponse> {
  const { clock, replica, ledger } = window.parts;

  await replica.reader.seek({ at: 'start' }, signal);
  window.missBelow(await replica.reader.startOffset());
  await ledger.commit();

  const { cursor, settled, retries, marks } = ledger.committed;
  const { endOffset } = replica.reader;
  const unsettled = settled.gaps(0, endOffset);
  const failing = [...retries].sort(([left], [right]) => left - right).slice(0, MAX_STUCK_RECORDS);
  const response = create(InspectResponseSchema, {
    obstacle: window.blockedBecause ?? obstacleOf(window),
    progress: {
      cursor: BigInt(cursor),
      endOffset: BigInt(endOffset),
      inFlight: window.outCount - window.deadLetters.waiting.size,
      retrying: retries.size,
      deadLettered: BigInt(marks.deadLettered),
      missed: BigInt(marks.missed),
      stuck: await Promise.all(
        failing.map(([offset, retry]) => describeStuck(window, offset, retry, signal)),
      ),
    },
  });
  const { count, firstOffset = endOffset } = await replica.backlogIn(unsettled, signal);
  const oldest = count === 0 ? undefined : await RecordSlice.readRecord(replica.reader, firstOffset, signal);
  const progress = present(response.progress, 'it has just been made');

  progress.lag = BigInt(count);

  if (oldest !== undefined) {
    const ageMs = Math.max(clock.wallMs() - Number(oldest.batch.appendTimeMs), 0);
    const leftMs = Math.max(retentionOf(replica.topic().settings).retentionMs - ageMs, 0);

    progress.lagMs = BigInt(ageMs);
    progress.retentionLeftMs = leftMs === Infinity ? undefined : BigInt(leftMs);
  }

  if (seekOffset !== undefined) {
    response.seekEffect = await effectOfSeek(window, Number(seekOffset), signal);
  }

  return response;
}

/** It looks inside no record, so it cannot tell which of them the subscription would pass over. */
async function effectOfSeek(
  { parts, rules }: Window,
  toOffset: number,
  signal: AbortSignal,
): Promise<SeekEffect> {
  const { replica, ledger } = parts;
  const { settled, cursor } = ledger.committed;
  const repeats = new RangeSet(settled.ranges(toOffset, replica.reader.endOffset));
  const skips = settled.gaps(0, toOffset);

  return create(SeekEffectSchema, {
    repeated: BigInt((await replica.backlogIn(repeats, signal)).count),
    skipped: BigInt((await replica.backlogIn(skips, signal)).count),
    upperBound:
      rules.filterTag !== '' ||
      replica.hasRestrictions ||
      replica.mayHaveGapsFrom(Math.min(cursor, toOffset)),
  });
}

async function describeStuck(
  window: Window,
  offset: number,
  retry: Retry,
  signal: AbortSignal,
): Promise<StuckMessage> {
  const found = await RecordSlice.readRecord(window.parts.replica.reader, offset, signal);

  return create(StuckMessageSchema, {
    offset: BigInt(offset),
    key: found && keyOf(found.record)?.subarray(0, MAX_KEY_BYTES),
    attempts: retry.attempts,
    retryTimeMs: BigInt(retry.dueTimeMs),
    lastError: retry.error,
  });
}

function obstacleOf({ deadLetters, ordering, rules, parts }: Window): string {
  const { retries, cursor, marks } = parts.ledger.progress;

  if (deadLetters.failure !== undefined) {
    return `A dead letter cannot be written. ${deadLetters.failure}`;
  }

  if (ordering.isFull) {
    return `The window is full: ${MAX_WINDOW_RECORDS} messages are unsettled or ${MAX_FAILING_RECORDS} are failing, and later ones wait.`;
  }

  if (rules.order === Order.PARTITION && retries.has(cursor)) {
    return `The message at offset ${cursor} has failed, and all later ones wait for its retry.`;
  }

  if (rules.order === Order.KEY && retries.size > 0) {
    return 'Messages have failed, and later ones with their keys wait.';
  }

  return cursor < marks.quarantineBelow
    ? `After a crash or a failed batch, the messages before offset ${marks.quarantineBelow} are delivered one at a time.`
    : '';
}

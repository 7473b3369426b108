// A read's start, its pulls and its batches, to and from the protobuf messages that clients and peers share.

import { create, type MessageInitShape } from '@bufbuild/protobuf';
import { present } from '../base/assert.js';
import type { GroupId } from '../base/ids.js';
import type {
  PullRequest,
  PullRequestSchema,
  PullResponse,
  PullResponseSchema,
} from '../gen/towpath/internal/v1/peer_pb.js';
import type { RawDeliveredBatch } from '../gen/towpath/internal/v1/raw_pb.js';
import { Edge, type Position, PositionSchema } from '../gen/towpath/v1/broker_pb.js';
import type { Page, Pull, StoredBatch } from './page.js';
import type { ReadStart } from './reader.js';

/** A client's largest values round up past 64 bits as numbers. No log has an offset, a time or a term near them. */
function clamped(value: number): bigint {
  return BigInt(Math.min(Math.max(value, Number.MIN_SAFE_INTEGER), Number.MAX_SAFE_INTEGER));
}

export function startFromWire(position: Position | undefined): ReadStart {
  const at = position?.at;

  switch (at?.case) {
    case 'timeMs':
      return { at: 'time', timeMs: Number(at.value) };
    case 'offset':
    case 'offsetOrStart':
      return { at: at.case, offset: Number(at.value), previousTerm: Number(position?.previousTerm ?? 0n) };
    case 'edge':
    case undefined:
      return { at: at?.value === Edge.END ? 'end' : 'start' };
  }
}

export function startToWire(start: ReadStart): Position {
  switch (start.at) {
    case 'time':
      return create(PositionSchema, { at: { case: 'timeMs', value: clamped(start.timeMs) } });
    case 'offset':
    case 'offsetOrStart':
      return create(PositionSchema, {
        at: { case: start.at, value: clamped(start.offset) },
        previousTerm: clamped(start.previousTerm ?? 0),
      });
    case 'start':
    case 'end':
      return create(PositionSchema, {
        at: { case: 'edge', value: start.at === 'end' ? Edge.END : Edge.START },
      });
  }
}

/** Written out, because `create` costs more than reading a small batch does. */
export function batchToWire(stored: StoredBatch): RawDeliveredBatch {
  return {
    $typeName: 'towpath.internal.v1.RawDeliveredBatch',
    topic: stored.topic,
    partition: stored.partition,
    baseOffset: BigInt(stored.baseOffset),
    appendTimeMs: BigInt(stored.appendTimeMs),
    batch: stored.batch,
    offsets: [],
    idPrefix: stored.idPrefix,
    term: BigInt(stored.term),
  };
}

export function batchFromWire(wire: RawDeliveredBatch): StoredBatch {
  return {
    topic: wire.topic,
    partition: wire.partition,
    baseOffset: Number(wire.baseOffset),
    appendTimeMs: Number(wire.appendTimeMs),
    batch: wire.batch,
    idPrefix: wire.idPrefix,
    term: Number(wire.term),
  };
}

export function pullToWire(
  group: GroupId,
  run: string,
  { leftOut, ...pull }: Pull,
): MessageInitShape<typeof PullRequestSchema> {
  return {
    ...pull,
    group: BigInt(group),
    replicaRun: run,
    offset: BigInt(pull.offset),
    endOffset: pull.endOffset === Infinity ? undefined : BigInt(pull.endOffset),
    asOf: leftOut && { openTransactions: { ...leftOut } },
  };
}

export function pullFromWire(request: PullRequest): Pull {
  return {
    ...request,
    offset: Number(request.offset),
    endOffset: Number(request.endOffset ?? Infinity),
    leftOut: request.asOf?.openTransactions,
  };
}

export function pageToWire(page: Page, asStored: boolean): MessageInitShape<typeof PullResponseSchema> {
  return {
    fetched: {
      batches: page.batches.map(batchToWire),
      nextOffset: BigInt(page.nextOffset),
      endOffset: BigInt(page.endOffset),
      stale: page.isStale,
    },
    encodings: asStored ? page.batches.map(({ encoding = 0 }) => encoding) : [],
    compactedOffset: BigInt(page.compactedOffset),
  };
}

export function pageFromWire({ fetched, encodings, compactedOffset }: PullResponse): Page {
  const { batches, nextOffset, endOffset, stale } = present(fetched, 'a pull has a result');

  return {
    batches: batches.map((wire, place) => {
      const encoding = encodings[place];

      return encoding ? { ...batchFromWire(wire), encoding } : batchFromWire(wire);
    }),
    nextOffset: Number(nextOffset),
    endOffset: Number(endOffset),
    isStale: stale,
    compactedOffset: Number(compactedOffset),
  };
}

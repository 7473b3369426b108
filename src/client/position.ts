// A place in a partition.

import type { MessageInitShape } from '@bufbuild/protobuf';
import { Edge, type PositionSchema } from '../gen/towpath/v1/broker_pb.js';
import type { Rule } from './options.js';

/** `start`, `end`, an offset, or the first message appended at or after a time. */
export type Position = 'start' | 'end' | number | Date;

function isPosition(value: unknown): boolean {
  if (typeof value === 'number') {
    return Number.isSafeInteger(value) && value >= 0;
  }

  return value instanceof Date ? !Number.isNaN(value.getTime()) : value === 'start' || value === 'end';
}

/** @internal */
export const POSITION_RULE: Rule = { expected: "'start', 'end', an offset or a Date", accepts: isPosition };

/** @internal */
export function positionToWire(from: Position): MessageInitShape<typeof PositionSchema> {
  if (from === 'start' || from === 'end') {
    return { at: { case: 'edge', value: from === 'start' ? Edge.START : Edge.END } };
  }

  if (from instanceof Date) {
    return { at: { case: 'timeMs', value: BigInt(from.getTime()) } };
  }

  return { at: { case: 'offset', value: BigInt(from) } };
}

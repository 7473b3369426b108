// A place in a partition.

import type { MessageInitShape } from '@bufbuild/protobuf';
import { Edge, type PositionSchema } from '../gen/towpath/v1/broker_pb.js';
import { isObject, type Rule, RULES } from './options.js';

/** `start`, `end`, an offset, or the first message appended at or after a time. */
export type Position = 'start' | 'end' | number | Date;

/** A position for each partition, by its number. One that is not named is read from its start. */
export type PartitionPositions = Readonly<Record<number, Position | undefined>>;

function isPosition(value: unknown): boolean {
  if (typeof value === 'number') {
    return Number.isSafeInteger(value) && value >= 0;
  }

  return value instanceof Date ? !Number.isNaN(value.getTime()) : value === 'start' || value === 'end';
}

/** @internal */
export const POSITION_RULE: Rule = { expected: "'start', 'end', an offset or a Date", accepts: isPosition };

/** @internal */
export const POSITIONS_RULE: Rule = {
  expected: `${POSITION_RULE.expected}, or one of those for each partition, such as { 0: 42, 1: 'end' }`,
  accepts: (value) =>
    isObject(value)
      ? Object.entries(value).every(
          ([partition, position]) =>
            String(Number(partition)) === partition &&
            RULES.partition.accepts(Number(partition)) &&
            (position === undefined || isPosition(position)),
        )
      : isPosition(value),
};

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

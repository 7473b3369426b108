// What can be asked of a read.

import { CALL_RULES, type Rule, RULES } from './options.js';

/** `start`, `end`, an offset, or the first message appended at or after a time. */
export type Position = 'start' | 'end' | number | Date;

export interface ReadOptions {
  /** Where to begin in each partition. Default: `start`. It is resolved when the iteration begins. */
  readonly from?: Position | undefined;

  /** Default: all, and those added later from their start. */
  readonly partition?: number | undefined;

  /** Ends at the end that the topic had when the read began. Default: follow until aborted or closed. */
  readonly stopAtEnd?: boolean | undefined;

  /** Reads only through the first of the client's servers, and so from that node's own replicas. */
  readonly local?: boolean | undefined;

  /** Called once, when the starting position is fixed. A read from `end` sees whatever is sent after this. */
  readonly onOpen?: (() => void) | undefined;

  /** Called when a partition has lost its leader, so that newer messages may exist than the read can see. */
  readonly onStale?: (() => void) | undefined;

  /** Makes the iteration throw. So does closing the client with `stopAtEnd`; without, that ends it quietly. */
  readonly signal?: AbortSignal | undefined;

  /** How long to keep trying while no node can serve the read, in milliseconds. Default: the client's. */
  readonly timeoutMs?: number | undefined;
}

function isPosition(value: unknown): boolean {
  if (typeof value === 'number') {
    return Number.isSafeInteger(value) && value >= 0;
  }

  return value instanceof Date ? !Number.isNaN(value.getTime()) : value === 'start' || value === 'end';
}

/** @internal */
export const READ_RULES: Record<keyof ReadOptions, Rule> = {
  from: { expected: "'start', 'end', an offset or a Date", accepts: isPosition },
  partition: RULES.partition,
  stopAtEnd: RULES.flag,
  local: RULES.flag,
  onOpen: RULES.callback,
  onStale: RULES.callback,
  ...CALL_RULES,
};

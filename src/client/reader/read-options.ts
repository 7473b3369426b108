// What can be asked of a read.

import { CALL_RULES, type Rule, RULES } from '../options.js';
import { type Position, POSITION_RULE } from '../position.js';
import { type Scope, SCOPE_RULE } from '../admin/subscription.js';

export interface ReadOptions {
  /** Where to begin in each partition. Default: `start`. It is resolved when the iteration begins. */
  readonly from?: Position | undefined;

  /**
   * Which topics to read. Default: `topic`. With a wider scope, the name need not be a topic itself. Topics that
   * are added later are read from their start, and those that are deleted drop out.
   */
  readonly scope?: Scope | undefined;

  /** Only the messages that carry at least one of these: at most 32, of 1 to 255 bytes. Default, or empty: all. */
  readonly tags?: readonly string[] | undefined;

  /** With a wider scope, this one in each topic that has it. Default: all, and those added later from their start. */
  readonly partition?: number | undefined;

  /** Ends at the end that each partition had when the read began. Default: follow until aborted or closed. */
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

/** @internal */
export const READ_RULES: Record<keyof ReadOptions, Rule> = {
  from: POSITION_RULE,
  scope: SCOPE_RULE,
  tags: RULES.texts,
  partition: RULES.partition,
  stopAtEnd: RULES.flag,
  local: RULES.flag,
  onOpen: RULES.callback,
  onStale: RULES.callback,
  ...CALL_RULES,
};

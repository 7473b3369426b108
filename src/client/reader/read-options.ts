// What can be asked of a read.

import type { TowpathError } from '../../base/error.js';
import type { Message } from '../message.js';
import { CALL_RULES, type Rule, RULES } from '../options.js';
import { type PartitionPositions, type Position, POSITIONS_RULE } from '../position.js';
import { type OptionalSchema, SCHEMA_RULE } from '../schema/standard-schema.js';
import { type Scope, SCOPE_RULE } from '../admin/subscription.js';

export interface ReadOptions<Schema extends OptionalSchema = undefined> {
  /**
   * Where to begin: one position for every partition, or one for each, as in `{ 0: 42, 1: 'end' }`. A partition that
   * is not named is read from its start. It is resolved when the iteration begins. Default: `start`.
   */
  readonly from?: Position | PartitionPositions | undefined;

  /** Parses each value as JSON and checks it. Default: none, and values are bytes. */
  readonly schema?: Schema | undefined;

  /**
   * Called with each message that does not fit the schema, in place of the loop's body. The read waits for it and goes
   * on, unless it throws. Default: the iteration throws `INVALID_VALUE`.
   */
  readonly onInvalid?: ((error: TowpathError, message: Message) => unknown) | undefined;

  /**
   * Which topics to read. With a wider scope, the name need not be a topic itself. Topics that are added later are
   * read from their start, and those that are deleted drop out. Default: `topic`.
   */
  readonly scope?: Scope | undefined;

  /** The broker sends only the messages that carry one of these: up to 32, of 1 to 255 bytes. Default: all, as with `[]`. */
  readonly tags?: readonly string[] | undefined;

  /** Reads only this partition, in each topic that has it. Default: all, and those added later from their start. */
  readonly partition?: number | undefined;

  /** Ends at the end that each partition had when the read began. Default: follow until aborted or closed. */
  readonly stopAtEnd?: boolean | undefined;

  /** Reads only through the first of the client's servers, and so from that node's own replicas. */
  readonly local?: boolean | undefined;

  /** Called once, when the starting position is fixed. A read from `end` sees whatever is sent after this. */
  readonly onOpen?: (() => void) | undefined;

  /** Called when a partition has lost its leader, so that newer messages may exist than the read can see. */
  readonly onStale?: (() => void) | undefined;

  /** Makes the iteration throw `CANCELLED`. */
  readonly signal?: AbortSignal | undefined;

  /** How long to keep trying while no node can serve the read, in milliseconds. Default: the client's. */
  readonly timeoutMs?: number | undefined;
}

/** @internal */
export const READ_RULES: Record<keyof ReadOptions, Rule> = {
  from: POSITIONS_RULE,
  schema: SCHEMA_RULE,
  onInvalid: RULES.callback,
  scope: SCOPE_RULE,
  tags: RULES.texts,
  partition: RULES.partition,
  stopAtEnd: RULES.flag,
  local: RULES.flag,
  onOpen: RULES.callback,
  onStale: RULES.callback,
  ...CALL_RULES,
};

// The options of a send, in a transaction or outside one.

import { RULES } from '../options.js';

export interface SendOptions {
  /** Default: by key, and without one, the same partition for a whole batch. */
  readonly partition?: number | undefined;

  /** Ends the wait. A message that was already on its way may still be written. */
  readonly signal?: AbortSignal | undefined;
}

/** @internal */
export const SEND_RULES = { partition: RULES.partition, signal: RULES.signal };

// What replacing a secret takes, whether it is an application's or a subscription's.

import { DAY_MS } from '../base/units.js';
import { CALL_RULES, type CallOptions, wholeNumber } from './options.js';

export interface RotateSecretOptions extends CallOptions {
  /** How long the secret before stays in use as well, in milliseconds: at most 30 days. Default: one day. */
  readonly overlapMs?: number | undefined;
}

/** @internal */
export const ROTATE_RULES = { overlapMs: wholeNumber(0, 30 * DAY_MS), ...CALL_RULES };

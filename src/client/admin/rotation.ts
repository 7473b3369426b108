// What replacing a secret takes, whether it is an application's or a subscription's.

import { DAY_MS } from '../../base/units.js';
import { CALL_RULES, type CallOptions, RULES, wholeNumber } from '../options.js';

export interface RotateSecretOptions extends CallOptions {
  /** How long the secret before stays in use as well, in milliseconds: at most 30 days. Default: one day. */
  readonly overlapMs?: number | undefined;

  /**
   * Random, at most 64 characters. Give the same one again after a failure whose outcome is unknown: a second rotation
   * would end the secret in use. Default: a new one, which covers the call's own retries.
   */
  readonly requestId?: string | undefined;
}

/** @internal */
export const ROTATE_RULES = { overlapMs: wholeNumber(0, 30 * DAY_MS), requestId: RULES.text, ...CALL_RULES };

// The bounds of a nack that names its own delay.

import { DAY_MS } from './units.js';

export const MAX_NACK_DELAY_MS = 7 * DAY_MS;

/** Each of them gets a retry of its own in the partition's log. */
export const MAX_DELAYED_RECORDS = 1000;

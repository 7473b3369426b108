// Slows the guessing of passwords on this node. Failures from one host bar a name only for that host, so that a
// stranger cannot easily lock its user out.

import { Allowance, type Pace } from '../base/allowance.js';
import { TowpathError } from '../base/error.js';
import { SECOND_MS } from '../base/units.js';
import type { Clock } from '../env/clock.js';

const ONE_NAME_FROM_ONE_HOST: Pace = { burst: 10, intervalMs: 6 * SECOND_MS };
const ANY_NAME_FROM_ONE_HOST: Pace = { burst: 30, intervalMs: 2 * SECOND_MS };
const ONE_NAME_FROM_ANY_HOST: Pace = { burst: 100, intervalMs: SECOND_MS };

/** Past this, the one that failed longest ago is forgotten. */
const MAX_ALLOWANCES = 30_000;

export interface Attempt {
  readonly host: string;
  readonly name: string;
}

function pacesOf({ host, name }: Attempt): [string, Pace][] {
  return [
    [`${host} ${name}`, ONE_NAME_FROM_ONE_HOST],
    [`from ${host}`, ANY_NAME_FROM_ONE_HOST],
    [`as ${name}`, ONE_NAME_FROM_ANY_HOST],
  ];
}

export class SignInThrottle {
  private readonly allowances = new Map<string, Allowance>();

  constructor(private readonly clock: Clock) {}

  /** Comes before any look at the password. If the right one got through, guessing could go on. */
  check(attempt: Attempt): void {
    const waitMs = Math.max(...pacesOf(attempt).map(([key]) => this.allowances.get(key)?.waitMs ?? 0));

    if (waitMs > 0) {
      throw new TowpathError(
        'SIGN_IN_THROTTLED',
        `Too many sign-ins have failed. Try again in ${Math.ceil(waitMs / SECOND_MS)}s.`,
      );
    }
  }

  /** An attempt counts as failed from its start, so that many at once gain nothing. Returns a function to forgive it. */
  charge(attempt: Attempt): () => void {
    const charged = pacesOf(attempt).map(([key, pace]) => {
      const allowance = this.allowances.get(key) ?? new Allowance(this.clock, pace);

      allowance.spend();
      this.allowances.delete(key);
      this.allowances.set(key, allowance);

      return allowance;
    });

    while (this.allowances.size > MAX_ALLOWANCES) {
      this.allowances.delete(this.allowances.keys().next().value as string);
    }

    return () => charged.forEach((allowance) => allowance.refund());
  }
}

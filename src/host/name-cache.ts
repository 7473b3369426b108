// Looks host names up sparingly. A lookup holds one of libuv's threads for as long as DNS takes, and cannot be
// cancelled; votes and reads need the same threads.

import type { LookupAddress } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { Deferred } from '../base/deferred.js';
import { MINUTE_MS, SECOND_MS } from '../base/units.js';
import type { Clock } from '../env/clock.js';

export type Resolver = (name: string) => Promise<readonly LookupAddress[]>;

export const systemResolver: Resolver = (name) => lookup(name, { all: true });

const FRESH_MS = 10 * SECOND_MS;
const FAILURE_MS = SECOND_MS;

/** Until then an old answer serves while a new one is sought, so that slow names hold up no name that is in use. */
const USABLE_MS = 5 * MINUTE_MS;
const MAX_NAMES = 4096;

interface Answer {
  readonly addresses: Promise<readonly LookupAddress[]>;
  readonly freshUntilMs: number;
  readonly usableUntilMs: number;
}

export class NameCache {
  /** Oldest first. */
  private readonly answers = new Map<string, Answer>();
  private readonly sought = new Map<string, Deferred<readonly LookupAddress[]>>();
  private readonly waiting: (() => Promise<void>)[] = [];
  private running = 0;

  constructor(
    private readonly resolver: Resolver,
    private readonly clock: Clock,
    private readonly maxRunning: number,
  ) {}

  resolve(name: string): Promise<readonly LookupAddress[]> {
    const answer = this.answers.get(name);
    const nowMs = this.clock.monotonicMs();

    if (answer === undefined || nowMs >= answer.usableUntilMs) {
      return this.seek(name);
    }

    if (nowMs >= answer.freshUntilMs) {
      this.seek(name).catch(() => {});
    }

    return answer.addresses;
  }

  /** Starts none of the lookups that wait, since each would keep the process alive. */
  close(): void {
    this.waiting.length = 0;
  }

  private seek(name: string): Promise<readonly LookupAddress[]> {
    const shared = this.sought.get(name);

    if (shared !== undefined) {
      return shared.promise;
    }

    if (this.sought.size >= MAX_NAMES) {
      return Promise.reject(new Error('Too many host names are waiting for DNS'));
    }

    const result = new Deferred<readonly LookupAddress[]>();

    this.sought.set(name, result);
    this.waiting.push(() => this.lookUp(name, result));
    void this.work();

    return result.promise;
  }

  private async work(): Promise<void> {
    if (this.running === this.maxRunning) {
      return;
    }

    this.running += 1;

    for (let next = this.waiting.shift(); next !== undefined; next = this.waiting.shift()) {
      await next();
    }

    this.running -= 1;
  }

  private async lookUp(name: string, result: Deferred<readonly LookupAddress[]>): Promise<void> {
    try {
      result.resolve(await this.resolver(name));
      this.remember(name, result.promise, FRESH_MS, USABLE_MS);
    } catch (error) {
      result.reject(error);

      const known = this.answers.get(name);
      const leftMs = (known?.usableUntilMs ?? 0) - this.clock.monotonicMs();

      // An answer that is still usable outlasts a failure to renew it.
      this.remember(
        name,
        known && leftMs > FAILURE_MS ? known.addresses : result.promise,
        FAILURE_MS,
        Math.max(leftMs, FAILURE_MS),
      );
    }

    this.sought.delete(name);
  }

  private remember(name: string, addresses: Answer['addresses'], freshMs: number, usableMs: number): void {
    const nowMs = this.clock.monotonicMs();

    this.answers.delete(name);
    this.answers.set(name, { addresses, freshUntilMs: nowMs + freshMs, usableUntilMs: nowMs + usableMs });

    if (this.answers.size > MAX_NAMES) {
      this.answers.delete(this.answers.keys().next().value as string);
    }
  }
}

// Holds the calls that have one request and one response to their caller's rates. Over gRPC a call is slowed for as long
// as its deadline allows. Over HTTP it is turned away, and told when to come back.

import { HOUR_MS, MIB, SECOND_MS } from '../../base/units.js';
import type { Clock } from '../../env/clock.js';
import type { RateName } from '../../quota/account.js';
import type { Throttle } from '../../quota/throttle.js';
import type { Context } from './handler.js';

/** A caller is turned away only once it is this far behind. It is told to wait in whole seconds, and so loses none of its rate. */
const GRACE_MS = SECOND_MS;
const MAX_RETRY_AFTER_MS = HOUR_MS;

/** For each application. A write whose answer is held back keeps its room among the node's requests. */
const MAX_HELD_BYTES = 32 * MIB;

export class CallRates {
  private readonly heldBytes = new WeakMap<Throttle, number>();

  constructor(private readonly clock: Clock) {}

  /** The write goes ahead at once, and its answer waits. */
  publish<T>(context: Context, bytes: number, write: () => Promise<T>): Promise<T> {
    const throttle = this.admit(context, 'publishRate');
    const waitMs = throttle.charge(bytes);

    return waitMs === 0 || context.mayBeTurnedAway ? write() : this.holdBack(context, bytes, write());
  }

  /** The caller then charges what it has read. */
  async untilMayRead(context: Context): Promise<void> {
    const throttle = this.admit(context, 'readRate');

    if (!context.mayBeTurnedAway && throttle.waitMs > 0) {
      await throttle.whenPaid(context.signal, { maxWaitMs: this.patienceOf(context) });
    }
  }

  private admit(context: Context, name: RateName): Throttle {
    const { account } = context.caller;
    const throttle = account[name];
    const { waitMs } = throttle;

    const mayWait = (): boolean =>
      !context.mayBeTurnedAway &&
      waitMs <= this.patienceOf(context) &&
      (this.heldBytes.get(throttle) ?? 0) < MAX_HELD_BYTES;

    if (waitMs > GRACE_MS && !mayWait()) {
      throw account.throttled(name, Math.min(waitMs - GRACE_MS, MAX_RETRY_AFTER_MS));
    }

    return throttle;
  }

  /** It leaves some of the call's time for the work. */
  private patienceOf({ deadlineMs }: Context): number {
    return Math.floor(0.9 * (deadlineMs - this.clock.monotonicMs()));
  }

  private async holdBack<T>(context: Context, bytes: number, written: Promise<T>): Promise<T> {
    const throttle = context.caller.account.publishRate;
    const count = (change: number): unknown =>
      this.heldBytes.set(throttle, (this.heldBytes.get(throttle) ?? 0) + change);

    // A wait that is cut short must not make a failure of what has been written.
    const paid = throttle.whenPaid(context.signal, { maxWaitMs: this.patienceOf(context) })?.catch(() => {});

    count(bytes);

    try {
      return (await Promise.all([written, paid]))[0];
    } finally {
      count(-bytes);
    }
  }
}

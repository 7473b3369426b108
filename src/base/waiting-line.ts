// Requests for something scarce, in the order made. The line's owner decides which to grant, and when.

import { Deferred } from './deferred.js';
import { onAbort } from './wait.js';

export interface Waiter<Want, Grant> {
  readonly want: Want;

  /** Takes it out of the line, which is safe while the line is being walked. */
  grant(value: Grant): void;
}

export class WaitingLine<Want, Grant> {
  private readonly waiters = new Set<Waiter<Want, Grant>>();

  /** `onChange` is called when a request joins the line or gives up. */
  constructor(private readonly onChange: () => void) {}

  [Symbol.iterator](): Iterator<Waiter<Want, Grant>> {
    return this.waiters.values();
  }

  join(want: Want, signal: AbortSignal): Promise<Grant> {
    const granted = new Deferred<Grant>();
    const waiter: Waiter<Want, Grant> = {
      want,
      grant: (value) => {
        this.waiters.delete(waiter);
        granted.resolve(value);
      },
    };

    this.waiters.add(waiter);

    const stopListening = onAbort(signal, (reason) => {
      if (this.waiters.delete(waiter)) {
        granted.reject(reason);
        this.onChange();
      }
    });

    this.onChange();

    return granted.promise.finally(stopListening);
  }
}

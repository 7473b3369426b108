// Two ways to hear how an operation ended: a completion, which is called back, and a promise that is settled from outside.

import { TowpathError } from './error.js';

/** Exactly one of the two is called, once, and perhaps before the call that took the completion has returned. */
export interface Completion<T> {
  resolve(value: T): void;
  reject(error: TowpathError): void;
}

export class Deferred<T = void> implements Completion<T> {
  resolve!: (value: T) => void;
  reject!: (error: unknown) => void;

  readonly promise = new Promise<T>((resolve, reject) => {
    this.resolve = resolve;
    this.reject = reject;
  });
}

/** Passes the promise's outcome on to the completion. */
export function completeWith<T>(promise: Promise<T>, completion: Completion<T>): void {
  promise.then(
    (value) => completion.resolve(value),
    (error: unknown) => completion.reject(TowpathError.from(error)),
  );
}

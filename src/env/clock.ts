// Time, as the node and the SDK see it.

export interface Timer {
  cancel(): void;

  /** Lets the process end while this timer waits. Only a real one has it. */
  unref?(): void;
}

export interface Clock {
  /** Milliseconds from an arbitrary start. Never goes back. Use it for every timeout. */
  monotonicMs(): number;

  /** Milliseconds since the Unix epoch. May jump either way. Use it only for the age of records. */
  wallMs(): number;

  after(delayMs: number, callback: () => void): Timer;

  /** Runs the callback once the I/O that is ready now has been handled. This is what forms batches. */
  defer(callback: () => void): void;
}

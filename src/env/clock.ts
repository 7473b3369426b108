// Time, as the node and the SDK see it.

export interface Timer {
  cancel(): void;

  /** Lets the process end while this timer waits. Only a real one has it. */
  unref?(): void;
}

export interface Clock {
  /** Milliseconds from an arbitrary start. Never goes back. Use it for every timeout. */
  monotonicMs(): number;

  /** Milliseconds since the Unix epoch. May jump either way. Use it only for what is stored or shown. */
  wallMs(): number;

  after(delayMs: number, callback: () => void): Timer;

  /** Runs the callback once the I/O that is ready now has been handled. This is what forms batches. */
  defer(callback: () => void): void;
}

/** A node's clock, whose wall time is the cluster's and not the machine's. */
export interface ClusterTime extends Clock {
  /** False for a moment after the start, until the peers have been heard. */
  readonly isSet: boolean;

  /** It is surely no earlier than this. Delete by it. */
  earliestMs(): number;

  /** As `earliestMs`, but it believes at once several clocks that say the cluster was stopped for long. Hide by it. */
  presumedMs(): number;

  /** It is surely no later than this. Stamp by it what is deleted by age. */
  latestMs(): number;

  /** How far the machine's wall clock is ahead. */
  machineSkewMs(): number;
}

// A bound on the bytes that something holds at once, with a queue of those who wait for room.
//
// There is room while less than the bound is in use. So the last taker may pass it, and work of any size gets through.

import { onAbort } from './wait.js';

/**
 * Who gets room that comes free. With `both-ends` the oldest waiter and the newest get it by turns. None waits for ever
 * then either, and a client that comes after a crowd of stalled ones need not wait until each of them has had its try.
 */
export type WaitingOrder = 'oldest-first' | 'both-ends';

type Waiter = () => void;

export class Budget {
  private usedBytes = 0;
  private readonly awaitingRoom: Waiter[] = [];
  private readonly awaitingIdle: Waiter[] = [];
  private isNewestNext = false;
  private isWaking = false;

  constructor(
    private readonly maxBytes: number,
    private readonly order: WaitingOrder = 'oldest-first',
  ) {}

  /** Negative once the bound has been passed. */
  get freeBytes(): number {
    return this.maxBytes - this.usedBytes;
  }

  get isSpent(): boolean {
    return this.usedBytes >= this.maxBytes;
  }

  get isIdle(): boolean {
    return this.usedBytes === 0;
  }

  get hasWaiters(): boolean {
    return this.awaitingRoom.length > 0;
  }

  /** Counts the bytes, whether or not there is room. */
  take(bytes: number): void {
    this.usedBytes += bytes;
  }

  /** Calls the waiters one by one for as long as there is room, so what one takes at once is not offered to the next. */
  release(bytes: number): void {
    this.usedBytes -= bytes;

    if (this.hasWaiters && !this.isWaking) {
      this.wakeWaiters();
    }

    while (this.isIdle && this.awaitingIdle.length > 0) {
      this.awaitingIdle.shift()?.();
    }
  }

  /** Calls the waiter once: now if there is room, and otherwise in its turn. */
  onRoom(waiter: Waiter): void {
    if (this.isSpent) {
      this.awaitingRoom.push(waiter);
    } else {
      waiter();
    }
  }

  /** Takes a waiter of `onRoom` out of the queue, if it is there. */
  withdraw(waiter: Waiter): void {
    remove(this.awaitingRoom, waiter);
  }

  /** It keeps no room for the caller, so all who wait in this way go on together. */
  whenRoom(signal?: AbortSignal): Promise<void> {
    return this.isSpent ? waitIn(this.awaitingRoom, signal) : Promise.resolve();
  }

  whenIdle(signal?: AbortSignal): Promise<void> {
    return this.isIdle ? Promise.resolve() : waitIn(this.awaitingIdle, signal);
  }

  private wakeWaiters(): void {
    this.isWaking = true;

    try {
      while (!this.isSpent && this.hasWaiters) {
        this.isNewestNext = this.order === 'both-ends' && !this.isNewestNext;
        (this.isNewestNext ? this.awaitingRoom.pop() : this.awaitingRoom.shift())?.();
      }
    } finally {
      this.isWaking = false;
    }
  }
}

function remove(waiters: Waiter[], waiter: Waiter): void {
  const place = waiters.indexOf(waiter);

  if (place >= 0) {
    waiters.splice(place, 1);
  }
}

function waitIn(waiters: Waiter[], signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve, reject) => {
    const waiter = (): void => {
      stopListening();
      resolve();
    };

    waiters.push(waiter);

    const stopListening = onAbort(signal, (reason) => {
      remove(waiters, waiter);
      reject(reason);
    });
  });
}

/** One holder's bytes of a budget: taken at once if there is room, and otherwise in its turn. */
export class Claim {
  isWaiting: boolean;

  constructor(
    readonly budget: Budget,
    private bytes: number,

    /** Called only for a claim that had to wait. */
    private readonly onGranted: () => void,
  ) {
    this.isWaiting = budget.isSpent;

    if (this.isWaiting) {
      budget.onRoom(this.grant);
    } else {
      budget.take(bytes);
    }
  }

  /** For a claim that has been granted, and turns out to need less. */
  shrink(bytes: number): void {
    const spareBytes = Math.max(this.bytes - bytes, 0);

    this.bytes -= spareBytes;
    this.budget.release(spareBytes);
  }

  /** It may be called again, and while the claim waits. */
  release(): void {
    if (this.isWaiting) {
      this.isWaiting = false;
      this.bytes = 0;
      this.budget.withdraw(this.grant);
    } else {
      this.shrink(0);
    }
  }

  private readonly grant = (): void => {
    this.isWaiting = false;
    this.budget.take(this.bytes);
    this.onGranted();
  };
}

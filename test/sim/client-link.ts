// The network between the clients and one node. As over TCP, what travels may be late, but stays in order.

import type { TowpathError } from '../../src/base/error.js';
import { Queue } from '../../src/base/queue.js';
import type { Clock } from '../../src/env/clock.js';

export class ClientLink {
  /** One way. Replace it to make the link slow or uneven. */
  latencyMs: () => number = () => 0.25;

  /** Nothing arrives before this time. */
  stalledUntilMs = 0;

  /** Called for each request of a stream, as it is sent. */
  onStreamed: (request) => void = () => {};

  /** Called for each call that the node ends with an error, whether or not the client hears of it. */
  onError: (method: string, error: TowpathError) => void = () => {};
  onKeepaliveTimeout: () => void = () => {};
}

/** One direction of one connection. The clock is the receiver's. */
export class Lane {
  private readonly travelling = new Queue<() => void>();

  constructor(
    private readonly clock: Clock,
    private readonly link: ClientLink,
  ) {}

  send(arrive: () => void): void {
    this.travelling.push(arrive);
    this.clock.after(this.link.latencyMs(), () => this.deliverOldest());
  }

  private deliverOldest(): void {
    const stallMs = this.link.stalledUntilMs - this.clock.monotonicMs();

    if (stallMs > 0) {
      this.clock.after(Math.ceil(stallMs), () => this.deliverOldest());
    } else {
      this.travelling.shift()?.();
    }
  }
}

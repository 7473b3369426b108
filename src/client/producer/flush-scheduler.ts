// Decides when a producer's open batches are looked at. There is no timer: the load sets how long records gather.
//
//   nothing of the producer's is in flight   as soon as the running code has yielded, so that a lone send loses no time
//   something is in flight                   once the event loop has handled all I/O that is ready, which may bring more

import type { Clock } from '../../env/clock.js';
import type { Dispatcher } from './dispatcher.js';

interface Flushable {
  sendIfDue(): void;
}

export class FlushScheduler {
  /** The partitions' writers keep this count. */
  batchesInFlight = 0;
  private due: Flushable[] = [];

  constructor(
    private readonly clock: Clock,
    private readonly dispatcher: Dispatcher,
  ) {}

  schedule(writer: Flushable): void {
    if (this.due.push(writer) > 1) {
      return;
    }

    if (this.batchesInFlight === 0) {
      process.nextTick(this.flush);
    } else {
      this.clock.defer(this.flush);
    }
  }

  private readonly flush = (): void => {
    const { due, dispatcher } = this;

    this.due = [];
    dispatcher.cork();

    for (const writer of due) {
      writer.sendIfDue();
    }

    dispatcher.flush();
  };
}

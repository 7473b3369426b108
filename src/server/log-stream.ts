// Writes the log's lines to a file descriptor. A full disk, a closed pipe or a reader that has stalled neither ends the
// node nor holds it up: lines wait within a bound, and those beyond it are counted.

import { writeSync } from 'node:fs';
import { Queue } from '../base/queue.js';
import { MIB, SECOND_MS } from '../base/units.js';

const MAX_WAITING_BYTES = MIB;
const RETRY_MS = 100;

/** How long an exit waits for a slow reader to take the last lines, which often say why. */
const EXIT_PATIENCE_MS = SECOND_MS;

export class LogStream {
  private readonly waiting = new Queue<Buffer>();

  /** What is left to write of the oldest line. */
  private rest: Buffer | undefined;
  private waitingBytes = 0;
  private droppedLines = 0;
  private isRetryDue = false;

  constructor(
    private readonly descriptor: number,

    /** Called once writing works again. */
    private readonly onDropped: (lines: number) => void,
  ) {}

  write(line: string): void {
    if (this.waitingBytes >= MAX_WAITING_BYTES) {
      this.droppedLines += 1;
    } else {
      const bytes = Buffer.from(line);

      this.waiting.push(bytes);
      this.waitingBytes += bytes.length;
    }

    this.flush();
  }

  /** Blocks, since no timer runs during an exit. */
  flushBeforeExit(): void {
    const endMs = performance.now() + EXIT_PATIENCE_MS;

    while (this.writeWaiting() === 'EAGAIN' && performance.now() < endMs) {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
    }
  }

  private flush(): void {
    if (this.writeWaiting() !== undefined) {
      this.retryLater();
    } else if (this.droppedLines > 0) {
      const lines = this.droppedLines;

      this.droppedLines = 0;
      this.onDropped(lines);
    }
  }

  private retryLater(): void {
    if (!this.isRetryDue) {
      this.isRetryDue = true;
      setTimeout(() => {
        this.isRetryDue = false;
        this.flush();
      }, RETRY_MS).unref();
    }
  }

  /** Returns the code of the error that stopped it, if any did. */
  private writeWaiting(): string | undefined {
    try {
      while ((this.rest ??= this.waiting.shift()) !== undefined) {
        const written = writeSync(this.descriptor, this.rest);

        this.waitingBytes -= written;
        this.rest = written < this.rest.length ? this.rest.subarray(written) : undefined;
      }

      return undefined;
    } catch (error) {
      return (error as NodeJS.ErrnoException).code ?? 'UNKNOWN';
    }
  }
}

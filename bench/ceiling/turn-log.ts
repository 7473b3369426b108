// The ceiling's log: one file that only grows, with one write and one fsync for all that a turn of the event loop
// brought. Turns that end during an fsync share the next one.
//
// The write only copies into the page cache, so it is made on the event loop, which saves waking a thread. The fsync
// waits for the disk, so it is not.

import { fdatasync, openSync, writevSync } from 'node:fs';
import { assert } from '../../src/base/assert.js';
import { totalLength } from '../../src/base/bytes.js';

export class TurnLog {
  /** Bytes that are written, and also fsynced if that was asked for. */
  heldBytes = 0;

  private readonly descriptor: number;

  /** The clients' windows bound these on the leader, and the run's disk limit on a follower that lags. */
  private unwritten: Uint8Array[] = [];
  private writtenBytes = 0;

  /** A failed write or fsync is left unhandled, which ends the process and so the run. */
  constructor(
    path: string,
    private readonly fsync: boolean,
    private readonly onHeld: () => void,
  ) {
    this.descriptor = openSync(path, 'ax');
  }

  append(chunks: readonly Uint8Array[]): void {
    this.unwritten.push(...chunks);

    if (this.heldBytes === this.writtenBytes) {
      this.write();
    }
  }

  private write(): void {
    const bytes = writevSync(this.descriptor, this.unwritten);

    assert(bytes === totalLength(this.unwritten), 'the disk takes a whole write');
    this.unwritten = [];
    this.writtenBytes += bytes;

    if (this.fsync) {
      fdatasync(this.descriptor, this.onSynced);
    } else {
      this.onSynced(null);
    }
  }

  private readonly onSynced = (error: Error | null): void => {
    if (error !== null) {
      throw error;
    }

    this.heldBytes = this.writtenBytes;
    this.onHeld();

    if (this.unwritten.length > 0) {
      this.write();
    }
  };
}

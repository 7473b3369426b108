// Keeps a partition's writes in call order while a large batch is masked elsewhere. Nothing is decided about a write
// until it is masked and first in line, so a change of leader or of settings during the wait is met as any other is.

import { present } from '../base/assert.js';
import { TowpathError } from '../base/error.js';
import { Limiter } from '../base/scheduling.js';
import { KIB, MIB } from '../base/units.js';
import type { ScannedBatch } from '../record/scan.js';

const MAX_PARTITION_BYTES = 32 * MIB;
const MAX_NODE_BYTES = 128 * MIB;

/** For what a waiting write holds beside its batch. */
const OVERHEAD_BYTES = 2 * KIB;

/** One for the whole node. */
export interface Maskers {
  waitingBytes: number;

  /** Answers at once if that takes little time. Fails if a record cannot be inspected. */
  mask(names: readonly string[], batch: ScannedBatch): ScannedBatch | Promise<ScannedBatch>;
}

export interface Write<Result> {
  readonly batch: ScannedBatch;

  /** The fields to mask, as things stand now: the same array for as long as they stay the same. */
  fields(): readonly string[];

  /** Must take its place in the log before it returns. */
  propose(masked: ScannedBatch): Promise<Result>;
}

interface Masking {
  readonly fields: readonly string[];
  readonly masked: ScannedBatch | Promise<ScannedBatch>;
}

export class MaskingLine {
  private readonly turns = new Limiter(1);
  private waitingBytes = 0;

  constructor(private readonly maskers: Maskers) {}

  pass<Result>(write: Write<Result>): Promise<Result> {
    try {
      if (this.waitingBytes > 0 || this.maskers.waitingBytes >= MAX_NODE_BYTES) {
        return this.join(write);
      }

      const masking = this.begin(write);

      return masking.masked instanceof Promise ? this.wait(write, masking) : write.propose(masking.masked);
    } catch (error) {
      return Promise.reject(error as Error);
    }
  }

  private join<Result>(write: Write<Result>): Promise<Result> {
    if (this.waitingBytes === 0 && write.fields().length === 0) {
      return write.propose(write.batch);
    }

    if (this.waitingBytes >= MAX_PARTITION_BYTES || this.maskers.waitingBytes >= MAX_NODE_BYTES) {
      throw new TowpathError('BUSY', 'Too many messages are waiting to be masked. Send less, or try again.');
    }

    return this.wait(write, undefined);
  }

  private begin(write: Write<unknown>): Masking {
    const fields = write.fields();

    return { fields, masked: fields.length === 0 ? write.batch : this.maskers.mask(fields, write.batch) };
  }

  private async wait<Result>(write: Write<Result>, begun: Masking | undefined): Promise<Result> {
    const bytes = write.batch.bytes.length + OVERHEAD_BYTES;
    let proposed: Promise<Result> | undefined;

    this.count(bytes);

    await this.turns.run(async () => {
      try {
        for (let masking = begun; proposed === undefined; masking = undefined) {
          const { fields, masked } = masking ?? this.begin(write);
          const batch = await masked;

          if (write.fields() === fields) {
            proposed = write.propose(batch);

            // It may fail before the turn has ended and the caller is handed it.
            proposed.catch(() => {});
          }
        }
      } finally {
        this.count(-bytes);
      }
    });

    return present(proposed, 'a turn ends with a proposal');
  }

  private count(bytes: number): void {
    this.waitingBytes += bytes;
    this.maskers.waitingBytes += bytes;
  }
}

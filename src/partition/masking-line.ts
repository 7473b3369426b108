// Keeps a partition's writes in call order while a large batch is masked elsewhere. Nothing is decided about a write
// until it is masked and first in line, so a change of leader or of settings during the wait is met as any other is.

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

export interface Write {
  readonly batch: ScannedBatch;

  /** The fields to mask, as things stand now: the same array for as long as they stay the same. */
  fields(): readonly string[];

  /** Must take its place in the log before it returns. */
  propose(masked: ScannedBatch): void;

  /** Told of whatever is thrown on the way. */
  reject(error: TowpathError): void;
}

interface Masking {
  readonly fields: readonly string[];
  readonly masked: ScannedBatch | Promise<ScannedBatch>;
}

export class MaskingLine {
  private readonly turns = new Limiter(1);
  private waitingBytes = 0;

  constructor(private readonly maskers: Maskers) {}

  private get isEmpty(): boolean {
    return this.waitingBytes === 0;
  }

  pass(write: Write): void {
    try {
      if (!this.isEmpty || this.maskers.waitingBytes >= MAX_NODE_BYTES) {
        return this.join(write);
      }

      const masking = this.begin(write);

      return masking.masked instanceof Promise ? this.wait(write, masking) : write.propose(masking.masked);
    } catch (error) {
      write.reject(TowpathError.from(error));
    }
  }

  private join(write: Write): void {
    if (this.isEmpty && write.fields().length === 0) {
      return write.propose(write.batch);
    }

    if (this.waitingBytes >= MAX_PARTITION_BYTES || this.maskers.waitingBytes >= MAX_NODE_BYTES) {
      throw new TowpathError('BUSY', 'Too many messages are waiting to be masked. Send less, or try again.');
    }

    this.wait(write, undefined);
  }

  private begin(write: Write): Masking {
    const fields = write.fields();

    return { fields, masked: fields.length === 0 ? write.batch : this.maskers.mask(fields, write.batch) };
  }

  private wait(write: Write, begun: Masking | undefined): void {
    const bytes = write.batch.bytes.length + OVERHEAD_BYTES;

    this.count(bytes);

    void this.turns.run(async () => {
      try {
        for (let masking = begun; ; masking = undefined) {
          const { fields, masked } = masking ?? this.begin(write);
          const batch = await masked;

          if (write.fields() === fields) {
            return write.propose(batch);
          }
        }
      } catch (error) {
        write.reject(TowpathError.from(error));
      } finally {
        this.count(-bytes);
      }
    });
  }

  private count(bytes: number): void {
    this.waitingBytes += bytes;
    this.maskers.waitingBytes += bytes;
  }
}

// Keeps a partition's writes in call order while one is masked elsewhere, or has something looked up. Nothing is decided about a write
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

  /** Must take its place in the log before it returns, or before its promise resolves. */
  propose(masked: ScannedBatch): Promise<void> | void;

  /** Told of whatever is thrown on the way. */
  reject(error: TowpathError): void;
}

interface Masking {
  readonly fields: readonly string[];
  readonly masked: ScannedBatch | Promise<ScannedBatch>;
}

export class WriteLine {
  private readonly turns = new Limiter(1);
  private waitingBytes = 0;

  constructor(
    private readonly maskers: Maskers,
    private readonly onChange: (isEmpty: boolean) => void = () => {},
  ) {}

  private get isEmpty(): boolean {
    return this.waitingBytes === 0;
  }

  pass(write: Write): void {
    try {
      if (!this.isEmpty || this.maskers.waitingBytes >= MAX_NODE_BYTES) {
        return this.join(write);
      }

      const masking = this.begin(write);

      return masking.masked instanceof Promise
        ? this.wait(write, masking)
        : this.propose(write, masking.masked);
    } catch (error) {
      write.reject(TowpathError.from(error));
    }
  }

  /** Runs other work in its turn, with no write decided meanwhile. */
  run<T>(job: () => Promise<T>): Promise<T> {
    return this.hold(OVERHEAD_BYTES, job);
  }

  private propose(write: Write, masked: ScannedBatch): void {
    const rest = write.propose(masked)?.catch((error: unknown) => write.reject(TowpathError.from(error)));

    if (rest !== undefined) {
      void this.hold(write.batch.bytes.length + OVERHEAD_BYTES, () => rest);
    }
  }

  private join(write: Write): void {
    if (this.isEmpty && write.fields().length === 0) {
      return this.propose(write, write.batch);
    }

    if (this.waitingBytes >= MAX_PARTITION_BYTES || this.maskers.waitingBytes >= MAX_NODE_BYTES) {
      throw new TowpathError(
        'BUSY',
        'Too many messages are waiting to be masked or checked. Send less, or try again.',
      );
    }

    this.wait(write, undefined);
  }

  private begin(write: Write): Masking {
    const fields = write.fields();

    return { fields, masked: fields.length === 0 ? write.batch : this.maskers.mask(fields, write.batch) };
  }

  private wait(write: Write, begun: Masking | undefined): void {
    void this.hold(write.batch.bytes.length + OVERHEAD_BYTES, async () => {
      try {
        for (let masking = begun; ; masking = undefined) {
          const { fields, masked } = masking ?? this.begin(write);
          const batch = await masked;

          if (write.fields() === fields) {
            return await write.propose(batch);
          }
        }
      } catch (error) {
        write.reject(TowpathError.from(error));
      }
    });
  }

  private hold<T>(bytes: number, job: () => Promise<T>): Promise<T> {
    this.count(bytes);

    return this.turns.run(() => job().finally(() => this.count(-bytes)));
  }

  private count(bytes: number): void {
    this.waitingBytes += bytes;
    this.maskers.waitingBytes += bytes;
    this.onChange(this.isEmpty);
  }
}

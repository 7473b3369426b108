// Walks the records of a Kafka batch, which may be untrusted. It builds nothing for a record.

import { MAX_TIMESTAMP_MS } from '../../base/units.js';
import { At, malformed, readInt64 } from './format.js';

export class KafkaRecordReader {
  /** Of the current record. Its key, value and headers follow, and must be read in that order. */
  timestampMs = 0;

  /** Its offset less the batch's. */
  offsetDelta = 0;

  /** Where the bytes that `field` has passed end. */
  position = 0;

  private readonly baseTimestampMs: number;
  private readonly count: number;
  private place = 0;

  /** Of the current record. */
  private end = 0;

  constructor(
    batch: Buffer,

    /** Inflated, if the batch is compressed. */
    readonly bytes: Buffer,
  ) {
    this.baseTimestampMs = readInt64(batch, At.baseTimestamp);
    this.count = batch.readInt32BE(At.recordCount);
  }

  /** Moves to the next record, and returns whether there is one. */
  next(): boolean {
    if (this.position !== this.end) {
      throw malformed(`record ${this.place - 1} is longer than its fields`);
    }

    if ((this.place === this.count) !== (this.position === this.bytes.length)) {
      throw malformed(`it does not hold the ${this.count} records that it counts`);
    }

    if (this.place === this.count) {
      return false;
    }

    this.end = this.bytes.length;
    this.end = this.endOf(this.number(5));

    // Its attributes, of which there are none.
    this.position += 1;
    this.timestampMs = this.baseTimestampMs + this.number(10);

    if (Math.abs(this.timestampMs) > MAX_TIMESTAMP_MS) {
      throw malformed('a timestamp is not a date in milliseconds');
    }

    this.offsetDelta = this.number(5);
    this.place += 1;

    return true;
  }

  /** Passes what is left of the current record. */
  skip(): void {
    this.position = this.end;
  }

  /** Passes a key, a value or a header's name, and returns its length, which is -1 for null. */
  field(): number {
    const length = this.number(5);

    this.position = length === -1 ? this.position : this.endOf(length);

    return length;
  }

  /** The same, as a view. */
  content(): Buffer | null {
    const length = this.field();

    return length === -1 ? null : this.bytes.subarray(this.position - length, this.position);
  }

  headerCount(): number {
    const count = this.number(5);

    if (count < 0) {
      throw malformed(`a record has ${count} headers`);
    }

    return count;
  }

  private endOf(length: number): number {
    if (length < 0 || this.position + length > this.end) {
      throw malformed(`a length of ${length} at byte ${this.position} does not fit its record`);
    }

    return this.position + length;
  }

  private number(maxBytes: number): number {
    const limit = Math.min(this.end, this.position + maxBytes);
    const first = this.bytes[this.position] as number;
    const isNegative = (first & 1) === 1;
    let magnitude = (first & 0x7f) >> 1;

    // The sign is kept apart, so that a number of 53 bits is still exact.
    for (let scale = 0x40; this.position < limit; scale *= 0x80) {
      if ((this.bytes[this.position++] as number) < 0x80) {
        return isNegative ? -magnitude - 1 : magnitude;
      }

      magnitude += ((this.bytes[this.position] as number) & 0x7f) * scale;
    }

    throw malformed(`a number before byte ${this.position} is cut short or too long`);
  }
}

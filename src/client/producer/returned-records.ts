// The records of one topic that came back unwritten because its count of partitions has changed. They wait here, still
// counted in the producer's buffer, to be sent again in call order.

import type { Budget } from '../../base/budget.js';
import { mapBatch } from '../../record/decode.js';
import { MeasuredRecord } from '../../record/encode.js';
import { fieldLength } from '../../record/wire.js';
import type { ProducerBatch, RecordListener, Serial } from './producer-batch.js';

export interface ReturnedRecord {
  readonly record: MeasuredRecord;
  readonly serial: Serial;
  readonly listener: RecordListener | undefined;

  /** The one that it came back from. */
  readonly partition: number;
}

export class ReturnedRecords {
  private waiting: ReturnedRecord[] = [];

  constructor(private readonly buffer: Budget) {}

  keep({ bytes, serials, listeners }: ProducerBatch, partition: number): void {
    // They are taken from the batch, since at acks 0 the callers' own buffers may have changed.
    mapBatch(bytes, ({ timestampMs, routing, ...content }, place) => {
      const record = new MeasuredRecord({ ...content, timestamp: timestampMs, onlyFor: routing?.onlyFor });

      this.waiting.push({ record, serial: serials[place] as Serial, listener: listeners[place], partition });
      this.buffer.take(fieldLength(record.encodedLength));
    });
  }

  /** Hands over, in call order, those that were sent before the given one. Returns how many there were. */
  takeBefore(limit: Serial, take: (returned: ReturnedRecord) => void): number {
    const taken = this.waiting.filter(({ serial }) => Math.abs(serial) < limit);

    this.waiting = this.waiting.filter(({ serial }) => Math.abs(serial) >= limit);

    for (const returned of taken.sort((left, right) => Math.abs(left.serial) - Math.abs(right.serial))) {
      take(returned);
      this.buffer.release(fieldLength(returned.record.encodedLength));
    }

    return taken.length;
  }
}

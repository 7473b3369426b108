// The records of one topic that came back unwritten because its count of partitions has changed. They wait here, still
// counted in the producer's buffer, to be sent again in call order.

import type { Budget } from '../../base/budget.js';
import { asBuffer } from '../../base/bytes.js';
import { mapBatch } from '../../record/decode.js';
import { takeDirectives } from '../../record/directives.js';
import { MeasuredRecord, type RecordInput } from '../../record/encode.js';
import { splitBatch } from '../../record/select.js';
import { fieldLength } from '../../record/wire.js';
import type { ProducerBatch } from './producer-batch.js';
import type { Recipient, Serial } from './recipients.js';

export interface ReturnedRecord extends Recipient {
  readonly record: MeasuredRecord;

  /** The one that it came back from. */
  readonly partition: number;
}

function directivesOf(encoded: Uint8Array): RecordInput {
  const { idempotencyKey, deliverAtMs } = takeDirectives(encoded);

  return {
    idempotencyKey: asBuffer(idempotencyKey).toString() || undefined,
    deliverAt: deliverAtMs || undefined,
  };
}

export class ReturnedRecords {
  private waiting: ReturnedRecord[] = [];

  constructor(private readonly buffer: Budget) {}

  keep(batch: ProducerBatch, partition: number): void {
    const recipients = batch.recipients.all();
    const directives = batch.hasDirectives ? splitBatch(batch.bytes).map(directivesOf) : [];

    // They are taken from the batch, since at acks 0 the callers' own buffers may have changed.
    mapBatch(batch.bytes, ({ timestampMs, routing, ...content }, place) => {
      const record = new MeasuredRecord({
        ...content,
        ...directives[place],
        timestamp: timestampMs,
        onlyFor: routing?.onlyFor,
      });

      this.waiting.push({ ...(recipients[place] as Recipient), record, partition });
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

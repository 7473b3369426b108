// Writes a batch anew from the fields that we know, so that nothing rides along in any other.

import { BatchWriter, MeasuredRecord, type RecordInput } from '../../record/encode.js';
import type { Origin } from '../../record/decode.js';
import { BATCH_RECORD, ORIGIN_ID, ORIGIN_TOPIC, RECORD_ORIGIN } from '../../record/format.js';
import { fieldLength, writeFieldStart } from '../../record/wire.js';

export class BatchRewriter {
  private readonly finished: Buffer[] = [];
  private writer: BatchWriter;

  constructor(expectedBytes: number) {
    this.writer = new BatchWriter(expectedBytes);
  }

  add(input: RecordInput, origin: Origin | undefined): void {
    const record = new MeasuredRecord(input);

    if (origin === undefined) {
      this.writer.add(record);

      return;
    }

    // Two batches laid end to end are one batch.
    if (this.writer.recordCount > 0) {
      this.finished.push(this.writer.finish());
      this.writer = new BatchWriter(0);
    }

    this.finished.push(encodeForwarded(record, origin));
  }

  finish(): Buffer {
    const last = this.writer.finish();

    return this.finished.length === 0 ? last : Buffer.concat([...this.finished, last]);
  }
}

/** `BatchWriter` serves producers, which set no origin, so that field is added behind what it writes. */
function encodeForwarded(record: MeasuredRecord, { id, topic }: Origin): Buffer {
  const writer = new BatchWriter(fieldLength(record.encodedLength));
  const origin = field(
    RECORD_ORIGIN,
    field(ORIGIN_ID, Buffer.from(id)),
    field(ORIGIN_TOPIC, Buffer.from(topic)),
  );

  writer.add(record);

  return field(BATCH_RECORD, writer.finish().subarray(writer.byteLength - record.encodedLength), origin);
}

function field(tag: number, ...parts: Buffer[]): Buffer {
  const length = parts.reduce((total, part) => total + part.length, 0);
  const bytes = Buffer.allocUnsafe(fieldLength(length));
  let position = writeFieldStart(bytes, 0, tag, length);

  for (const part of parts) {
    position += part.copy(bytes, position);
  }

  return bytes;
}

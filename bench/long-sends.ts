// The benchmark's records, for sends of any length. `RecordSource` fills no more than one of the SDK's batches.

import { type RecordBuffer, RecordSource, recordsPerBatch } from '../src/cli/bench/records.js';

export class LongSendSource extends RecordSource {
  override fill(buffer: RecordBuffer): void {
    const stepBytes = recordsPerBatch(this.recordBytes) * this.recordBytes;

    if (buffer.bytes.length <= stepBytes) {
      return super.fill(buffer);
    }

    for (let start = 0; start < buffer.bytes.length; start += stepBytes) {
      const bytes = buffer.bytes.subarray(start, start + stepBytes);

      super.fill({ bytes, view: new DataView(bytes.buffer, bytes.byteOffset, bytes.length), records: [] });
    }
  }
}

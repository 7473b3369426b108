// A Produce request that is encoded once and sent many times. Every record must differ if it is to be verified, so a
// send still copies its values into their places and takes the batch's checksum.

import { present } from '../../src/base/assert.js';
import type { BenchRecord } from '../../src/cli/bench/records.js';
import { BatchWriter, MeasuredRecord } from '../../src/record/encode.js';
import { kafkaFromPlain } from '../../src/record/kafka/convert.js';
import { At, checksumOf } from '../../src/record/kafka/format.js';
import { valuesOf } from './batches.js';
import { encodeProduce } from './messages.js';

/** The partition's index and the batch's length. */
const BYTES_BEFORE_BATCH = 8;

export class PreparedRequest {
  private readonly batch: Buffer;

  private constructor(
    private readonly request: Buffer,
    private readonly batchPosition: number,

    /** Within the batch. */
    private readonly valuePositions: readonly number[],
  ) {
    this.batch = request.subarray(batchPosition);
  }

  /** For any records that are as many and as long as these. */
  static like(topic: string, records: readonly BenchRecord[]): PreparedRequest {
    const plain = new BatchWriter(0);

    records.forEach((record) => plain.add(new MeasuredRecord(record)));

    const batch = kafkaFromPlain(plain.finish(), Date.now());
    const request = encodeProduce(topic, batch);
    const valuePositions = valuesOf(batch).map(
      (value) => present(value, 'a record has a value').byteOffset - batch.byteOffset,
    );

    return new PreparedRequest(request, request.length - batch.length, valuePositions);
  }

  /** One that can be in flight beside this one. */
  copy(): PreparedRequest {
    return new PreparedRequest(Buffer.from(this.request), this.batchPosition, this.valuePositions);
  }

  fill(partition: number, records: readonly BenchRecord[]): Buffer {
    const { request, batch, valuePositions } = this;

    records.forEach(({ value }, place) => batch.set(value, valuePositions[place]));
    batch.writeUInt32BE(checksumOf(batch), At.checksum);
    request.writeInt32BE(partition, this.batchPosition - BYTES_BEFORE_BATCH);

    return request;
  }
}

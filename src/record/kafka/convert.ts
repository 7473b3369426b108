// Turns a Kafka batch into a plain one and back, for a reader of the other protocol.
//
// Tags and directives are headers. A plain record without a timestamp gets its append time, since Kafka's
// programs count on one. Kafka has no words for a record's origin, or for the type of delivery that it is only for.

import { isUtf8 } from 'node:buffer';
import { quote } from '../../base/error.js';
import { parseInstant, whyNotDeliveryTime } from '../../base/instant.js';
import { type Header, mapBatch, type RecordFields } from '../decode.js';
import { BatchWriter, type HeaderInput, MeasuredRecord } from '../encode.js';
import { NULL_HEADER_VALUE } from '../format.js';
import type { Run } from '../runs.js';
import { varintLength, writeVarint } from '../wire.js';
import {
  At,
  Attribute,
  checksumOf,
  DELIVER_AT_HEADER,
  IDEMPOTENCY_KEY_HEADER,
  MAGIC,
  malformed,
  NO_TIMESTAMP,
  TAG_HEADER,
  writeInt64,
} from './format.js';
import { KafkaRecordReader } from './record-reader.js';

/** For a batch that has been scanned. `records` are inflated. */
export function plainFromKafka(batch: Buffer, records: Buffer): Buffer {
  const reader = new KafkaRecordReader(batch, records);
  const writer = new BatchWriter(records.length + 8 * batch.readInt32BE(At.recordCount));

  while (reader.next()) {
    const key = reader.content();
    const value = reader.content();
    const headers: HeaderInput[] = [];
    const tags: string[] = [];
    let idempotencyKey: string | undefined;
    let deliverAt: number | undefined;

    for (let left = reader.headerCount(); left > 0; left -= 1) {
      const name = String(reader.content());
      const content = reader.content();

      if (name === TAG_HEADER && content !== null && isUtf8(content)) {
        tags.push(content.toString());
      } else if (name === IDEMPOTENCY_KEY_HEADER) {
        idempotencyKey = textOf(name, content);
      } else if (name === DELIVER_AT_HEADER) {
        deliverAt = timeOf(textOf(name, content));
      } else {
        headers.push([name, content]);
      }
    }

    const timestamp = reader.timestampMs === NO_TIMESTAMP ? undefined : reader.timestampMs;

    writer.add(new MeasuredRecord({ key, value, headers, tags, timestamp, idempotencyKey, deliverAt }));
  }

  return writer.finish();
}

function textOf(header: string, content: Buffer | null): string {
  if (content === null || !isUtf8(content)) {
    throw malformed(`its header ${header} is null, or not UTF-8`);
  }

  return content.toString();
}

function timeOf(text: string): number {
  const timeMs = parseInstant(text);

  if (timeMs === undefined) {
    throw malformed(
      `${DELIVER_AT_HEADER} is ${quote(text)}, not milliseconds since 1970 or an ISO 8601 time with its zone`,
    );
  }

  const fault = whyNotDeliveryTime(timeMs);

  if (fault !== undefined) {
    throw malformed(`${DELIVER_AT_HEADER} ${fault}`);
  }

  return timeMs;
}

export interface Selection {
  /** The batch spans them all, also those of gaps and of the records that are left out. Default: one for each record. */
  readonly offsetCount?: number;

  /** For an archived batch, whose records have their own offsets and append times. */
  readonly runs?: readonly Run[] | undefined;
  readonly keeps?: (record: RecordFields) => boolean;
}

export function kafkaFromPlain(plain: Uint8Array, defaultTimeMs: number, selection: Selection = {}): Buffer {
  const { runs = [{ offsetDelta: 0, count: Infinity, appendTimeMs: defaultTimeMs }], keeps } = selection;
  const writer = new KafkaBatchWriter(plain.length);
  let runIndex = 0;
  let placeInRun = 0;

  const { length } = mapBatch(plain, (record) => {
    const { offsetDelta, count, appendTimeMs } = runs[runIndex] as Run;

    if (keeps?.(record) ?? true) {
      writer.add(record, offsetDelta + placeInRun, record.timestampMs ?? appendTimeMs);
    }

    if (++placeInRun === count) {
      runIndex += 1;
      placeInRun = 0;
    }
  });

  return writer.finish(selection.offsetCount ?? length);
}

/** A batch without records, by which a consumer passes these offsets. */
export function kafkaGap(offsetCount: number): Buffer {
  return new KafkaBatchWriter(0).finish(offsetCount);
}

interface Control {
  readonly producerId: bigint;
  readonly producerEpoch: number;
}

/** The control batch that ends a transaction. Its key is a version and a type, and its value a version and an epoch. */
export function kafkaMarker(marker: Control & { readonly appendTimeMs: number }, commits: boolean): Buffer {
  const writer = new KafkaBatchWriter(0);
  const key = Buffer.of(0, 0, 0, Number(commits));

  writer.add(
    { key, value: Buffer.alloc(6), headers: [], tags: [], timestampMs: undefined },
    0,
    marker.appendTimeMs,
  );

  return writer.finish(1, marker);
}

/** Only a delta between two dates more than 142,000 years apart is not exact. */
function zigzag(value: number): number {
  return value < 0 ? -2 * value - 1 : 2 * value;
}

function fieldLength(content: Uint8Array | undefined): number {
  return content === undefined ? 1 : varintLength(zigzag(content.length)) + content.length;
}

/** A plain record may have an ordinary header of a directive's name. A consumer that copied it on would give that order. */
function headerFieldsOf({ headers, tags }: RecordFields): (Buffer | undefined)[] {
  const shown = headers.filter(([name]) => name !== IDEMPOTENCY_KEY_HEADER && name !== DELIVER_AT_HEADER);
  const all = [...shown, ...tags.map((tag): Header => [TAG_HEADER, Buffer.from(tag)])];

  return all.flatMap(([name, value]) => [Buffer.from(name), value === NULL_HEADER_VALUE ? undefined : value]);
}

export class KafkaBatchWriter {
  private bytes: Buffer;
  private position: number = At.records;
  private count = 0;
  private baseTimestampMs = NO_TIMESTAMP;
  private maxTimestampMs = NO_TIMESTAMP;

  constructor(expectedBytes: number) {
    this.bytes = Buffer.allocUnsafe(At.records + 16 + Math.ceil(expectedBytes * 1.125));
  }

  add(record: RecordFields, place: number, timestampMs: number): void {
    const { key, value } = record;
    const headerFields = record.headers.length + record.tags.length > 0 ? headerFieldsOf(record) : [];

    if (this.count++ === 0) {
      this.baseTimestampMs = this.maxTimestampMs = timestampMs;
    }

    const delta = timestampMs - this.baseTimestampMs;
    const length = headerFields.reduce(
      (total, field) => total + fieldLength(field),
      1 +
        varintLength(zigzag(delta)) +
        varintLength(zigzag(place)) +
        fieldLength(key) +
        fieldLength(value) +
        varintLength(zigzag(headerFields.length / 2)),
    );

    if (this.position + 5 + length > this.bytes.length) {
      this.bytes = Buffer.concat([this.bytes.subarray(0, this.position)], 2 * (this.position + 5 + length));
    }

    this.number(length);
    this.bytes[this.position++] = 0;
    this.number(delta);
    this.number(place);
    this.field(key);
    this.field(value);
    this.number(headerFields.length / 2);
    headerFields.forEach((field) => this.field(field));
    this.maxTimestampMs = Math.max(this.maxTimestampMs, timestampMs);
  }

  finish(offsetCount: number, control?: Control): Buffer {
    const batch = this.bytes.subarray(0, this.position);

    batch.fill(0, 0, At.producerId);
    batch.writeInt32BE(batch.length - At.leaderEpoch, At.length);
    batch[At.magic] = MAGIC;
    batch.writeInt32BE(offsetCount - 1, At.lastOffsetDelta);
    writeInt64(batch, this.baseTimestampMs, At.baseTimestamp);
    writeInt64(batch, this.maxTimestampMs, At.maxTimestamp);

    // It has no producer, epoch or sequence, which are then each -1.
    batch.fill(0xff, At.producerId, At.recordCount);
    batch.writeInt32BE(this.count, At.recordCount);

    if (control !== undefined) {
      batch.writeInt16BE(Attribute.transactional | Attribute.control, At.attributes);
      batch.writeBigInt64BE(BigInt.asIntN(64, control.producerId), At.producerId);
      batch.writeInt16BE(control.producerEpoch % 2 ** 15, At.producerEpoch);
    }

    batch.writeUInt32BE(checksumOf(batch), At.checksum);

    return batch;
  }

  private number(value: number): void {
    this.position = writeVarint(this.bytes, this.position, zigzag(value));
  }

  private field(content: Uint8Array | undefined): void {
    this.number(content?.length ?? -1);

    if (content !== undefined) {
      this.bytes.set(content, this.position);
      this.position += content.length;
    }
  }
}

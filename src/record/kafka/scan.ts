// Checks a batch from a Kafka producer. What passes can be read by any Kafka consumer, and be turned into a plain batch.

import { isUtf8 } from 'node:buffer';
import { Encoding } from '../encoding.js';
import { MAX_FREE_FRAMING_BYTES, MAX_RECORD_BYTES, recordTooLarge } from '../format.js';
import { checkBatchSize, type ScannedBatch } from '../scan.js';
import {
  At,
  Attribute,
  checksumOf,
  DELIVER_AT_HEADER,
  IDEMPOTENCY_KEY_HEADER,
  MAGIC,
  malformed,
  readInt64,
  writeInt64,
} from './format.js';
import { KafkaRecordReader } from './record-reader.js';

/** The most that a header's framing takes in a plain batch. A record's size must be as safe there as here. */
const PLAIN_HEADER_FRAMING_BYTES = 15;

const REFUSED_ATTRIBUTES = ['appendTime', 'control', 'deleteHorizon'] as const;

const DIRECTIVE_HEADERS = [IDEMPOTENCY_KEY_HEADER, DELIVER_AT_HEADER].map((name) => Buffer.from(name));

/** Whether the batch has arrived as it was sent. Only then does anything else in it mean something. */
export function isIntact(batch: Buffer): boolean {
  return (
    batch.length >= At.records &&
    batch.readInt32BE(At.length) === batch.length - At.leaderEpoch &&
    batch.readUInt32BE(At.checksum) === checksumOf(batch)
  );
}

/** For an intact batch, before its records are inflated. */
export function checkKafkaHeader(batch: Buffer): void {
  const count = batch.readInt32BE(At.recordCount);
  const attributes = batch.readInt16BE(At.attributes);
  const refused = REFUSED_ATTRIBUTES.find((name) => attributes & Attribute[name]);

  checkBatchSize(batch.length);

  if (batch[At.magic] !== MAGIC) {
    throw malformed(`its magic is ${batch[At.magic]}, not ${MAGIC}`);
  }

  if (count < 1 || batch.readInt32BE(At.lastOffsetDelta) !== count - 1) {
    throw malformed(`its count of ${count} records does not fit its last offset delta`);
  }

  if (refused !== undefined) {
    throw malformed(`it has the attribute "${refused}", which is not taken from a producer`);
  }
}

/** Corrects the batch's greatest timestamp if its producer has left that out or got it wrong. Nothing else changes. */
export function scanKafkaBatch(batch: Buffer, records: Buffer): ScannedBatch {
  const reader = new KafkaRecordReader(batch, records);
  let largestRecordBytes = 0;
  let maxTimestampMs = -Infinity;
  let hasKeyless = false;
  let hasDirectives = false;

  for (let place = 0; reader.next(); place += 1) {
    const keyLength = reader.field();
    let size = Math.max(keyLength, 0) + Math.max(reader.field(), 0);
    const headerCount = reader.headerCount();

    if (reader.offsetDelta !== place) {
      throw malformed(`record ${place} has another offset delta`);
    }

    for (let left = headerCount; left > 0; left -= 1) {
      const name = scanHeaderName(reader);

      size += name.length + Math.max(reader.field(), 0);
      hasDirectives ||= DIRECTIVE_HEADERS.some(
        (header) => header.length === name.length && header.equals(name),
      );
    }

    hasKeyless ||= keyLength === -1;

    size += Math.max(headerCount * PLAIN_HEADER_FRAMING_BYTES - MAX_FREE_FRAMING_BYTES / 2, 0);
    largestRecordBytes = Math.max(largestRecordBytes, size);
    maxTimestampMs = Math.max(maxTimestampMs, reader.timestampMs);
  }

  // Whatever its topic allows, a record of millions of headers must not be unpacked.
  if (largestRecordBytes > MAX_RECORD_BYTES) {
    throw recordTooLarge(largestRecordBytes, MAX_RECORD_BYTES);
  }

  if (readInt64(batch, At.maxTimestamp) !== maxTimestampMs) {
    writeInt64(batch, maxTimestampMs, At.maxTimestamp);
    batch.writeUInt32BE(checksumOf(batch), At.checksum);
  }

  return {
    bytes: batch,
    recordCount: batch.readInt32BE(At.recordCount),
    largestRecordBytes,
    hasRestrictions: false,
    hasKeyless,
    hasDirectives,
    encoding: Encoding.kafka,
  };
}

function scanHeaderName(reader: KafkaRecordReader): Buffer {
  const name = reader.content();

  if (name === null || !isUtf8(name)) {
    throw malformed("a header's name is null, or not UTF-8");
  }

  return name;
}

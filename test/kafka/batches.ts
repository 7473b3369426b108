// Writes and reads Kafka's batches as a client would, with none of the broker's own code for them.

import { crc32c } from '@node-rs/crc32';
import { COMPRESSIONS, loadCodec } from '../../src/record/compression.js';

export const CODECS = await Promise.all(COMPRESSIONS.map(loadCodec));

export function varint(value: number): Buffer {
  const digits: number[] = [];

  for (let rest = BigInt.asUintN(64, (BigInt(value) << 1n) ^ (BigInt(value) >> 63n)); ; rest >>= 7n) {
    digits.push(Number(rest & 0x7fn) | (rest > 0x7fn ? 0x80 : 0));

    if (rest <= 0x7fn) {
      return Buffer.from(digits);
    }
  }
}

function field(content): Buffer {
  return content === null
    ? varint(-1)
    : Buffer.concat([varint(Buffer.byteLength(content)), Buffer.from(content)]);
}

/** Sets the length and the checksum to fit the rest. */
export function sealed(batch: Buffer): Buffer {
  batch.writeInt32BE(batch.length - 12, 8);
  batch.writeUInt32BE(crc32c(batch.subarray(21)), 17);

  return batch;
}

/** A record may be just its value. `content` stands in for the encoded records. */
export function batchOf(given, options = {}): Buffer {
  const {
    compression = 'none',
    producerId = -1,
    epoch = -1,
    sequence = -1,
    attributes = 0,
    content,
  } = options;
  const records = given.map((record) => ({
    key: null,
    value: null,
    headers: [],
    timestamp: 1_700_000_000_000,
    ...(typeof record === 'string' ? { value: record } : record),
  }));
  const baseMs = records[0].timestamp;
  const encoded = records.flatMap(({ key, value, headers, timestamp }, place) => {
    const start = [Buffer.alloc(1), varint(timestamp - baseMs), varint(place), field(key), field(value)];
    const body = Buffer.concat([...start, varint(headers.length), ...headers.flat().map(field)]);

    return [varint(body.length), body];
  });
  const code = COMPRESSIONS.indexOf(compression);
  const header = Buffer.alloc(61);

  header[16] = 2;
  header.writeInt16BE(code | attributes, 21);
  header.writeInt32BE(records.length - 1, 23);
  header.writeBigInt64BE(BigInt(baseMs), 27);
  header.writeBigInt64BE(
    BigInt(options.maxTimestamp ?? Math.max(...records.map(({ timestamp }) => timestamp))),
    35,
  );
  header.writeBigInt64BE(BigInt(producerId), 43);
  header.writeInt16BE(epoch, 51);
  header.writeInt32BE(sequence, 53);
  header.writeInt32BE(records.length, 57);

  return sealed(Buffer.concat([header, content ?? CODECS[code].compress(Buffer.concat(encoded))]));
}

/** Keys, values and headers are text, in the given encoding. */
export function batchesIn(bytes: Buffer, encoding: BufferEncoding = 'utf8') {
  const batches = [];

  for (let rest = bytes; rest.length > 0; rest = rest.subarray(12 + rest.readInt32BE(8))) {
    const batch = rest.subarray(0, 12 + rest.readInt32BE(8));
    const baseOffset = Number(batch.readBigInt64BE(0));
    const body = Buffer.from(CODECS[batch[22] & 7].inflate(batch.subarray(61)));
    let position = 0;

    const number = (): number => {
      let value = 0n;

      for (let shift = 0n; ; shift += 7n) {
        value |= BigInt(body[position] & 0x7f) << shift;

        if (body.readUInt8(position++) < 0x80) {
          return Number((value >> 1n) ^ -(value & 1n));
        }
      }
    };
    const text = (as = encoding) => {
      const length = number();

      return length < 0 ? null : body.toString(as, position, (position += length));
    };

    if (batch.readUInt32BE(17) !== crc32c(batch.subarray(21))) {
      throw new Error(`The batch at offset ${baseOffset} fails its checksum.`);
    }

    const records = Array.from({ length: batch.readInt32BE(57) }, () => {
      number();
      position += 1;

      const timestamp = Number(batch.readBigInt64BE(27)) + number();
      const start = { offset: baseOffset + number(), timestamp, key: text(), value: text() };

      return { ...start, headers: Array.from({ length: number() }, () => [text('utf8'), text()]) };
    });

    batches.push({
      batch,
      records,
      isControl: (batch[22] & 32) !== 0,
      leaderEpoch: batch.readInt32BE(12),
      nextOffset: baseOffset + batch.readInt32BE(23) + 1,
    });
  }

  return batches;
}

/** Without the markers. */
export function recordsIn(bytes: Buffer, encoding?: BufferEncoding) {
  return batchesIn(bytes, encoding).flatMap(({ records, isControl }) => (isControl ? [] : records));
}

// Makes the plain batch, or Kafka's, of one in any encoding. It holds the thread that calls it, so a node has a worker for large ones.

import { asBuffer } from '../base/bytes.js';
import type { EncodedBatch, KafkaView } from '../env/batch-worker.js';
import { type Codec, type Compression, inflateWith } from './compression.js';
import { compressionIn, Encoding, encodingOf } from './encoding.js';
import { kafkaFromPlain, plainFromKafka } from './kafka/convert.js';
import { At, compressionOf } from './kafka/format.js';
import { scanKafkaBatch } from './kafka/scan.js';
import { decodeRuns } from './runs.js';
import { scanBatch, type ScannedBatch } from './scan.js';

export function compressionOfBatch({ bytes, encoding = Encoding.plain }: EncodedBatch): Compression {
  return encoding === Encoding.kafka ? compressionOf(asBuffer(bytes)) : compressionIn(encoding);
}

/** The part that may be compressed, inflated. A batch that is not compressed needs no codec. */
function contentOf(batch: EncodedBatch, codec: Codec | undefined): Buffer {
  const content = batch.encoding === Encoding.kafka ? batch.bytes.subarray(At.records) : batch.bytes;

  return asBuffer(codec === undefined ? content : inflateWith(codec, compressionOfBatch(batch), content));
}

export function unpack(batch: EncodedBatch, codec?: Codec): Uint8Array {
  const content = contentOf(batch, codec);

  return batch.encoding === Encoding.kafka ? plainFromKafka(asBuffer(batch.bytes), content) : content;
}

/** The result is not compressed. */
export function toKafka(batch: EncodedBatch, view: KafkaView, codec?: Codec): Uint8Array {
  const { defaultTimeMs, offsetCount, tags } = view;

  return kafkaFromPlain(unpack(batch, codec), defaultTimeMs, {
    offsetCount,
    runs: view.runs && decodeRuns(view.runs),
    keeps: (record) => tags.length === 0 || record.tags.some((tag) => tags.includes(tag)),
  });
}

/** The batch stays plain if it would grow. */
export function pack(plain: Uint8Array, compression: Compression, codec: Codec): EncodedBatch {
  const bytes = codec.compress(asBuffer(plain));

  return bytes.length < plain.length ? { bytes, encoding: encodingOf(compression) } : { bytes: plain };
}

/** Checks every record. The result has the batch as it is to be stored. */
export function scanEncoded(batch: EncodedBatch, codec?: Codec): ScannedBatch {
  const { bytes, encoding } = batch;
  const content = contentOf(batch, codec);

  return encoding === Encoding.kafka
    ? scanKafkaBatch(asBuffer(bytes), content)
    : { ...scanBatch(content), bytes, encoding };
}

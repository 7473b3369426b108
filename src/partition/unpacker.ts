// Decides where a node looks inside a batch, or turns it into another encoding, and keeps the forms that were made last.
// The readers of a tail then share one conversion, and so do the pages of one large batch.

import { present } from '../base/assert.js';
import { asBuffer } from '../base/bytes.js';
import { KIB, MIB } from '../base/units.js';
import type { BatchWorker, EncodedBatch } from '../env/batch-worker.js';
import type { Compression } from '../record/compression.js';
import { Encoding, encodingOf } from '../record/encoding.js';
import { kafkaGap } from '../record/kafka/convert.js';
import { NO_TIMESTAMP } from '../record/kafka/format.js';
import type { ScannedBatch } from '../record/scan.js';
import { compressionOfBatch, scanEncoded, toKafka, unpack } from '../record/unpack.js';
import { type Entry, ENTRY_HEAP_BYTES } from '../storage/entry.js';

/** A batch that is larger, or compressed, goes to the worker. */
const MAX_BYTES_ON_LOOP = 256 * KIB;
const MAX_CACHED_BYTES = 16 * MIB;

interface Cached {
  readonly form: Promise<Uint8Array>;
  bytes: number;
}

function fitsLoop(batch: EncodedBatch): boolean {
  return batch.bytes.length <= MAX_BYTES_ON_LOOP && compressionOfBatch(batch) === 'none';
}

/** Each archive numbers its entries afresh, so one of those goes by its checksum too. */
function nameOf(run: string, { kind, index, header, records }: Entry): string {
  return kind === 'archived'
    ? `${run} ${records?.baseOffset}@${asBuffer(header).toString('hex', 0, 12)}`
    : `${run} ${index}`;
}

export class Unpacker {
  /** The oldest first. */
  private readonly cache = new Map<string, Cached>();
  private cachedBytes = 0;

  constructor(private readonly worker: BatchWorker) {}

  /** Answers at once unless the batch is compressed. */
  scan(batch: EncodedBatch): ScannedBatch | Promise<ScannedBatch> {
    return compressionOfBatch(batch) === 'none' ? scanEncoded(batch) : this.worker.scan(batch);
  }

  /** For a batch that has been scanned. */
  async unpack(batch: EncodedBatch): Promise<Uint8Array> {
    return fitsLoop(batch) ? unpack(batch) : (await this.worker.unpack(batch)).bytes;
  }

  /** The result stays plain if it would grow. */
  async pack(plain: Uint8Array, compression: Compression): Promise<EncodedBatch> {
    return compression === 'none' || plain.length === 0
      ? { bytes: plain }
      : this.worker.pack(encodingOf(compression), { bytes: plain });
  }

  /** For a committed entry of the replica with this run. */
  plainOf(run: string, entry: Entry): Promise<Uint8Array> {
    return this.shared(nameOf(run, entry), () =>
      this.unpack({ bytes: entry.payload, encoding: entry.encoding }),
    );
  }

  /** The same as an uncompressed Kafka batch, with only the records that have one of the tags, if any are given. */
  async kafkaOf(run: string, entry: Entry, tags: readonly string[]): Promise<Uint8Array> {
    const { payload, encoding, kind, annex } = entry;
    const { recordCount: offsetCount, appendTimeMs } = present(entry.records, 'only records are converted');
    const batch = { bytes: payload, encoding };
    const defaultTimeMs = encoding === Encoding.kafka ? NO_TIMESTAMP : appendTimeMs;

    // A view would take its whole buffer to the worker.
    const view = {
      defaultTimeMs,
      offsetCount,
      tags,
      runs: kind === 'archived' ? annex && Uint8Array.from(annex) : undefined,
    };

    return payload.length === 0
      ? kafkaGap(offsetCount)
      : this.shared(`${nameOf(run, entry)} ${JSON.stringify(tags)}`, async () =>
          fitsLoop(batch) ? toKafka(batch, view) : (await this.worker.toKafka(view, batch)).bytes,
        );
  }

  private shared(key: string, make: () => Promise<Uint8Array>): Promise<Uint8Array> {
    const known = this.cache.get(key);

    if (known !== undefined) {
      return known.form;
    }

    const cached: Cached = { form: make(), bytes: 0 };

    this.cache.set(key, cached);
    cached.form.then(
      ({ length }) => this.admit(key, cached, length + key.length + ENTRY_HEAP_BYTES),
      () => this.cache.delete(key),
    );

    return cached.form;
  }

  /** The newest stays whatever its size. */
  private admit(key: string, cached: Cached, bytes: number): void {
    cached.bytes = bytes;
    this.cachedBytes += bytes;

    for (const [oldKey, old] of this.cache) {
      if (this.cachedBytes <= MAX_CACHED_BYTES) {
        break;
      }

      if (oldKey !== key && old.bytes > 0) {
        this.cache.delete(oldKey);
        this.cachedBytes -= old.bytes;
      }
    }
  }
}

// Finds records by their producers' own timestamps, as Kafka's clients seek. Those are in no order, so the index has the
// greatest of each chunk of the log. It is made in memory by the first search, and later ones read only what is new.

import { asBuffer } from '../base/bytes.js';
import { Limiter } from '../base/scheduling.js';
import { MIB } from '../base/units.js';
import { Encoding } from '../record/encoding.js';
import { At, readInt64 } from '../record/kafka/format.js';
import { KafkaRecordReader } from '../record/kafka/record-reader.js';
import { endOffsetOf, type Entry, sizeOf } from '../storage/entry.js';

const CHUNK_BYTES = MIB;

export interface Stamped {
  readonly offset: number;
  readonly timestampMs: number;
  readonly term: number;
}

export interface TimestampSource {
  /** The entries with records from an offset on, or from the log's start if that has passed it. None at the end. */
  read(offset: number, maxBytes: number, signal: AbortSignal): Promise<Entry[]>;

  /** As a Kafka consumer sees it, and not compressed. */
  kafkaOf(entry: Entry): Promise<Uint8Array>;
}

/** It begins where the one before it ends. */
interface Chunk {
  endOffset: number;
  bytes: number;
  maxTimestampMs: number;
}

export class TimestampIndex {
  private readonly searches = new Limiter(1);
  private chunks: Chunk[] = [];

  constructor(private readonly source: TimestampSource) {}

  /** The first record from `startOffset` on whose timestamp is no earlier than the time. */
  firstSince(timeMs: number, startOffset: number, signal: AbortSignal): Promise<Stamped | undefined> {
    return this.searches.run(async () => {
      let offset = startOffset;

      for await (const { endOffset, maxTimestampMs } of this.chunksFrom(startOffset, signal)) {
        for await (const entry of maxTimestampMs < timeMs ? [] : this.entriesIn(offset, endOffset, signal)) {
          for (const record of (await this.greatestOf(entry)) < timeMs ? [] : await this.recordsOf(entry)) {
            if (record.offset >= startOffset && record.timestampMs >= timeMs) {
              return record;
            }
          }
        }

        offset = endOffset;
      }

      return undefined;
    });
  }

  /** The first record from `startOffset` on that has the greatest timestamp. */
  async latest(startOffset: number, signal: AbortSignal): Promise<Stamped | undefined> {
    const greatestMs = await this.searches.run(async () => {
      let greatest = -Infinity;
      let isFirst = true;

      for await (const { endOffset, maxTimestampMs } of this.chunksFrom(startOffset, signal)) {
        // The first chunk may still count records that are gone.
        greatest = isFirst
          ? await this.greatestIn(startOffset, endOffset, signal)
          : Math.max(greatest, maxTimestampMs);
        isFirst = false;
      }

      return greatest;
    });

    return this.firstSince(greatestMs, startOffset, signal);
  }

  /** Extends the index as it goes. The last chunk comes again each time that it has grown. */
  private async *chunksFrom(startOffset: number, signal: AbortSignal): AsyncGenerator<Chunk> {
    this.chunks = this.chunks.filter(({ endOffset }) => endOffset > startOffset);
    yield* this.chunks;

    for (;;) {
      const last = this.chunks.at(-1);
      const entries = await this.source.read(last?.endOffset ?? startOffset, CHUNK_BYTES, signal);
      const grown =
        last && last.bytes < CHUNK_BYTES ? last : { endOffset: 0, bytes: 0, maxTimestampMs: -Infinity };

      if (entries.length === 0) {
        return;
      }

      for (const entry of entries) {
        grown.maxTimestampMs = Math.max(grown.maxTimestampMs, await this.greatestOf(entry));
        grown.endOffset = endOffsetOf(entry) ?? grown.endOffset;
      }

      grown.bytes += sizeOf(entries);

      if (grown !== last) {
        this.chunks.push(grown);
      }

      yield grown;
    }
  }

  private async *entriesIn(
    startOffset: number,
    endOffset: number,
    signal: AbortSignal,
  ): AsyncGenerator<Entry> {
    for (let next = startOffset; next < endOffset;) {
      const entries = await this.source.read(next, CHUNK_BYTES, signal);
      const last = entries.at(-1);

      yield* entries;
      next = (last && endOffsetOf(last)) ?? endOffset;
    }
  }

  private async greatestIn(startOffset: number, endOffset: number, signal: AbortSignal): Promise<number> {
    let greatest = -Infinity;

    for await (const entry of this.entriesIn(startOffset, endOffset, signal)) {
      for (const { offset, timestampMs } of await this.recordsOf(entry)) {
        greatest = offset < startOffset ? greatest : Math.max(greatest, timestampMs);
      }
    }

    return greatest;
  }

  /** A Kafka batch's own word for it was checked when it was written. */
  private async greatestOf(entry: Entry): Promise<number> {
    const batch = entry.encoding === Encoding.kafka ? entry.payload : await this.source.kafkaOf(entry);

    return readInt64(asBuffer(batch), At.maxTimestamp);
  }

  private async recordsOf(entry: Entry): Promise<Generator<Stamped>> {
    return recordsIn(asBuffer(await this.source.kafkaOf(entry)), entry);
  }
}

function* recordsIn(batch: Buffer, { records, term }: Entry): Generator<Stamped> {
  const reader = new KafkaRecordReader(batch, batch.subarray(At.records));

  while (reader.next()) {
    yield { offset: (records?.baseOffset ?? 0) + reader.offsetDelta, timestampMs: reader.timestampMs, term };
    reader.skip();
  }
}

// Turns what a fetch has brought into the ranges that the target takes. Markers and aborted records are left out. A batch
// stays as it is, unless compaction has thinned it or its broker has stamped it.

import { asBuffer } from '../../base/bytes.js';
import { TowpathError } from '../../base/error.js';
import { MIB } from '../../base/units.js';
import { MAX_IMPORT_BATCHES } from '../../protocol/request-bounds.js';
import { inflateWith, loadCodec } from '../../record/compression.js';
import type { Header } from '../../record/decode.js';
import { NULL_HEADER_VALUE } from '../../record/format.js';
import { KafkaBatchWriter } from '../../record/kafka/convert.js';
import { At, Attribute, compressionOf, MAGIC, placeBatch, readInt64 } from '../../record/kafka/format.js';
import { KafkaRecordReader } from '../../record/kafka/record-reader.js';
import { isIntact } from '../../record/kafka/scan.js';

const RANGE_BYTES = 2 * MIB;

/** For a batch that is written anew. */
const PIECE_BYTES = MIB / 2;
const PIECE_RECORDS = 1000;

export interface Fetched {
  readonly records: Buffer | null;
  readonly abortedTransactions: readonly { readonly producerId: number; readonly firstOffset: number }[];
}

interface Piece {
  readonly batch: Buffer;
  readonly offsetDeltas: number[];
}

export interface Range {
  readonly fromOffset: number;
  readonly endOffset: number;
  readonly batches: readonly Piece[];
}

function baseOffsetOf(batch: Buffer): number {
  return readInt64(batch, At.baseOffset);
}

function endOffsetOf(batch: Buffer): number {
  return baseOffsetOf(batch) + batch.readInt32BE(At.lastOffsetDelta) + 1;
}

function has(batch: Buffer, attribute: number): boolean {
  return (batch.readInt16BE(At.attributes) & attribute) !== 0;
}

/** The batches that count, and the offset to fetch from next. `title` names the partition. */
export function committedIn(
  { records, abortedTransactions }: Fetched,
  fetchOffset: number,
  title: string,
): { batches: Buffer[]; nextOffset: number } {
  const ahead = abortedTransactions.toSorted((left, right) => right.firstOffset - left.firstOffset);
  const aborting = new Set<number>();
  const batches: Buffer[] = [];
  let nextOffset = fetchOffset;

  for (const batch of wholeBatchesIn(records ?? Buffer.alloc(0), title)) {
    const producerId = readInt64(batch, At.producerId);

    nextOffset = Math.max(nextOffset, endOffsetOf(batch));

    while ((ahead.at(-1)?.firstOffset ?? Infinity) < endOffsetOf(batch)) {
      aborting.add(ahead.pop()?.producerId ?? -1);
    }

    if (has(batch, Attribute.control)) {
      aborting.delete(producerId);
    } else if (!(has(batch, Attribute.transactional) && aborting.has(producerId))) {
      batches.push(batch);
    }
  }

  return { batches, nextOffset };
}

/** A broker cuts its answer anywhere, so the last may be only a beginning. */
function* wholeBatchesIn(records: Buffer, title: string): Generator<Buffer> {
  for (let rest = records; rest.length > At.magic;) {
    const length = At.leaderEpoch + rest.readUInt32BE(At.length);
    const batch = rest.subarray(0, length);
    const place = `The source has ${title} at offset ${baseOffsetOf(rest)}`;

    if (length > rest.length) {
      return;
    }

    if ((batch[At.magic] ?? MAGIC) < MAGIC) {
      throw new TowpathError(
        'MALFORMED_BATCH',
        `${place} in a format from before Kafka 0.11, which cannot be imported. Delete those records there, or leave the topic out.`,
      );
    }

    if (!isIntact(batch)) {
      throw new TowpathError(
        'DATA_DAMAGED',
        `${place} in a batch that fails its CRC. Check that broker's disk.`,
      );
    }

    yield batch;
    rest = rest.subarray(length);
  }
}

/** Together they span the offsets. One batch at most is inflated at a time. */
export async function* rangesOf(
  batches: readonly Buffer[],
  span: Omit<Range, 'batches'>,
): AsyncGenerator<Range> {
  let range = { fromOffset: span.fromOffset, batches: [] as Piece[] };
  let [bytes, count] = [0, 0];

  for (const batch of batches) {
    const isDense = batch.readInt32BE(At.recordCount) === endOffsetOf(batch) - baseOffsetOf(batch);
    const stays = isDense && !has(batch, Attribute.appendTime);

    for (const piece of stays ? [{ batch, offsetDeltas: [] }] : await rewritten(batch, span.fromOffset)) {
      const weight = 1 + piece.offsetDeltas.length;

      if (count > 0 && (bytes + piece.batch.length > RANGE_BYTES || count + weight > MAX_IMPORT_BATCHES)) {
        const endOffset = baseOffsetOf(piece.batch);

        yield { ...range, endOffset };
        range = { fromOffset: endOffset, batches: [] };
        [bytes, count] = [0, 0];
      }

      range.batches.push(piece);
      bytes += piece.batch.length;
      count += weight;
    }
  }

  yield { ...range, endOffset: span.endOffset };
}

/** The records from an offset on, in batches such as a producer sends, and each with the timestamp that a consumer sees. */
async function rewritten(batch: Buffer, fromOffset: number): Promise<Piece[]> {
  if (batch.readInt32BE(At.recordCount) === 0) {
    return [];
  }

  const compression = compressionOf(batch);
  const content = inflateWith(await loadCodec(compression), compression, batch.subarray(At.records));
  const reader = new KafkaRecordReader(batch, asBuffer(content));
  const stampMs = has(batch, Attribute.appendTime) ? readInt64(batch, At.maxTimestamp) : undefined;
  const pieces: { writer: KafkaBatchWriter; offsets: number[]; position: number }[] = [];

  while (reader.next()) {
    const offset = baseOffsetOf(batch) + reader.offsetDelta;
    const { position } = reader;
    const [key, value] = [reader.content() ?? undefined, reader.content() ?? undefined];
    const headers: Header[] = [];
    let last = pieces.at(-1);

    for (let left = reader.headerCount(); left > 0; left -= 1) {
      headers.push([String(reader.content()), reader.content() ?? NULL_HEADER_VALUE]);
    }

    if (offset < fromOffset) {
      continue;
    }

    if (
      last === undefined ||
      last.offsets.length === PIECE_RECORDS ||
      reader.position - last.position > PIECE_BYTES
    ) {
      last = { writer: new KafkaBatchWriter(0), offsets: [], position };
      pieces.push(last);
    }

    last.writer.add(
      { key, value, headers, tags: [], timestampMs: undefined },
      last.offsets.length,
      stampMs ?? reader.timestampMs,
    );
    last.offsets.push(offset);
  }

  return pieces.map(({ writer, offsets }) => {
    const [baseOffset = 0] = offsets;
    const piece = writer.finish(offsets.length);
    const isDense = offsets.at(-1) === baseOffset + offsets.length - 1;

    placeBatch(piece, 0, baseOffset, batch.readInt32BE(At.leaderEpoch));

    return { batch: piece, offsetDeltas: isDense ? [] : offsets.map((offset) => offset - baseOffset) };
  });
}

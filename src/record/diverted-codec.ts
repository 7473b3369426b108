// The field `diverted` of an `AppendedBatch`, coded by hand. It has an item for each scheduled message, in the log and in
// the answer, and the library's reflection would take a third of a leader's CPU.

import type { DivertedRecord } from '../gen/towpath/v1/broker_pb.js';
import { BackwardWriter, MAX_FIELD_BYTES } from './backward-writer.js';
import type { OrderedReader } from './ordered-reader.js';

// The field numbers of broker.proto.
const FIELD = 5;
const DIVERTED = { place: 1, duplicate: 2, id: 3, partition: 4, offset: 5, appendTimeMs: 6, deliverAtMs: 7 };

const FRAMING_BYTES = (Object.keys(DIVERTED).length + 1) * MAX_FIELD_BYTES;

/** As an `AppendedBatch` with nothing else. */
export function encodeDiverted(diverted: readonly DivertedRecord[]): Buffer {
  const writer = new BackwardWriter(maxDivertedBytes(diverted));

  writeDiverted(writer, diverted);

  return writer.finish();
}

export function maxDivertedBytes(diverted: readonly DivertedRecord[]): number {
  return diverted.reduce((total, { id }) => total + FRAMING_BYTES + Buffer.byteLength(id), 0);
}

export function writeDiverted(writer: BackwardWriter, diverted: readonly DivertedRecord[]): void {
  for (const record of diverted.toReversed()) {
    const end = writer.position;

    if (record.deliverAtMs !== undefined) {
      writer.int64(DIVERTED.deliverAtMs, record.deliverAtMs);
    }

    writer.int64(DIVERTED.appendTimeMs, record.appendTimeMs);

    if (record.offset !== undefined) {
      writer.int64(DIVERTED.offset, record.offset);
    }

    if (record.partition !== 0) {
      writer.uint32(DIVERTED.partition, record.partition);
    }

    writer.text(DIVERTED.id, record.id);

    if (record.duplicate) {
      writer.uint32(DIVERTED.duplicate, 1);
    }

    writer.uint32(DIVERTED.place, record.place);
    writer.enclose(FIELD, end);
  }
}

export function readDiverted(reader: OrderedReader): DivertedRecord[] {
  return reader.messages(FIELD, readRecord);
}

function readRecord(reader: OrderedReader): DivertedRecord {
  return {
    $typeName: 'towpath.v1.DivertedRecord',
    place: reader.uint32(DIVERTED.place) ?? 0,
    duplicate: Boolean(reader.uint32(DIVERTED.duplicate)),
    id: reader.ascii(DIVERTED.id) ?? '',
    partition: reader.uint32(DIVERTED.partition) ?? 0,
    offset: reader.uint64(DIVERTED.offset),
    appendTimeMs: reader.uint64(DIVERTED.appendTimeMs) ?? 0n,
    deliverAtMs: reader.uint64(DIVERTED.deliverAtMs),
  };
}

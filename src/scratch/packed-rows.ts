// Rows as bytes, as they lie in a run's files and as they pass between threads.
//
//   row = u8 the key's length, u32 the value's length plus one or else 0 for a deletion, the key, the value

import { asBuffer } from '../base/bytes.js';
import type { RowChange, ScratchRow } from '../env/scratch.js';

const HEAD_BYTES = 5;

export interface PackedRow {
  /** In Latin-1, so keys compare as their bytes do. */
  readonly key: string;
  readonly isDeletion: boolean;
  readonly bytes: Buffer;
}

/** The buffer is shared with nothing, so a thread can be handed it. */
export function packRows(rows: readonly RowChange[]): Buffer<ArrayBuffer> {
  const packed = Buffer.allocUnsafeSlow(
    rows.reduce((total, { key, value }) => total + HEAD_BYTES + key.length + (value?.length ?? 0), 0),
  );
  let position = 0;

  for (const { key, value } of rows) {
    position = packed.writeUInt32LE(value ? value.length + 1 : 0, packed.writeUInt8(key.length, position));
    packed.set(key, position);
    position += key.length;

    if (value !== undefined) {
      packed.set(value, position);
      position += value.length;
    }
  }

  return packed;
}

export function* rowsIn(packed: Uint8Array): Generator<PackedRow, void> {
  const bytes = asBuffer(packed);

  for (let start = 0; start < bytes.length;) {
    const keyEnd = start + HEAD_BYTES + bytes.readUInt8(start);
    const valueField = bytes.readUInt32LE(start + 1);
    const end = keyEnd + Math.max(valueField - 1, 0);

    yield {
      key: bytes.toString('latin1', start + HEAD_BYTES, keyEnd),
      isDeletion: valueField === 0,
      bytes: bytes.subarray(start, end),
    };
    start = end;
  }
}

export function unpack({ key, bytes }: PackedRow): ScratchRow {
  const keyEnd = HEAD_BYTES + key.length;

  return { key: bytes.subarray(HEAD_BYTES, keyEnd), value: bytes.subarray(keyEnd) };
}

/** The least key that is greater. */
export function keyAfter(key: string): string {
  return `${key}\0`;
}

// Small operations on byte arrays that Node lacks.

const TWO_TO_THE_32 = 2 ** 32;

/** The same memory as a Buffer, without a copy. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

export function totalLength(chunks: readonly Uint8Array[]): number {
  return chunks.reduce((total, chunk) => total + chunk.length, 0);
}

/** Writes a safe integer that is not negative as eight bytes, little-endian. */
export function writeUint64(target: Buffer, value: number, position: number): void {
  target.writeUInt32LE(value % TWO_TO_THE_32, position);
  target.writeUInt32LE(Math.floor(value / TWO_TO_THE_32), position + 4);
}

export function readUint64(source: Buffer, position: number): number {
  return source.readUInt32LE(position) + source.readUInt32LE(position + 4) * TWO_TO_THE_32;
}

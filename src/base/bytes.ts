// Small operations on byte arrays that Node lacks.

const TWO_TO_THE_32 = 2 ** 32;

/** Copying this much costs about what handing one more chunk to a socket or a file does. */
const SMALL_CHUNK_BYTES = 2048;

/** The same memory as a Buffer, without a copy. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

export function totalLength(chunks: readonly Uint8Array[]): number {
  return chunks.reduce((total, chunk) => total + chunk.length, 0);
}

/** The same bytes in fewer chunks: each run of small ones is joined, and the large ones are not copied. */
export function joinSmall(chunks: readonly Uint8Array[]): Uint8Array[] {
  const joined: Uint8Array[] = [];
  let runStart = 0;

  for (let position = 0; position <= chunks.length; position += 1) {
    const chunk = chunks[position];

    if (chunk !== undefined && chunk.length <= SMALL_CHUNK_BYTES) {
      continue;
    }

    if (position > runStart) {
      joined.push(Buffer.concat(chunks.slice(runStart, position)));
    }

    if (chunk !== undefined) {
      joined.push(chunk);
    }

    runStart = position + 1;
  }

  return joined;
}

/** Writes a safe integer that is not negative as eight bytes, little-endian. */
export function writeUint64(target: Buffer, value: number, position: number): void {
  target.writeUInt32LE(value % TWO_TO_THE_32, position);
  target.writeUInt32LE(Math.floor(value / TWO_TO_THE_32), position + 4);
}

export function readUint64(source: Buffer, position: number): number {
  return source.readUInt32LE(position) + source.readUInt32LE(position + 4) * TWO_TO_THE_32;
}

/** A character for each byte. It can be a key of a `Map`, and compares as the bytes do. */
export function latin1Of(bytes: Uint8Array): string {
  return asBuffer(bytes).toString('latin1');
}

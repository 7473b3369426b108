// Maps a key to a partition by Kafka's rule: 32-bit MurmurHash2 with Kafka's seed, less its sign bit.

const SEED = 0x9747b28c;
const MULTIPLIER = 0x5bd1e995;

export function murmur2(bytes: Uint8Array): number {
  const tailStart = bytes.length - (bytes.length % 4);
  let hash = SEED ^ bytes.length;

  for (let position = 0; position < tailStart; position += 4) {
    const word = Math.imul(littleEndian(bytes, position, position + 4), MULTIPLIER);

    hash = Math.imul(hash, MULTIPLIER) ^ Math.imul(word ^ (word >>> 24), MULTIPLIER);
  }

  if (tailStart < bytes.length) {
    hash = Math.imul(hash ^ littleEndian(bytes, tailStart, bytes.length), MULTIPLIER);
  }

  hash = Math.imul(hash ^ (hash >>> 13), MULTIPLIER);

  return hash ^ (hash >>> 15);
}

function littleEndian(bytes: Uint8Array, start: number, end: number): number {
  let word = 0;

  for (let position = end - 1; position >= start; position -= 1) {
    word = (word << 8) | (bytes[position] as number);
  }

  return word;
}

export function partitionForKey(key: string | Uint8Array, partitionCount: number): number {
  if (partitionCount === 1) {
    return 0;
  }

  return (murmur2(typeof key === 'string' ? Buffer.from(key) : key) & 0x7fffffff) % partitionCount;
}

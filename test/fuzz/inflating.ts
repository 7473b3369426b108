// Inflating, which hands a client's bytes to native and WebAssembly code. Bad bytes must leave that code fit for the next.

import { ok } from 'node:assert/strict';
import { TowpathError } from '../../src/base/error.js';
import { KIB } from '../../src/base/units.js';
import { COMPRESSIONS, inflateWith, loadCodec, MAX_INFLATED_BYTES } from '../../src/record/compression.js';
import { mutate, some, unlessRefused } from './mutate.js';

export const CODECS = Object.fromEntries(
  await Promise.all(COMPRESSIONS.map(async (name) => [name, await loadCodec(name)])),
);

const XERIAL_HEADER = Buffer.from('82534e41505059000000000100000001', 'hex');

/** Snappy as Java's clients frame it. */
function xerialOf(pieces) {
  const blocks = pieces.flatMap((piece) => {
    const block = CODECS.snappy.compress(piece);
    const length = Buffer.alloc(4);

    length.writeUInt32BE(block.length);

    return [length, block];
  });

  return Buffer.concat([XERIAL_HEADER, ...blocks]);
}

export function fuzzInflating(random, note) {
  const compression = random.pick(COMPRESSIONS.slice(1));
  const codec = CODECS[compression];

  // Noise, or a long run of one phrase, which may fill several blocks.
  const pieces = some(random, 3, () =>
    random.oneIn(2)
      ? random.bytes(random.below(40))
      : Buffer.alloc(random.pick([20, 300, 70 * KIB]), random.bytes(7)),
  );
  const original = Buffer.concat(pieces);
  const sound = compression === 'snappy' && random.oneIn(2) ? xerialOf(pieces) : codec.compress(original);
  const inflated = unlessRefused(TowpathError, () => inflateWith(codec, compression, mutate(random, sound)));

  note(`${compression} ${inflated ? 'inflated' : 'refused'}`);
  ok((inflated?.length ?? 0) <= MAX_INFLATED_BYTES, 'what is inflated is bounded');
  ok(original.equals(inflateWith(codec, compression, sound)), 'sound bytes are inflated afterwards');
}

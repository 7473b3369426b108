// Inflates a compressed request, up to a given size.

import { promisify } from 'node:util';
import { gunzip, gunzipSync, inflate, inflateSync } from 'node:zlib';
import { TowpathError } from '../../base/error.js';
import { Limiter } from '../../base/scheduling.js';
import { KIB, MIB } from '../../base/units.js';

const CODECS = {
  gzip: { now: gunzipSync, later: promisify(gunzip) },
  deflate: { now: inflateSync, later: promisify(inflate) },
};

export type Compression = keyof typeof CODECS;

/** So much takes less time than the trip to another thread. */
const MAX_INLINE_BYTES = 64 * KIB;

/** The process has one pool of threads, and its fsyncs need them too. */
const threads = new Limiter(1);

export function isCompression(name: string): name is Compression {
  return Object.hasOwn(CODECS, name);
}

/** Returns nothing if there would be more than `maxBytes`. */
export async function inflateUpTo(
  packed: Buffer,
  compression: Compression,
  maxBytes: number,
  isWanted: () => boolean,
): Promise<Buffer | undefined> {
  const { now, later } = CODECS[compression];
  const options = { maxOutputLength: maxBytes, chunkSize: Math.min(Math.max(maxBytes >> 3, 4 * KIB), MIB) };

  try {
    return maxBytes <= MAX_INLINE_BYTES
      ? now(packed, options)
      : await threads.run(async () => (isWanted() ? later(packed, options) : undefined));
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE') {
      return undefined;
    }

    throw new TowpathError(
      'INVALID_ARGUMENT',
      `The request is not valid ${compression}. Check its encoding.`,
      {
        cause,
      },
    );
  }
}

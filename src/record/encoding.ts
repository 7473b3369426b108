// The encodings in which a batch is stored and replicated. Whatever looks inside records sees the plain one.

import { TowpathError } from '../base/error.js';
import { type Compression, COMPRESSIONS } from './compression.js';

/** The codes after these stand for a plain batch that is compressed as a whole. */
export const Encoding = { plain: 0, kafka: 1 } as const;

export function isEncoding(code: number): boolean {
  return code < Encoding.kafka + COMPRESSIONS.length;
}

export function encodingOf(compression: Compression): number {
  return compression === 'none' ? Encoding.plain : Encoding.kafka + COMPRESSIONS.indexOf(compression);
}

/** For an encoding other than Kafka's, whose batches name their own. */
export function compressionIn(encoding: number): Compression {
  return COMPRESSIONS[encoding - Encoding.kafka] ?? 'none';
}

export function compressionFromWire(code: number): Compression {
  const compression = COMPRESSIONS[code];

  if (compression === undefined) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `There is no compression ${code}. Use one from 0 to ${COMPRESSIONS.length - 1}.`,
    );
  }

  return compression;
}

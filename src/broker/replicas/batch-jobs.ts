// What a `BatchWorker` does, wherever it runs.

import type { BatchWorker, EncodedBatch } from '../../env/batch-worker.js';
import { type Codec, loadCodec } from '../../record/compression.js';
import { compressionIn } from '../../record/encoding.js';
import { compressionOfBatch, pack, scanEncoded, toKafka, unpack } from '../../record/unpack.js';
import { MaskerCache } from './maskers.js';

export function batchJobs(
  codecOf: (batch: EncodedBatch) => Codec | Promise<Codec> = (batch) => loadCodec(compressionOfBatch(batch)),
): BatchWorker {
  const maskers = new MaskerCache();

  return {
    mask: async (names, batch) => maskers.of(names).mask({ bytes: unpack(batch, await codecOf(batch)) }),
    scan: async (batch) => scanEncoded(batch, await codecOf(batch)),
    unpack: async (batch) => ({ bytes: unpack(batch, await codecOf(batch)) }),
    pack: async (encoding, { bytes }) =>
      pack(bytes, compressionIn(encoding), await codecOf({ bytes, encoding })),
    toKafka: async (view, batch) => ({ bytes: toKafka(batch, view, await codecOf(batch)) }),
  };
}

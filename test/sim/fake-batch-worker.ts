// Masks and inflates in the simulator's own thread, and takes fake time for it as a worker takes real time.

import { Limiter } from '../../src/base/scheduling.js';
import { batchJobs } from '../../src/broker/replicas/batch-jobs.js';
import type { BatchWorker } from '../../src/env/batch-worker.js';
import type { Clock } from '../../src/env/clock.js';
import { COMPRESSIONS, loadCodec } from '../../src/record/compression.js';
import { compressionOfBatch } from '../../src/record/unpack.js';

const BYTES_PER_MS = 4096;

// Loading takes real time, which a simulation must not see.
const codecs = await Promise.all(COMPRESSIONS.map(loadCodec));
const jobs = batchJobs((batch) => codecs[COMPRESSIONS.indexOf(compressionOfBatch(batch))]);

export function fakeBatchWorker(clock: Clock): BatchWorker {
  const masking = new Limiter(1);
  const inflating = new Limiter(1);
  const slowly = (turns, { bytes }, job) =>
    turns.run(async () => {
      await new Promise<void>((resolve) => clock.after(Math.ceil(bytes.length / BYTES_PER_MS), resolve));

      return job();
    });

  return {
    mask: (names, batch) => slowly(masking, batch, () => jobs.mask(names, batch)),
    scan: (batch) => slowly(inflating, batch, () => jobs.scan(batch)),
    unpack: (batch) => slowly(inflating, batch, () => jobs.unpack(batch)),
    pack: (encoding, batch) => slowly(inflating, batch, () => jobs.pack(encoding, batch)),
    toKafka: (view, batch) => slowly(inflating, batch, () => jobs.toKafka(view, batch)),
  };
}

// What a batch thread runs: it answers each job with its result, or with the reason for refusing the batch.

import { parentPort } from 'node:worker_threads';
import { toBinary } from '@bufbuild/protobuf';
import { errorToWire } from '../base/error-codec.js';
import { TowpathError } from '../base/error.js';
import { batchJobs } from '../broker/replicas/batch-jobs.js';
import type { EncodedBatch } from '../env/batch-worker.js';
import { ErrorSchema } from '../gen/towpath/v1/error_pb.js';
import type { Job, Reply } from './batch-thread.js';

const jobs = batchJobs();

function run(job: Job): Promise<EncodedBatch> {
  if (job.kind === 'mask') {
    return jobs.mask(job.names, job.batch);
  }

  if (job.kind === 'pack') {
    return jobs.pack(job.encoding, job.batch);
  }

  return job.kind === 'toKafka' ? jobs.toKafka(job.view, job.batch) : jobs[job.kind](job.batch);
}

async function answer(job: Job & { readonly id: number }): Promise<void> {
  const { id, batch } = job;

  try {
    const result = await run(job);
    const bytes = result.bytes.buffer === batch.bytes.buffer ? result.bytes : new Uint8Array(result.bytes);

    parentPort?.postMessage({ id, result: { ...result, bytes } } satisfies Reply, [
      bytes.buffer as ArrayBuffer,
    ]);
  } catch (cause) {
    const error = toBinary(ErrorSchema, errorToWire(TowpathError.from(cause)));

    parentPort?.postMessage({ id, error } satisfies Reply);
  }
}

parentPort?.on('message', (job: Job & { readonly id: number }) => void answer(job));

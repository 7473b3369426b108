// What `towpath bench` does to a running cluster: makes a topic, loads it, reads it back, and deletes it.

import { randomBytes } from 'node:crypto';
import { messageOf, TowpathError } from '../../base/error.js';
import { MIB } from '../../base/units.js';
import type { Client } from '../../client/index.js';
import { countOf, printWarning, withProgress } from '../terminal/output.js';
import { type Measurement, runLoad } from './load.js';
import { BATCH_BYTES, RecordSource, recordsPerBatch } from './records.js';
import { openTopicTarget } from './topic-target.js';
import { Verifier } from './verifier.js';

/** The length of the warm-up, as a share of the measured time. */
const WARM_UP_SHARE = 0.25;

/** Named as the command's options are. Times are in milliseconds and sizes in bytes. */
export interface BenchOptions {
  readonly duration: number;
  readonly size: number;
  readonly acks: 0 | 1 | -1;
  readonly inFlight: number;
  readonly maxBytes: number;
  readonly topic?: string;
  readonly partitions?: number;
  readonly replicas?: number;
  readonly syncFlush?: boolean;
}

export interface BenchResult extends Measurement {
  readonly topic: string;
  readonly partitionCount: number;
  readonly replicas: number;
  readonly syncFlush: boolean;
  readonly acks: number;
  readonly recordBytes: number;
  readonly recordsInFlight: number;

  /** Includes those of the warm-up. */
  readonly verifiedRecords: number;
}

export async function benchCluster(
  client: Client,
  options: BenchOptions,
  signal: AbortSignal,
): Promise<BenchResult> {
  if (options.topic !== undefined) {
    return benchTopic(client, options.topic, options, signal);
  }

  const name = `towpath-bench-${randomBytes(6).toString('hex')}`;

  await createTemporaryTopic(client, name, options);

  try {
    return await benchTopic(client, name, options, signal);
  } finally {
    await deleteTemporaryTopic(client, name);
  }
}

/** It takes no signal, as a topic whose creation was interrupted could appear after its deletion. */
async function createTemporaryTopic(client: Client, name: string, options: BenchOptions): Promise<void> {
  const { partitions, replicas, syncFlush, size } = options;

  try {
    await client.admin.createTopic({
      name,
      partitions,
      replicas,
      syncFlush,
      maxMessageBytes: Math.max(size, MIB),
      description: 'Made by "towpath bench", and safe to delete once that has ended.',
    });
  } catch (error) {
    if (TowpathError.from(error).outcome === 'unknown') {
      await deleteTemporaryTopic(client, name);
    }

    throw error;
  }
}

/** Only warns, so that a failure here hides neither the result nor an earlier failure. */
async function deleteTemporaryTopic(client: Client, name: string): Promise<void> {
  try {
    await client.admin.deleteTopic(name);
  } catch (error) {
    if (TowpathError.from(error).reason !== 'TOPIC_NOT_FOUND') {
      printWarning(`${messageOf(error)}\nThe topic may remain. Run "towpath topic delete ${name}".`);
    }
  }
}

async function benchTopic(
  client: Client,
  name: string,
  options: BenchOptions,
  signal: AbortSignal,
): Promise<BenchResult> {
  const { duration, size, acks, inFlight, maxBytes } = options;
  const topic = await client.admin.describeTopic(name, { signal });
  const target = await openTopicTarget(client, { topic: name, acks, call: 'sendBatch', signal });
  const source = new RecordSource(size);
  const recordsPerSend = recordsPerBatch(size);
  const window = Math.ceil(inFlight / Math.max(BATCH_BYTES, size));

  function load(share: number): Promise<Measurement> {
    const limits = { durationMs: duration * share, maxBytes: (maxBytes * share) / (1 + WARM_UP_SHARE) };

    return withProgress(
      () => `Writing: ${countOf(source.count, 'record')}`,
      () => runLoad(target, source, { recordsPerSend, window, ...limits }, signal),
    );
  }

  await load(WARM_UP_SHARE);

  const measurement = await load(1);
  const verifier = new Verifier(source, options.topic !== undefined);

  await withProgress(
    () => `Reading back: ${verifier.count.toLocaleString('en-US')} of ${countOf(source.count, 'record')}`,
    () => target.readBack(verifier, signal),
  );
  verifier.finish();

  return {
    topic: topic.name,
    partitionCount: topic.partitionCount,
    replicas: topic.replicas,
    syncFlush: topic.syncFlush,
    acks,
    recordBytes: size,
    recordsInFlight: window * recordsPerSend,
    ...measurement,
    verifiedRecords: verifier.count,
  };
}

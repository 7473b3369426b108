// One run of a reading workload: fresh servers, a filled topic, a warm-up, and each way to read it in turn.

import { SECOND_MS } from '../src/base/units.js';
import { abortable, throwIfAborted } from '../src/base/wait.js';
import { runLoad } from '../src/cli/bench/load.js';
import { RecordSource, recordsPerBatch } from '../src/cli/bench/records.js';
import type { Client } from '../src/client/index.js';
import { cpuSecondsOf } from './machine.js';
import { type Layout, type ReadBatch, ReadCheck } from './read-check.js';
import type { RunSettings } from './run.js';
import type { Sandbox } from './sandbox.js';
import { expectHealth, startWithTopic, TOPIC } from './systems/towpath.js';
import type { ReadWorkload } from './workloads.js';

/** The warm-up reads what can be written in this share of the measured time, within this share of the disk. */
const WARM_UP_SHARE = 0.25;

/** The first round is cold, and alone would set too few records for the measured time. */
const WARM_UP_ROUNDS = 2;
const FILL_WINDOW = 16;
const SUBSCRIPTION = 'bench';

export type Consumer = 'read' | 'group';

export interface ReadMeasurement {
  /** All of them were checked. */
  readonly records: number;

  /** From the call to the end of the iteration, or to the commit of the last ack. */
  readonly elapsedMs: number;
  readonly recordsPerSecond: number;
  readonly megabytesPerSecond: number;
  readonly serverCpuSecondsPerMillion: number | null;
}

export interface ReadRun extends Record<Consumer, ReadMeasurement> {
  /** True if the disk limit left fewer records than were wanted. */
  readonly wasCutShort: boolean;
}

export interface ReadPlan {
  readonly workload: ReadWorkload;
  readonly first: Consumer;

  /** Default: as many as the faster consumer reads in the measured time. */
  readonly records: number | undefined;
}

export async function measureReading(
  { workload, first, records }: ReadPlan,
  { durationMs, maxDiskBytes }: RunSettings,
  sandbox: Sandbox,
): Promise<ReadRun> {
  const topic = new FilledTopic(await startWithTopic(workload, sandbox), workload, sandbox);
  const maxRecords = maxDiskBytes / workload.replicas / workload.recordBytes;
  let fastest = 0;

  await topic.fill(Math.min(records ?? Infinity, maxRecords * WARM_UP_SHARE), durationMs * WARM_UP_SHARE);

  for (let round = 0; round < WARM_UP_ROUNDS; round += 1) {
    const { read, group } = await topic.measureBoth(first);

    fastest = Math.max(fastest, read.recordsPerSecond, group.recordsPerSecond);
  }

  const wanted = records ?? (fastest * durationMs) / SECOND_MS;

  await topic.fill(Math.min(wanted, maxRecords), Infinity);

  return { ...(await topic.measureBoth(first)), wasCutShort: wanted > maxRecords };
}

class FilledTopic {
  private readonly source: RecordSource;
  private readonly layout: Layout;
  private sends = 0;

  constructor(
    private readonly client: Client,
    { partitions, recordBytes }: ReadWorkload,
    private readonly sandbox: Sandbox,
  ) {
    this.source = new RecordSource(recordBytes);
    this.layout = { partitions, recordsPerSend: recordsPerBatch(recordBytes) };
  }

  /** Writes until the topic holds that many records, give or take a send, or the time is up. */
  async fill(records: number, durationMs: number): Promise<void> {
    const { client, source, layout } = this;
    const { signal } = this.sandbox;
    const maxBytes = (records - source.count) * source.recordBytes;

    if (maxBytes <= 0) {
      return;
    }

    const producer = client.producer();

    await runLoad(
      {
        send: (batch) => producer.sendBatch(TOPIC, batch, { partition: this.sends++ % layout.partitions }),
        readBack: async () => {},
      },
      source,
      { recordsPerSend: layout.recordsPerSend, window: FILL_WINDOW, durationMs, maxBytes },
      signal,
    );
    await producer.close({ signal });

    // A follower that is still catching up would take its time from the first consumer.
    await this.sandbox.eventually(() => expectHealth(client, signal));
  }

  async measureBoth(first: Consumer): Promise<Record<Consumer, ReadMeasurement>> {
    return first === 'read'
      ? { read: await this.measureRead(), group: await this.measureGroup() }
      : { group: await this.measureGroup(), read: await this.measureRead() };
  }

  private measureRead(): Promise<ReadMeasurement> {
    const { signal } = this.sandbox;

    return this.measure(async (check) => {
      for await (const batch of this.client.read(TOPIC, { stopAtEnd: true, signal }).batches()) {
        check.accept(batch);
      }
    });
  }

  private async measureGroup(): Promise<ReadMeasurement> {
    const { admin } = this.client;
    const { signal } = this.sandbox;

    await admin.createSubscription({ topic: TOPIC, name: SUBSCRIPTION, from: 'start' }, { signal });

    const measurement = await this.measure((check) => this.runGroup(check));
    const { lag } = await admin.describeSubscription(TOPIC, SUBSCRIPTION, { signal });

    if (lag > 0) {
      throw new Error(`The group ended with ${lag} records unacknowledged.`);
    }

    await admin.deleteSubscription(TOPIC, SUBSCRIPTION, { signal });

    return measurement;
  }

  /** A handler's throw would only be retried, so a mismatch ends the run from outside. */
  private runGroup(check: ReadCheck): Promise<void> {
    return new Promise((resolve, reject) => {
      function eachBatch(batch: ReadBatch): void {
        try {
          check.accept(batch);
        } catch (error) {
          reject(error);
        }
      }

      this.client
        .subscribe(TOPIC, SUBSCRIPTION)
        .run({ eachBatch, stopAtEnd: true, signal: this.sandbox.signal })
        .then(resolve, reject);
    });
  }

  private async measure(consume: (check: ReadCheck) => Promise<void>): Promise<ReadMeasurement> {
    const { processIds, signal } = this.sandbox;
    const check = new ReadCheck(this.source, this.layout);
    const cpuBefore = cpuSecondsOf(processIds);
    const startMs = performance.now();

    await abortable(consume(check), signal);

    const elapsedMs = performance.now() - startMs;
    const cpuAfter = cpuSecondsOf(processIds);
    const recordsPerSecond = (check.count / elapsedMs) * SECOND_MS;

    throwIfAborted(signal);
    check.finish();

    return {
      records: check.count,
      elapsedMs,
      recordsPerSecond,
      megabytesPerSecond: (recordsPerSecond * this.source.recordBytes) / 1e6,
      serverCpuSecondsPerMillion:
        cpuBefore === null || cpuAfter === null ? null : ((cpuAfter - cpuBefore) / check.count) * 1e6,
    };
  }
}

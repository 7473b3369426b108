// A consumer group against a plain read: each takes all of a filled topic.

import { abortable, throwIfAborted } from '../../src/base/wait.js';
import type { Target } from '../../src/cli/bench/load.js';
import { RecordSource, recordsPerBatch } from '../../src/cli/bench/records.js';
import type { Client } from '../../src/client/index.js';
import { meterCpu } from '../machine.js';
import type { Sandbox } from '../sandbox.js';
import { REPLICATED } from '../system.js';
import { expectHealth, startWithTopic, TOPIC } from '../systems/towpath-cluster.js';
import { firstChoice, onSubject, type Repeat, WARM_UP_SHARE, type Workload } from '../workload.js';
import {
  DRAIN_HEADINGS,
  type Drained,
  type DrainFigure,
  drainFigures,
  drainInTurn,
  expectedDrainMs,
  fillTo,
} from './backlog.js';
import { type Layout, type ReadBatch, ReadCheck } from './read-check.js';

const SETUP = { ...REPLICATED, partitions: 3 };
const LAYOUT: Layout = { partitions: SETUP.partitions, recordsPerSend: recordsPerBatch(SETUP.recordBytes) };
const FILL_WINDOW = 16;
const SUBSCRIPTION = 'bench';

export const readGroupWorkload: Workload<DrainFigure> = {
  name: 'read-group',
  description: 'three replicas with fsync, 100 B, three partitions, a consumer group and a plain read',
  method: [
    'Each repeat has fresh servers and a warm-up, and the two consumers take turns to go first. Both check every ' +
      "record's sequence number. A group has one member, and its time runs from its join until its last ack is committed.",
  ],
  headings: DRAIN_HEADINGS,
  goals: [{ side: 'group', figure: 'recordsPerSecond', over: ['read'], bound: { atLeast: 0.7 } }],

  measure: onSubject(expectedDrainMs, measure),
};

async function measure(repeat: Repeat<DrainFigure>, sandbox: Sandbox): Promise<Drained[]> {
  const { durationMs, maxDiskBytes } = repeat.settings;
  const topic = new FilledTopic(await startWithTopic(SETUP, sandbox), sandbox);
  const maxRecords = maxDiskBytes / SETUP.replicas / SETUP.recordBytes;
  const records = firstChoice(repeat, 'read', 'records');
  const drains = [() => topic.measureGroup(), () => topic.measureRead()];

  await topic.fill(Math.min(records ?? Infinity, maxRecords * WARM_UP_SHARE), durationMs * WARM_UP_SHARE);

  return drainInTurn({ maxRecords, records, fill: (count) => topic.fill(count, Infinity), drains }, repeat);
}

class FilledTopic {
  private readonly source = new RecordSource(SETUP.recordBytes);
  private sends = 0;

  constructor(
    private readonly client: Client,
    private readonly sandbox: Sandbox,
  ) {}

  async fill(records: number, durationMs: number): Promise<void> {
    const { client, source } = this;
    const { signal } = this.sandbox;
    const producer = client.producer();
    const load = { recordsPerSend: LAYOUT.recordsPerSend, window: FILL_WINDOW, durationMs };
    const send: Target['send'] = (batch) =>
      producer.sendBatch(TOPIC, batch, { partition: this.sends++ % LAYOUT.partitions });

    await fillTo(records, { send }, source, load, signal);
    await producer.close({ signal });

    // A follower that is still catching up would take its time from the first consumer.
    await this.sandbox.eventually(() => expectHealth(client, signal));
  }

  async measureRead(): Promise<Drained> {
    const { signal } = this.sandbox;
    const figures = await this.measure(async (check) => {
      for await (const batch of this.client.read(TOPIC, { stopAtEnd: true, signal }).batches()) {
        check.accept(batch);
      }
    });

    return { side: 'read', call: 'batches', figures };
  }

  async measureGroup(): Promise<Drained> {
    const { admin } = this.client;
    const { signal } = this.sandbox;

    await admin.createSubscription({ topic: TOPIC, name: SUBSCRIPTION, from: 'start' }, { signal });

    const figures = await this.measure((check) => this.runGroup(check));
    const { lag } = await admin.describeSubscription(TOPIC, SUBSCRIPTION, { signal });

    if (lag !== 0) {
      throw new Error(`The group ended with ${lag ?? 'some'} records unacknowledged.`);
    }

    await admin.deleteSubscription(TOPIC, SUBSCRIPTION, { signal });

    return { side: 'group', call: 'eachBatch', figures };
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

  private async measure(consume: (check: ReadCheck) => Promise<void>): Promise<Drained['figures']> {
    const { processIds, signal } = this.sandbox;
    const check = new ReadCheck(this.source, LAYOUT);
    const cpuPerMillion = meterCpu(processIds);
    const startMs = performance.now();

    await abortable(consume(check), signal);

    const elapsedMs = performance.now() - startMs;

    throwIfAborted(signal);
    check.finish();

    return drainFigures(check.count, elapsedMs, cpuPerMillion(check.count));
  }
}

// One run of the push workload: a fresh broker, receiver and bare loop, a warm-up, and each sender in turn.

import { fileURLToPath } from 'node:url';
import { systemClock } from '../src/base/system.js';
import { SECOND_MS } from '../src/base/units.js';
import { sleep } from '../src/base/wait.js';
import { runLoad } from '../src/cli/bench/load.js';
import { RecordSource } from '../src/cli/bench/records.js';
import type { Client } from '../src/client/index.js';
import { cpuSecondsOf } from './machine.js';
import type { Tally } from './push/receiver.js';
import type { RunSettings } from './run.js';
import { LOOPBACK, type Sandbox } from './sandbox.js';
import { startWithTopic, TOPIC } from './systems/towpath.js';
import type { PushWorkload } from './workloads.js';

/** The warm-up's size, for each second that is to be measured. */
const WARM_UP_RECORDS_PER_SECOND = 5000;

/** The first round is cold, and alone would set too few records for the measured time. */
const WARM_UP_ROUNDS = 2;
const FILL = { recordsPerSend: 100, window: 16, durationMs: Infinity };
const SUBSCRIPTION = 'bench';

/** The receiver takes the time, so this adds nothing to it. */
const POLL_MS = 50;

/** Longer than the wait before a retry. */
const STALL_MS = 30 * SECOND_MS;

export type Sender = 'towpath' | 'undici';

export interface PushMeasurement {
  /** All of them arrived. */
  readonly records: number;

  /** Posts beyond one for each record. */
  readonly surplus: number;

  /** From the first arrival to the last. */
  readonly elapsedMs: number;
  readonly pushesPerSecond: number;
  readonly senderCpuSecondsPerMillion: number | null;
}

export interface PushRun extends Record<Sender, PushMeasurement> {
  /** True if the disk limit left fewer records than were wanted. */
  readonly wasCutShort: boolean;
}

export interface PushPlan {
  readonly workload: PushWorkload;
  readonly first: Sender;

  /** Default: as many as the faster sender posts in the measured time. */
  readonly records: number | undefined;
}

export async function measurePushing(
  { workload, first, records }: PushPlan,
  { durationMs, maxDiskBytes }: RunSettings,
  sandbox: Sandbox,
): Promise<PushRun> {
  const client = await startWithTopic(workload, sandbox, { serveFlags: ['--push-allow=127.0.0.0/8'] });
  const brokerIds = sandbox.processIds;
  const receiver = await startProgram(sandbox, 'receiver', [String(workload.recordBytes)]);
  const loop = await startProgram(sandbox, 'bare-loop', [receiver, String(workload.recordBytes)]);
  const processIds = { towpath: brokerIds, undici: sandbox.processIds.slice(-1) };
  const senders = new Senders({ client, receiver, loop, processIds }, workload, sandbox);
  const maxRecords = maxDiskBytes / workload.replicas / workload.recordBytes;
  const seconds = durationMs / SECOND_MS;
  let fastest = 0;

  await senders.fill(Math.min(WARM_UP_RECORDS_PER_SECOND * seconds, maxRecords));

  for (let round = 0; round < WARM_UP_ROUNDS; round += 1) {
    const { towpath, undici } = await senders.measureBoth(first);

    fastest = Math.max(fastest, towpath.pushesPerSecond, undici.pushesPerSecond);
  }

  const wanted = records ?? fastest * seconds;

  await senders.fill(Math.min(wanted, maxRecords));

  return { ...(await senders.measureBoth(first)), wasCutShort: wanted > maxRecords };
}

/** Returns its URL. */
async function startProgram(sandbox: Sandbox, name: string, args: readonly string[]): Promise<string> {
  const program = fileURLToPath(new URL(`push/${name}.js`, import.meta.url));
  const [, port] = await sandbox.spawn(process.execPath, [program, ...args]).printed(/listening on (\d+)\n/);

  return `http://${LOOPBACK}:${port}`;
}

interface Parties {
  readonly client: Client;

  /** URLs. */
  readonly receiver: string;
  readonly loop: string;
  readonly processIds: Record<Sender, readonly number[]>;
}

class Senders {
  private readonly source: RecordSource;

  constructor(
    private readonly parties: Parties,
    private readonly workload: PushWorkload,
    private readonly sandbox: Sandbox,
  ) {
    this.source = new RecordSource(workload.recordBytes);
  }

  /** Writes until the topic holds that many records, give or take a send. */
  async fill(records: number): Promise<void> {
    const { source, workload } = this;
    const { signal } = this.sandbox;
    const maxBytes = (records - source.count) * source.recordBytes;

    if (maxBytes <= 0) {
      return;
    }

    const producer = this.parties.client.producer();
    let keyed = 0;

    await runLoad(
      {
        send: (batch) =>
          producer.sendBatch(
            TOPIC,
            batch.map(({ value }) => ({ key: `key-${keyed++ % workload.keys}`, value })),
          ),
        readBack: async () => {},
      },
      source,
      { ...FILL, maxBytes },
      signal,
    );
    await producer.close({ signal });
  }

  async measureBoth(first: Sender): Promise<Record<Sender, PushMeasurement>> {
    return first === 'towpath'
      ? { towpath: await this.measureBroker(), undici: await this.measureLoop() }
      : { undici: await this.measureLoop(), towpath: await this.measureBroker() };
  }

  private measureLoop(): Promise<PushMeasurement> {
    return this.measure('undici', () => this.ask('PUT', `${this.parties.loop}/${this.source.count}`));
  }

  private async measureBroker(): Promise<PushMeasurement> {
    const { client, receiver: url } = this.parties;
    const { signal } = this.sandbox;
    const measurement = await this.measure('towpath', () =>
      client.admin.createSubscription(
        { topic: TOPIC, name: SUBSCRIPTION, from: 'start', url, order: 'key', format: 'simplified' },
        { signal },
      ),
    );

    // A post that is still to be repeated would count in the next round.
    await this.sandbox.eventually(async () => {
      const { lag } = await client.admin.describeSubscription(TOPIC, SUBSCRIPTION, { signal });

      if (lag > 0) {
        throw new Error(`The subscription has not settled ${lag} records.`);
      }
    });
    await client.admin.deleteSubscription(TOPIC, SUBSCRIPTION, { signal });

    return measurement;
  }

  private async measure(sender: Sender, begin: () => Promise<unknown>): Promise<PushMeasurement> {
    const processIds = this.parties.processIds[sender];

    await this.ask('PUT', `${this.parties.receiver}/${this.source.count}`);

    const cpuBefore = cpuSecondsOf(processIds);

    await begin();

    const tally = await this.allArrived(sender);
    const cpuAfter = cpuSecondsOf(processIds);

    return {
      ...tally,
      pushesPerSecond: (tally.records / tally.elapsedMs) * SECOND_MS,
      senderCpuSecondsPerMillion:
        cpuBefore === null || cpuAfter === null ? null : ((cpuAfter - cpuBefore) / tally.records) * 1e6,
    };
  }

  private async allArrived(sender: Sender): Promise<Tally> {
    let progress = { records: 0, timeMs: performance.now() };

    while (performance.now() - progress.timeMs < STALL_MS) {
      await sleep(systemClock, POLL_MS, this.sandbox.signal);

      const tally = JSON.parse(await this.ask('GET', this.parties.receiver)) as Tally;

      if (tally.records === this.source.count) {
        return tally;
      }

      if (tally.records > progress.records) {
        progress = { records: tally.records, timeMs: performance.now() };
      }
    }

    throw new Error(`Only ${progress.records} of ${this.source.count} records arrived from ${sender}.`);
  }

  private async ask(method: string, url: string): Promise<string> {
    // A signal of its own, as fetch leaves a listener on the one that it is given.
    const signal = AbortSignal.any([this.sandbox.signal]);

    return (await fetch(url, { method, signal })).text();
  }
}

// An HTTP subscription drains a filled topic, and a bare loop posts as many bodies to the same receiver.

import { systemClock } from '../../src/base/system.js';
import { SECOND_MS } from '../../src/base/units.js';
import { sleep } from '../../src/base/wait.js';
import type { Target } from '../../src/cli/bench/load.js';
import { RecordSource } from '../../src/cli/bench/records.js';
import type { Client } from '../../src/client/index.js';
import { meterCpu } from '../machine.js';
import { startProgram } from '../program.js';
import type { Tally } from '../push/receiver.js';
import { LOOPBACK, type Sandbox } from '../sandbox.js';
import { SINGLE, SUBJECT } from '../system.js';
import { startWithTopic, TOPIC } from '../systems/towpath-cluster.js';
import { firstChoice, onSubject, type Repeat, type Workload } from '../workload.js';
import {
  DRAIN_HEADINGS,
  type Drained,
  type DrainFigure,
  drainFigures,
  drainInTurn,
  expectedDrainMs,
  fillTo,
} from './backlog.js';

const SETUP = { ...SINGLE, fsync: true, partitions: 3 };
const KEYS = 10_000;

/** The warm-up's size, for each second that is to be measured. */
const WARM_UP_RECORDS_PER_SECOND = 5000;
const FILL = { recordsPerSend: 100, window: 16 };
const SUBSCRIPTION = 'bench';

/** The receiver takes the time, so this adds nothing to it. */
const POLL_MS = 50;

/** Longer than the wait before a retry. */
const STALL_MS = 30 * SECOND_MS;

type Sender = typeof SUBJECT | 'undici';

export const pushWorkload: Workload<DrainFigure> = {
  name: 'push',
  description: 'one replica with fsync, 100 B, three partitions, posted in key order, and a bare undici loop',
  method: [
    'The broker and a bare undici loop each post the same number of bodies, 32 at a time, to one node:http ' +
      "process. The broker's posts are signed, and in the simplified format.",
    'Each repeat has fresh processes and a warm-up, and the two senders take turns to go first. The receiver checks ' +
      "that every record arrives, and takes the time from the first to the last. CPU is the sender's alone.",
  ],
  headings: { ...DRAIN_HEADINGS, recordsPerSecond: 'Pushes/s' },
  goals: [{ side: SUBJECT, figure: 'recordsPerSecond', over: ['undici'], bound: { atLeast: 0.5 } }],

  measure: onSubject(expectedDrainMs, measure),
};

async function measure(repeat: Repeat<DrainFigure>, sandbox: Sandbox): Promise<Drained[]> {
  const { durationMs, maxDiskBytes } = repeat.settings;
  const client = await startWithTopic(SETUP, sandbox, { serveFlags: ['--push-allow=127.0.0.0/8'] });
  const brokerIds = sandbox.processIds;
  const receiver = await startHttpProgram(sandbox, 'receiver', [String(SETUP.recordBytes)]);
  const loop = await startHttpProgram(sandbox, 'bare-loop', [receiver, String(SETUP.recordBytes)]);
  const processIds = { towpath: brokerIds, undici: sandbox.processIds.slice(-1) };
  const senders = new Senders({ client, receiver, loop, processIds }, sandbox);
  const maxRecords = maxDiskBytes / SETUP.recordBytes;
  const records = firstChoice(repeat, SUBJECT, 'records');
  const drains = [() => senders.measureBroker(), () => senders.measureLoop()];

  await senders.fill(Math.min((WARM_UP_RECORDS_PER_SECOND * durationMs) / SECOND_MS, maxRecords));

  return drainInTurn({ maxRecords, records, fill: (count) => senders.fill(count), drains }, repeat);
}

/** Returns its URL. */
async function startHttpProgram(sandbox: Sandbox, name: string, args: readonly string[]): Promise<string> {
  return `http://${LOOPBACK}:${await startProgram(sandbox, `push/${name}`, args)}`;
}

interface Parties {
  readonly client: Client;

  /** URLs. */
  readonly receiver: string;
  readonly loop: string;
  readonly processIds: Record<Sender, readonly number[]>;
}

class Senders {
  private readonly source = new RecordSource(SETUP.recordBytes);

  constructor(
    private readonly parties: Parties,
    private readonly sandbox: Sandbox,
  ) {}

  async fill(records: number): Promise<void> {
    const { signal } = this.sandbox;
    const producer = this.parties.client.producer();
    let keyed = 0;

    const send: Target['send'] = (batch) =>
      producer.sendBatch(
        TOPIC,
        batch.map(({ value }) => ({ key: `key-${keyed++ % KEYS}`, value })),
      );

    await fillTo(records, { send }, this.source, FILL, signal);
    await producer.close({ signal });
  }

  measureLoop(): Promise<Drained> {
    return this.measure('undici', 'Pool.request', () =>
      this.ask('PUT', `${this.parties.loop}/${this.source.count}`),
    );
  }

  async measureBroker(): Promise<Drained> {
    const { client, receiver: url } = this.parties;
    const { signal } = this.sandbox;
    const outcome = await this.measure(SUBJECT, 'HTTP subscription', () =>
      client.admin.createSubscription(
        { topic: TOPIC, name: SUBSCRIPTION, from: 'start', url, order: 'key', format: 'simplified' },
        { signal },
      ),
    );

    // A post that is still to be repeated would count in the next round.
    await this.sandbox.eventually(async () => {
      const { lag } = await client.admin.describeSubscription(TOPIC, SUBSCRIPTION, { signal });

      if (lag !== 0) {
        throw new Error(`The subscription has not settled ${lag ?? 'some'} records.`);
      }
    });
    await client.admin.deleteSubscription(TOPIC, SUBSCRIPTION, { signal });

    return outcome;
  }

  private async measure(side: Sender, call: string, begin: () => Promise<unknown>): Promise<Drained> {
    await this.ask('PUT', `${this.parties.receiver}/${this.source.count}`);

    const cpuPerMillion = meterCpu(this.parties.processIds[side]);

    await begin();

    const { records, elapsedMs, surplus } = await this.allArrived(side);

    return {
      side,
      call,
      figures: drainFigures(records, elapsedMs, cpuPerMillion(records)),
      details: { surplus },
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

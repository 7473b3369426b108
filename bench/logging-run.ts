// One run of the logging workload: the same servers take short loads in turn, on a topic with logging and one
// without. A machine's speed drifts by more than the difference that is sought, and so it drifts for both.

import { systemClock } from '../src/base/system.js';
import { sleep } from '../src/base/wait.js';
import { runLoad } from '../src/cli/bench/load.js';
import { RecordSource, recordsPerBatch } from '../src/cli/bench/records.js';
import type { Client, Producer } from '../src/client/index.js';
import { cpuSecondsOf } from './machine.js';
import type { RunSettings } from './run.js';
import type { Sandbox } from './sandbox.js';
import { expectHealth, startWithTopic, TOPIC } from './systems/towpath.js';
import type { LoggingWorkload } from './workloads.js';

const MAX_ROUND_MS = 500;
const WINDOW = 32;

/** Events are stored up to 200 ms late, and followers catch up. That work belongs to the round that caused it. */
const SETTLE_MS = 300;

export type Logging = 'on' | 'off';

const TOPICS: Record<Logging, string> = { on: `${TOPIC}-logged`, off: TOPIC };

export interface LoggingMeasurement {
  /** Sums over the rounds. The time is without the pauses between them. */
  readonly records: number;
  readonly elapsedMs: number;
  readonly serverCpuSeconds: number | null;
}

export interface LoggingRun extends Record<Logging, LoggingMeasurement> {
  /** For each topic. */
  readonly rounds: number;

  /** True if the disk limit ended a round early. */
  readonly wasCutShort: boolean;
}

export interface LoggingPlan {
  readonly workload: LoggingWorkload;
  readonly first: Logging;
}

export async function measureLogging(
  { workload, first }: LoggingPlan,
  { durationMs, maxDiskBytes }: RunSettings,
  sandbox: Sandbox,
): Promise<LoggingRun> {
  const { replicas, fsync, recordBytes } = workload;
  const { signal } = sandbox;
  const client = await startWithTopic({ ...workload, partitions: 1 }, sandbox);

  await client.admin.createTopic({ name: TOPICS.on, replicas, syncFlush: fsync, logging: true }, { signal });
  await sandbox.eventually(() => expectHealth(client, signal));

  // An even number, so that each goes first as often as the other. The warm-up is one more.
  const rounds = 2 * Math.ceil(durationMs / MAX_ROUND_MS);
  const limits = {
    durationMs: Math.min(durationMs, MAX_ROUND_MS),
    maxBytes: maxDiskBytes / replicas / (2 * (rounds + 1)),
  };
  const topics = {
    on: new LoadedTopic(client, 'on', recordBytes, sandbox),
    off: new LoadedTopic(client, 'off', recordBytes, sandbox),
  };
  const turns: Logging[] = first === 'on' ? ['on', 'off'] : ['off', 'on'];
  const measured: Record<Logging, LoggingMeasurement[]> = { on: [], off: [] };

  for (let round = 0; round <= rounds; round += 1) {
    for (const logging of round % 2 === 0 ? turns.toReversed() : turns) {
      const measurement = await topics[logging].measureRound(limits);

      if (round > 0) {
        measured[logging].push(measurement);
      }
    }
  }

  await topics.on.check();
  await topics.off.check();

  return {
    on: sumOf(measured.on),
    off: sumOf(measured.off),
    rounds,
    wasCutShort: [...measured.on, ...measured.off].some(({ elapsedMs }) => elapsedMs < limits.durationMs),
  };
}

function sumOf(rounds: readonly LoggingMeasurement[]): LoggingMeasurement {
  const total = (field: keyof LoggingMeasurement): number =>
    rounds.reduce((sum, round) => sum + (round[field] ?? 0), 0);
  const hasCpu = rounds.every(({ serverCpuSeconds }) => serverCpuSeconds !== null);

  return {
    records: total('records'),
    elapsedMs: total('elapsedMs'),
    serverCpuSeconds: hasCpu ? total('serverCpuSeconds') : null,
  };
}

class LoadedTopic {
  private readonly source: RecordSource;
  private readonly producer: Producer;
  private lastId: string | undefined;

  constructor(
    private readonly client: Client,
    private readonly logging: Logging,
    recordBytes: number,
    private readonly sandbox: Sandbox,
  ) {
    this.source = new RecordSource(recordBytes);
    this.producer = client.producer();
  }

  async measureRound(limits: { durationMs: number; maxBytes: number }): Promise<LoggingMeasurement> {
    const { processIds, signal } = this.sandbox;
    const cpuBefore = cpuSecondsOf(processIds);
    const { records, elapsedMs } = await runLoad(
      {
        send: async (batch) => {
          this.lastId = (await this.producer.sendBatch(TOPICS[this.logging], batch)).at(-1)?.id;
        },
        readBack: async () => {},
      },
      this.source,
      { recordsPerSend: recordsPerBatch(this.source.recordBytes), window: WINDOW, ...limits },
      signal,
    );

    await sleep(systemClock, SETTLE_MS, signal);

    const cpuAfter = cpuSecondsOf(processIds);

    return {
      records,
      elapsedMs,
      serverCpuSeconds: cpuBefore === null || cpuAfter === null ? null : cpuAfter - cpuBefore,
    };
  }

  /** Logging that drops its events, or is not on at all, would look cheap. */
  async check(): Promise<void> {
    const { admin } = this.client;
    const { signal } = this.sandbox;
    const topic = TOPICS[this.logging];
    const { partitions } = await admin.describeTopic(topic, { signal });
    const { messages, droppedEvents } = await admin.traceMessage(topic, { id: this.lastId, signal });
    const isLogged = messages.some(({ events }) => events.length > 0);

    if (partitions[0]?.endOffset !== this.source.count) {
      throw new Error(`Topic ${topic} holds ${partitions[0]?.endOffset} of ${this.source.count} records.`);
    }

    if (isLogged !== (this.logging === 'on')) {
      throw new Error(
        `With logging ${this.logging}, the last publish was ${isLogged ? '' : 'not '}recorded.`,
      );
    }

    if (droppedEvents > 0) {
      throw new Error(`The servers dropped ${droppedEvents} events.`);
    }
  }
}

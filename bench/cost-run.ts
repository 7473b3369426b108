// One run of a feature's cost: two sides take short loads in turn, one with the feature and one without. A machine's
// speed drifts by more than the difference that is sought, and so it drifts for both.

import { systemClock } from '../src/base/system.js';
import { sleep } from '../src/base/wait.js';
import { runLoad } from '../src/cli/bench/load.js';
import { RecordSource, recordsPerBatch } from '../src/cli/bench/records.js';
import type { Producer } from '../src/client/index.js';
import { type Side, startSides } from './cost-sides.js';
import { cpuSecondsOf } from './machine.js';
import type { RunSettings } from './run.js';
import type { Sandbox } from './sandbox.js';
import type { CostWorkload } from './workloads.js';

const MAX_ROUND_MS = 500;
const WINDOW = 32;

/** Events are stored up to 200 ms late, and followers catch up. That work belongs to the round that caused it. */
const SETTLE_MS = 300;

export type Setting = 'on' | 'off';

export interface CostMeasurement {
  /** Sums over the rounds. The time is without the pauses between them. */
  readonly records: number;
  readonly elapsedMs: number;
  readonly serverCpuSeconds: number | null;
}

export interface CostRun extends Record<Setting, CostMeasurement> {
  /** For each topic. */
  readonly rounds: number;

  /** True if the disk limit ended a round early. */
  readonly wasCutShort: boolean;
}

export interface CostPlan {
  readonly workload: CostWorkload;
  readonly first: Setting;
}

export async function measureCost(
  { workload, first }: CostPlan,
  { durationMs, maxDiskBytes }: RunSettings,
  sandbox: Sandbox,
): Promise<CostRun> {
  const { replicas, recordBytes } = workload;
  const sides = await startSides(workload, sandbox);

  // An even number, so that each goes first as often as the other. The warm-up is one more.
  const rounds = 2 * Math.ceil(durationMs / MAX_ROUND_MS);
  const limits = {
    durationMs: Math.min(durationMs, MAX_ROUND_MS),
    maxBytes: maxDiskBytes / replicas / (2 * (rounds + 1)),
  };
  const topics = {
    on: new LoadedTopic(sides.on, recordBytes, sandbox),
    off: new LoadedTopic(sides.off, recordBytes, sandbox),
  };
  const turns: Setting[] = first === 'on' ? ['on', 'off'] : ['off', 'on'];
  const measured: Record<Setting, CostMeasurement[]> = { on: [], off: [] };

  for (let round = 0; round <= rounds; round += 1) {
    for (const setting of round % 2 === 0 ? turns.toReversed() : turns) {
      const measurement = await topics[setting].measureRound(limits);

      if (round > 0) {
        measured[setting].push(measurement);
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

function sumOf(rounds: readonly CostMeasurement[]): CostMeasurement {
  const total = (field: keyof CostMeasurement): number =>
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
    private readonly side: Side,
    recordBytes: number,
    private readonly sandbox: Sandbox,
  ) {
    this.source = new RecordSource(recordBytes);
    this.producer = side.client.producer();
  }

  async measureRound(limits: { durationMs: number; maxBytes: number }): Promise<CostMeasurement> {
    const { signal } = this.sandbox;
    const { processIds, topic, value } = this.side;
    const cpuBefore = cpuSecondsOf(processIds);
    const { records, elapsedMs } = await runLoad(
      {
        send: async (batch) => {
          this.lastId = (
            await this.producer.sendBatch(topic, value ? batch.map(() => ({ value })) : batch)
          ).at(-1)?.id;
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

  async check(): Promise<void> {
    const { client, topic } = this.side;
    const { partitions } = await client.admin.describeTopic(topic, { signal: this.sandbox.signal });

    if (partitions[0]?.endOffset !== this.source.count) {
      throw new Error(`Topic ${topic} holds ${partitions[0]?.endOffset} of ${this.source.count} records.`);
    }

    await this.side.check(this.lastId);
  }
}

// What a feature costs the servers: two sides take short loads in turn, one with the feature and one without. A machine's
// speed drifts by more than the difference that is sought, and so it drifts for both.

import { systemClock } from '../../src/base/system.js';
import { SECOND_MS } from '../../src/base/units.js';
import { sleep } from '../../src/base/wait.js';
import { runLoad } from '../../src/cli/bench/load.js';
import { RecordSource, recordsPerBatch } from '../../src/cli/bench/records.js';
import type { Producer } from '../../src/client/index.js';
import { cpuSecondsOf } from '../machine.js';
import type { Sandbox } from '../sandbox.js';
import { REPLICATED } from '../system.js';
import { CUT_SHORT, inTurn, onSubject, type Outcome, type Repeat, type Workload } from '../workload.js';
import { type Feature, FEATURES, type Side, startSides } from './cost-sides.js';

const MAX_ROUND_MS = 500;
const WINDOW = 32;

/** Events are stored up to 200 ms late, and followers catch up. That work belongs to the round that caused it. */
const SETTLE_MS = 300;

/** Both sides, with their pauses. */
const DURATIONS_IN_A_RUN = 4;

const HEADINGS = { cpuSecondsPerMillion: 'CPU s/million', recordsPerSecond: 'Records/s', seconds: 'Seconds' };

type Figure = keyof typeof HEADINGS;

interface Round {
  readonly records: number;

  /** Without the pause after it. */
  readonly elapsedMs: number;

  /** NaN where this machine cannot tell. */
  readonly cpuSeconds: number;
}

export const COST_WORKLOADS = FEATURES.map((feature): Workload<Figure> => ({
  name: feature.name,
  description: `three replicas with fsync, 100 B, in bulk, with ${feature.description} on and off`,
  method: [
    'Warmed servers take rounds of at most 500 ms with the feature and without, in alternating order. A repeat ' +
      "sums each side's rounds. CPU is that of the side's servers, and includes a pause after each round for late work.",
  ],
  headings: HEADINGS,
  goals: [],

  measure: onSubject(
    ({ settings }) => DURATIONS_IN_A_RUN * settings.durationMs,
    (repeat, sandbox) => measure(feature, repeat, sandbox),
  ),
}));

async function measure(feature: Feature, repeat: Repeat, sandbox: Sandbox): Promise<Outcome<Figure>[]> {
  const { durationMs, maxDiskBytes } = repeat.settings;
  const { on, off } = await startSides(feature, sandbox);
  const sides = Object.entries({ on, off }).map(([name, side]) => ({
    name,
    topic: new LoadedTopic(side, sandbox),
    rounds: [] as Round[],
  }));

  // An even number, so that each goes first as often as the other. The warm-up is one more.
  const roundCount = 2 * Math.ceil(durationMs / MAX_ROUND_MS / 2);
  const limits = {
    durationMs: Math.min(durationMs, MAX_ROUND_MS),
    maxBytes: maxDiskBytes / REPLICATED.replicas / (2 * (roundCount + 1)),
  };
  const turns = inTurn(repeat, sides);

  for (let round = 0; round <= roundCount; round += 1) {
    for (const { topic, rounds } of round % 2 === 0 ? turns.toReversed() : turns) {
      rounds.push(await topic.measureRound(limits));
    }
  }

  await Promise.all(sides.map(({ topic }) => topic.check()));

  return sides.map(({ name, rounds: [, ...measured] }) => ({
    side: name,
    call: 'sendBatch',
    figures: figuresOf(measured),
    remarks: measured.some(({ elapsedMs }) => elapsedMs < limits.durationMs) ? [CUT_SHORT] : [],
  }));
}

function figuresOf(rounds: readonly Round[]): Outcome<Figure>['figures'] {
  const total = (field: keyof Round): number => rounds.reduce((sum, round) => sum + round[field], 0);
  const seconds = total('elapsedMs') / SECOND_MS;
  const cpuSecondsPerMillion = (total('cpuSeconds') / total('records')) * 1e6;

  return {
    cpuSecondsPerMillion: Number.isNaN(cpuSecondsPerMillion) ? null : cpuSecondsPerMillion,
    recordsPerSecond: total('records') / seconds,
    seconds,
  };
}

class LoadedTopic {
  private readonly source = new RecordSource(REPLICATED.recordBytes);
  private readonly producer: Producer;
  private lastId: string | undefined;

  constructor(
    private readonly side: Side,
    private readonly sandbox: Sandbox,
  ) {
    this.producer = side.client.producer();
  }

  async measureRound(limits: { durationMs: number; maxBytes: number }): Promise<Round> {
    const { signal } = this.sandbox;
    const { processIds, topic, value } = this.side;
    const cpuBefore = cpuSecondsOf(processIds) ?? NaN;
    const { records, elapsedMs } = await runLoad(
      {
        send: async (batch) => {
          this.lastId = (
            await this.producer.sendBatch(topic, value ? batch.map(() => ({ value })) : batch)
          ).at(-1)?.id;
        },
      },
      this.source,
      { recordsPerSend: recordsPerBatch(this.source.recordBytes), window: WINDOW, ...limits },
      signal,
    );

    await sleep(systemClock, SETTLE_MS, signal);

    return { records, elapsedMs, cpuSeconds: (cpuSecondsOf(processIds) ?? NaN) - cpuBefore };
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

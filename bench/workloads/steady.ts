// The workloads in which one client writes single messages at a fixed rate, well below what the servers could take.

import { present } from '../../src/base/assert.js';
import { SECOND_MS } from '../../src/base/units.js';
import { runLoad } from '../../src/cli/bench/load.js';
import { RecordSource } from '../../src/cli/bench/records.js';
import { Verifier } from '../../src/cli/bench/verifier.js';
import { offer, quantileOf } from '../open-loop.js';
import type { Sandbox } from '../sandbox.js';
import { COST_HEADINGS, COST_MEANING, meterCost } from '../server-cost.js';
import { CEILING, REPLICATED, type Setup, SUBJECT, type System } from '../system.js';
import { verify } from '../verify.js';
import { inTurn, type Outcome, type Repeat, scaled, WARM_UP_SHARE, type Workload } from '../workload.js';
import { VERIFIED } from './write-run.js';

/** With the warm-up and the read-back. */
const DURATIONS_IN_A_RUN = 3;

/** Small, so that batches stay as small as they will be. */
const WARM_UP_WINDOW = 4;

const HEADINGS = { p50Ms: 'p50 ms', p99Ms: 'p99 ms', ...COST_HEADINGS, elections: 'Elections' };

const METHOD =
  'Messages are sent on a schedule, however many are in flight, and each is timed from its call to its ' +
  'acknowledgement. Half of the warm-up runs at full speed, since so light a load would take minutes to get its code ' +
  'compiled. The CPU includes all that the servers do when idle.';

type Figure = keyof typeof HEADINGS;

interface Side {
  readonly side: string;
  readonly systemName: string;
  readonly partitions: number;
}

interface Steady extends Pick<Workload<Figure>, 'name' | 'description' | 'goals'> {
  readonly recordsPerSecond: number;
  readonly firstFigure: Figure;
  readonly sides: (repeat: Repeat) => Side[];
}

function steady({ recordsPerSecond, firstFigure, sides, ...rest }: Steady): Workload<Figure> {
  return {
    ...rest,
    method: [VERIFIED, METHOD, COST_MEANING],
    headings: { [firstFigure]: HEADINGS[firstFigure], ...HEADINGS },

    async *measure(repeat) {
      const { durationMs } = repeat.settings;

      for (const { side, systemName, partitions } of inTurn(repeat, sides(repeat))) {
        const system = repeat.systems.find(({ name }) => name === systemName);
        const setup: Setup = { ...REPLICATED, style: 'each', partitions };

        if (system !== undefined) {
          const figures = await repeat.inSandbox(
            DURATIONS_IN_A_RUN * durationMs,
            (sandbox) => measure(system, setup, { recordsPerSecond, durationMs }, sandbox),
            side,
          );

          yield { side, call: present(system.approach(setup), 'it takes single messages').call, figures };
        }
      }
    },
  };
}

async function measure(
  system: System,
  setup: Setup,
  { recordsPerSecond, durationMs }: { recordsPerSecond: number; durationMs: number },
  sandbox: Sandbox,
): Promise<Outcome<Figure>['figures']> {
  const { signal } = sandbox;
  const source = new RecordSource(setup.recordBytes);
  const deployment = await system.start(setup, sandbox);
  const intervalMs = SECOND_MS / recordsPerSecond;
  const halfWarmUpMs = (durationMs * WARM_UP_SHARE) / 2;
  const fullSpeed = {
    recordsPerSend: 1,
    window: WARM_UP_WINDOW,
    durationMs: halfWarmUpMs,
    maxBytes: Infinity,
  };

  function offerFor(timeMs: number): Promise<Float64Array> {
    const sends = Math.ceil(timeMs / intervalMs);

    return offer(
      deployment,
      source,
      { startMs: performance.now(), intervalMs, sends, recordsPerSend: 1 },
      signal,
    );
  }

  await runLoad(deployment, source, fullSpeed, signal);
  await offerFor(halfWarmUpMs);

  const costOf = meterCost(sandbox.processIds);
  const latenciesMs = await offerFor(durationMs);
  const cost = costOf(latenciesMs.length);
  const elections = (await deployment.countElections?.()) ?? null;

  await verify(deployment, new Verifier(source), signal);
  latenciesMs.sort();

  return { p50Ms: quantileOf(latenciesMs, 0.5), p99Ms: quantileOf(latenciesMs, 0.99), ...cost, elections };
}

export const STEADY_WORKLOADS = [
  steady({
    name: 'steady-100',
    description:
      'three replicas with fsync, 100 B, 100 messages a second, which Towpath spreads over 3 partitions',
    recordsPerSecond: 100,
    firstFigure: 'cpuSecondsPerMillion',
    sides: () => [
      { side: SUBJECT, systemName: SUBJECT, partitions: 3 },
      { side: CEILING, systemName: CEILING, partitions: 1 },
    ],
    goals: [{ side: SUBJECT, figure: 'cpuSecondsPerMillion', over: [CEILING], bound: { atMost: 1.5 } }],
  }),
  steady({
    name: 'steady-1000',
    description: 'three replicas with fsync, 100 B, 1,000 messages a second over 1,000 partitions or 3',
    recordsPerSecond: 1000,
    firstFigure: 'p50Ms',
    sides: (repeat) => [
      { side: '1,000 partitions', systemName: SUBJECT, partitions: scaled(repeat, 1000, 4) },
      { side: '3 partitions', systemName: SUBJECT, partitions: 3 },
    ],
    goals: [{ side: '1,000 partitions', figure: 'p50Ms', over: ['3 partitions'], bound: { atMost: 2 } }],
  }),
];

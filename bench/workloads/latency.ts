// The time from a publish to its arrival at a consumer, at a fixed offered rate. The loop is open: sends are made on a
// schedule, and timed from when they were due, so a stall counts against every send that it holds up.

import { present } from '../../src/base/assert.js';
import { SECOND_MS } from '../../src/base/units.js';
import { RecordSource, recordsPerBatch } from '../../src/cli/bench/records.js';
import { Verifier } from '../../src/cli/bench/verifier.js';
import { followFor } from '../follow.js';
import { offer, quantileOf, TICK_MS } from '../open-loop.js';
import type { Sandbox } from '../sandbox.js';
import { BARE, REPLICATED, SUBJECT, type System } from '../system.js';
import { verify } from '../verify.js';
import {
  CUT_SHORT,
  firstChoice,
  inTurn,
  type Outcome,
  type Repeat,
  type Settings,
  WARM_UP_SHARE,
  type Workload,
} from '../workload.js';
import { measureWriting } from './write-run.js';

const SHARE_OF_TOP_RATE = 0.25;
const INTERVAL_MS = TICK_MS;
const SENDS_PER_SECOND = SECOND_MS / INTERVAL_MS;

const HEADINGS = {
  p99Ms: 'p99 ms',
  p50Ms: 'p50 ms',
  p999Ms: 'p99.9 ms',
  offeredPerSecond: 'Offered records/s',
};

type Figure = keyof typeof HEADINGS;

export const latencyWorkload: Workload<Figure> = {
  name: 'latency',
  description:
    "three replicas with fsync, 100 B, from publish to consumer, at a quarter of Towpath's top rate",
  method: [
    "A run in bulk finds Towpath's top rate, once. Both sides are then offered a quarter of it, as one send each " +
      'millisecond, on fresh servers and after a warm-up. Afterwards every record is read back and checked.',
    'Latency runs from when a send was due until a consumer in the same process has its last record. ' +
      "For both sides it includes the lateness of Node's timer, which is up to a millisecond when idle.",
  ],
  headings: HEADINGS,
  goals: [{ side: SUBJECT, figure: 'p99Ms', over: [BARE], bound: { atMost: 2 } }],

  async *measure(repeat) {
    const { systems, settings } = repeat;
    const towpath = systems.find(({ name }) => name === SUBJECT);

    if (towpath === undefined) {
      return;
    }

    const rate = firstChoice(repeat, SUBJECT, 'offeredPerSecond') ?? (await rateToOffer(towpath, repeat));

    for (const system of inTurn(repeat, systems).filter(({ name }) => name === SUBJECT || name === BARE)) {
      yield await repeat.inSandbox(
        2 * settings.durationMs,
        (sandbox) => measure(system, rate, settings, sandbox),
        system.name,
      );
    }
  },
};

async function rateToOffer(system: System, repeat: Repeat): Promise<number> {
  const approach = present(system.approach(REPLICATED), 'Towpath writes in bulk');
  const { figures } = await measureWriting(
    { side: system.name, system, setup: REPLICATED, approach },
    repeat,
  );

  return SHARE_OF_TOP_RATE * present(figures.recordsPerSecond ?? undefined, 'a run has a rate');
}

async function measure(
  system: System,
  rate: number,
  { durationMs, maxDiskBytes }: Settings,
  sandbox: Sandbox,
): Promise<Outcome<Figure>> {
  const { signal } = sandbox;
  const { replicas, recordBytes } = REPLICATED;
  const recordsPerSend = Math.min(Math.ceil(rate / SENDS_PER_SECOND), recordsPerBatch(recordBytes));
  const wanted = Math.ceil(((1 + WARM_UP_SHARE) * durationMs) / INTERVAL_MS);
  const sends = Math.min(wanted, Math.ceil(maxDiskBytes / replicas / recordBytes / recordsPerSend));
  const source = new RecordSource(recordBytes);
  const deployment = await system.start(REPLICATED, sandbox);
  const latenciesMs = new Float64Array(sends);
  const startMs = performance.now();

  function onRecord(_value: Buffer, sequence: number): void {
    if ((sequence + 1) % recordsPerSend === 0) {
      const send = Math.floor(sequence / recordsPerSend);

      latenciesMs[send] = performance.now() - (startMs + send * INTERVAL_MS);
    }
  }

  await Promise.all([
    followFor(deployment, { source, records: sends * recordsPerSend, onRecord }, signal),
    offer(deployment, source, { startMs, intervalMs: INTERVAL_MS, sends, recordsPerSend }, signal),
  ]);
  await verify(deployment, new Verifier(source), signal);

  const measured = latenciesMs.subarray(Math.floor((sends * WARM_UP_SHARE) / (1 + WARM_UP_SHARE))).sort();

  return {
    side: system.name,
    call: present(system.approach(REPLICATED), 'it writes in bulk').call,
    figures: {
      p99Ms: quantileOf(measured, 0.99),
      p50Ms: quantileOf(measured, 0.5),
      p999Ms: quantileOf(measured, 0.999),
      offeredPerSecond: recordsPerSend * SENDS_PER_SECOND,
    },
    remarks: sends < wanted ? [CUT_SHORT] : [],
  };
}

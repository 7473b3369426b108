// One run of one system under a closed loop of writes: fresh servers, a warm-up, the measured load, and the read-back.

import { type Measurement, runLoad } from '../../src/cli/bench/load.js';
import { Verifier } from '../../src/cli/bench/verifier.js';
import { LongSendSource } from '../long-sends.js';
import type { Sandbox } from '../sandbox.js';
import { COST_HEADINGS, meterCompiling, meterCost } from '../server-cost.js';
import type { Approach, Setup, Shape, Starter } from '../system.js';
import { verify } from '../verify.js';
import { CUT_SHORT, type Outcome, type Repeat, type Settings, WARM_UP_SHARE } from '../workload.js';

/** The length of each trial, as a share of the measured time. */
const TRIAL_SHARE = 0.125;

/** With the warm-up, the trials and the read-back. */
const DURATIONS_IN_A_RUN = 4;

export const VERIFIED =
  'Each run has fresh servers and a warm-up. Afterwards every record is read back and checked.';
export const ONE_AT_A_TIME =
  'Each client has its own connections, and sends its next message once the last is acknowledged.';

export const WRITE_HEADINGS = {
  recordsPerSecond: 'Records/s',
  megabytesPerSecond: 'MB/s',
  p50Ms: 'p50 ms',
  p99Ms: 'p99 ms',
  p999Ms: 'p99.9 ms',
  ...COST_HEADINGS,
  elections: 'Elections',
  recordsInFlight: 'In flight',
  recordsPerSend: 'In a send',
};

export type WriteFigure = keyof typeof WRITE_HEADINGS;

export interface Writer {
  readonly side: string;
  readonly system: Starter;
  readonly setup: Setup;
  readonly approach: Approach;

  /** For a server that only answers, so that there is nothing to read back. */
  readonly keepsNothing?: true;
}

export function measureWriting(
  writer: Writer,
  repeat: Pick<Repeat, 'settings' | 'inSandbox'>,
): Promise<Outcome<WriteFigure>> {
  const { settings } = repeat;

  return repeat.inSandbox(
    DURATIONS_IN_A_RUN * settings.durationMs,
    (sandbox) => measure(writer, settings, sandbox),
    writer.side,
  );
}

async function measure(
  { side, system, setup, approach, keepsNothing }: Writer,
  { durationMs, maxDiskBytes }: Settings,
  sandbox: Sandbox,
): Promise<Outcome<WriteFigure>> {
  const { signal } = sandbox;
  const { call, recordsPerSend, windows, otherShapes = [] } = approach;
  const shapes = [...windows.map((window) => ({ recordsPerSend, window })), ...otherShapes];
  const candidates = shapes.length > 1 ? shapes : [];
  const maxBytes = maxDiskBytes / setup.replicas / (1 + WARM_UP_SHARE + TRIAL_SHARE * candidates.length);
  const source = new LongSendSource(setup.recordBytes);
  const deployment = await system.start(setup, sandbox);

  function load(shape: Shape, share: number): Promise<Measurement> {
    const limits = { durationMs: durationMs * share, maxBytes: maxBytes * share };

    return runLoad(deployment, source, { ...shape, ...limits }, signal);
  }

  const trials = [];
  let best = { recordsPerSend, window: Math.max(...windows), recordsPerSecond: 0 };

  await deployment.warmUp?.(durationMs);
  await load(best, WARM_UP_SHARE);

  for (const shape of candidates) {
    const trial = { ...shape, recordsPerSecond: (await load(shape, TRIAL_SHARE)).recordsPerSecond };

    trials.push(trial);
    best = trial.recordsPerSecond > best.recordsPerSecond ? trial : best;
  }

  const compilingShare = meterCompiling(sandbox.processIds);
  const costOf = meterCost(sandbox.processIds);
  const { records, elapsedMs, ...figures } = await load(best, 1);
  const cost = costOf(records);
  const compiling = Math.round(100 * compilingShare());
  const elections = (await deployment.countElections?.()) ?? null;

  if (!keepsNothing) {
    // Sends on different connections may overtake each other.
    const isOrdered = setup.connections === 1 && !deployment.isUnordered;

    await verify(deployment, new Verifier(source, false, isOrdered), signal);
  }

  return {
    side,
    call,
    figures: {
      ...figures,
      ...cost,
      elections,
      recordsInFlight: best.window * best.recordsPerSend,
      recordsPerSend: best.recordsPerSend,
    },
    remarks: [
      ...(elapsedMs < durationMs ? [CUT_SHORT] : []),
      ...(Number.isNaN(compiling) ? [] : [`In one run the JVM's compilers took ${compiling}% of the CPU.`]),
    ],
    details: { records, elapsedMs, verifiedRecords: keepsNothing ? 0 : source.count, trials },
  };
}

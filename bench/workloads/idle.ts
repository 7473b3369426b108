// What many replicated partitions cost while nobody uses them.

import { systemClock } from '../../src/base/system.js';
import { SECOND_MS } from '../../src/base/units.js';
import { sleep } from '../../src/base/wait.js';
import { cpuSecondsOf } from '../machine.js';
import { residentMegabytesOf } from '../resident-memory.js';
import type { Sandbox } from '../sandbox.js';
import { REPLICATED, SUBJECT } from '../system.js';
import { expectHealth, startSettled } from '../systems/towpath-cluster.js';
import { onSubject, type Outcome, type Repeat, scaled, type Workload } from '../workload.js';
import { worstOf } from './worst.js';

const PARTITIONS = 1000;

/** By then every node's scrub has begun, which at this size hardly pauses. */
const SETTLE_MS = 20 * SECOND_MS;
const EXPECTED_SETUP_MS = 60 * SECOND_MS;

type Figure = 'corePercent' | 'elections' | 'residentMegabytes';

export const idleWorkload: Workload<Figure> = {
  name: 'idle',
  description: '1,000 idle R3 partitions',
  method: [
    'Each idle partition is written to once. Elections are the rise in towpath_elections_won_total, over all nodes, ' +
      "from when all have their preferred leaders. CPU time is measured from 20 s later. It and memory are the worst node's.",
  ],
  headings: { corePercent: '% of a core', elections: 'Elections', residentMegabytes: 'Resident MB' },
  goals: [
    { side: SUBJECT, figure: 'corePercent', bound: { atMost: 5 } },
    { side: SUBJECT, figure: 'elections', bound: { atMost: 0 } },
  ],

  measure: onSubject(({ settings }) => EXPECTED_SETUP_MS + settings.durationMs, measure),
};

async function measure(repeat: Repeat, sandbox: Sandbox): Promise<Outcome<Figure>> {
  const { signal } = sandbox;
  const { durationMs } = repeat.settings;
  const partitions = scaled(repeat, PARTITIONS);
  const { client, nodes, countElections } = await startSettled({ ...REPLICATED, partitions }, sandbox);

  await sleep(systemClock, scaled(repeat, SETTLE_MS), signal);

  const processIds = nodes.map(({ server }) => server.processId);
  const corePercents = await Promise.all(
    processIds.map((processId) => corePercentOf(processId, durationMs, signal)),
  );
  const residentMegabytes = worstOf(processIds.map(residentMegabytesOf));
  const elections = await countElections();

  // Partitions that had lost their leaders would be cheap too.
  await expectHealth(client, signal);

  return {
    side: SUBJECT,
    call: `${partitions.toLocaleString('en-US')} partitions`,
    figures: { corePercent: worstOf(corePercents), elections, residentMegabytes },
  };
}

async function corePercentOf(
  processId: number,
  durationMs: number,
  signal: AbortSignal,
): Promise<number | null> {
  const startMs = performance.now();
  const secondsBefore = cpuSecondsOf([processId]);

  await sleep(systemClock, durationMs, signal);

  const secondsAfter = cpuSecondsOf([processId]);

  if (secondsBefore === null || secondsAfter === null) {
    return null;
  }

  return (100 * (secondsAfter - secondsBefore) * SECOND_MS) / (performance.now() - startMs);
}

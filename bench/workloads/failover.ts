// How long writes stop when the leader's process dies.

import { systemClock } from '../../src/base/system.js';
import { SECOND_MS } from '../../src/base/units.js';
import { abortable, sleep, throwIfAborted } from '../../src/base/wait.js';
import { RecordBuffer, RecordSource } from '../../src/cli/bench/records.js';
import type { Sandbox } from '../sandbox.js';
import { type FailoverCluster, REPLICATED, type StartForFailover, SUBJECT } from '../system.js';
import { NATS_FAILOVER } from '../systems/nats.js';
import { inTurn, type Outcome, WARM_UP_SHARE, type Workload } from '../workload.js';

const WRITERS = 16;

const EXPECTED_OUTAGE_MS = 15 * SECOND_MS;

type Figure = 'outageMs' | 'acknowledgedRecords';

export const failoverWorkload: Workload<Figure> = {
  name: 'failover',
  description: 'SIGKILL of the leader to the next ack, R3',
  method: [
    `In a failover, ${WRITERS} writers each send one message after another. The time runs from the SIGKILL to the ` +
      'first acknowledgement of a write that was begun after it. The connections of a killed process close at ' +
      'once; a machine that falls silent takes longer to notice.',
    "Towpath's client has its defaults, and all that it acknowledged is read back from the survivors. NATS's " +
      `client knows every server, reconnects after ${NATS_FAILOVER.pauseMs} ms, and sends a message again, under the same ` +
      `id, after an error or ${NATS_FAILOVER.timeoutMs} ms without an answer.`,
  ],
  headings: { outageMs: 'Kill to ack, ms', acknowledgedRecords: 'Records written' },
  goals: [{ side: SUBJECT, figure: 'outageMs', over: ['nats'], bound: { atMost: 1 / 5 } }],

  async *measure(repeat) {
    const warmUpMs = repeat.settings.durationMs * WARM_UP_SHARE;

    for (const { name, startForFailover: start } of inTurn(repeat, repeat.systems)) {
      if (start !== undefined) {
        const work = (sandbox: Sandbox): Promise<Omit<Outcome<Figure>, 'side'>> =>
          measure(start, warmUpMs, sandbox);

        yield { side: name, ...(await repeat.inSandbox(warmUpMs + EXPECTED_OUTAGE_MS, work, name)) };
      }
    }
  },
};

async function measure(
  start: StartForFailover,
  warmUpMs: number,
  sandbox: Sandbox,
): Promise<Omit<Outcome<Figure>, 'side'>> {
  const source = new RecordSource(REPLICATED.recordBytes);
  const cluster = await start(sandbox, source);
  const outageMs = await timeOutage(cluster, source, warmUpMs, sandbox.signal);

  await cluster.check?.();

  return { call: cluster.call, figures: { outageMs, acknowledgedRecords: source.count } };
}

/** Resolves once every record that it took from the source is acknowledged. */
async function timeOutage(
  { send, findLeader }: FailoverCluster,
  source: RecordSource,
  warmUpMs: number,
  signal: AbortSignal,
): Promise<number> {
  let killedMs = Infinity;
  let recoveredMs = Infinity;

  async function keepWriting(): Promise<void> {
    const buffer = new RecordBuffer(1, source.recordBytes);

    while (recoveredMs === Infinity) {
      const sentMs = performance.now();

      throwIfAborted(signal);
      source.fill(buffer);
      await send(buffer.records);

      if (sentMs > killedMs) {
        recoveredMs = Math.min(recoveredMs, performance.now());
      }
    }
  }

  async function killLeader(): Promise<void> {
    await sleep(systemClock, warmUpMs, signal);

    const leader = await findLeader();

    if (leader === undefined) {
      throw new Error('There is no leader to kill.');
    }

    killedMs = performance.now();
    await leader.kill();
  }

  await abortable(Promise.all([...Array.from({ length: WRITERS }, keepWriting), killLeader()]), signal);

  return recoveredMs - killedMs;
}

// Whether the nodes' memory stays bounded at full load, while consumers that have stopped taking fall ever
// further behind.

import { systemClock } from '../../src/base/system.js';
import { every } from '../../src/base/wait.js';
import { runLoad } from '../../src/cli/bench/load.js';
import { RecordSource, recordsPerBatch } from '../../src/cli/bench/records.js';
import { openTopicTarget } from '../../src/cli/bench/topic-target.js';
import { Verifier } from '../../src/cli/bench/verifier.js';
import { connect } from '../../src/client/index.js';
import { peakMegabytesOf, residentMegabytesOf } from '../resident-memory.js';
import type { Sandbox } from '../sandbox.js';
import { BATCH_WINDOWS, REPLICATED, SUBJECT } from '../system.js';
import { startCluster, startWithTopic, TOPIC, type TowpathNode } from '../systems/towpath-cluster.js';
import { verify } from '../verify.js';
import { CUT_SHORT, onSubject, type Outcome, type Repeat, type Workload } from '../workload.js';
import { worstOf } from './worst.js';

/** Caches fill and the heap finds its size in the first third, which is left out of the growth. */
const DURATIONS = 4;
const SAMPLE_MS = 20;

type Figure = 'peakMegabytes' | 'growth' | 'writtenMegabytes';

export const memoryWorkload: Workload<Figure> = {
  name: 'memory',
  description: 'Memory at full load with stalled consumers, R3 with fsync, 100 B',
  method: [
    `For memory, the load lasts ${DURATIONS} times as long as the others. A plain reader and a member of a ` +
      "subscription each take one batch, and then stay connected and take no more. Growth is a node's mean resident " +
      "memory in the last third of the load, over that in the middle third. It and the peak are the worst node's.",
  ],
  headings: { peakMegabytes: 'Peak resident MB', growth: 'Growth', writtenMegabytes: 'MB written' },
  goals: [
    { side: SUBJECT, figure: 'peakMegabytes', bound: { atMost: 400 } },
    { side: SUBJECT, figure: 'growth', bound: { atMost: 1.1 } },
  ],

  // Reading back may take as long as writing.
  measure: onSubject(({ settings }) => 2 * DURATIONS * settings.durationMs, measure),
};

async function measure({ settings }: Repeat, sandbox: Sandbox): Promise<Outcome<Figure>> {
  const { signal } = sandbox;
  const load = {
    recordsPerSend: recordsPerBatch(REPLICATED.recordBytes),
    window: Math.max(...BATCH_WINDOWS),
    durationMs: DURATIONS * settings.durationMs,
    maxBytes: settings.maxDiskBytes / REPLICATED.replicas,
  };
  const nodes = await startCluster(REPLICATED.replicas, sandbox);
  const client = await startWithTopic(REPLICATED, sandbox, { nodes });
  const target = await openTopicTarget(client, { topic: TOPIC, acks: -1, call: 'sendBatch', signal });
  const source = new RecordSource(REPLICATED.recordBytes);

  // One send, so that the consumers have something to stall on.
  await runLoad(target, source, { ...load, window: 1, maxBytes: 0 }, signal);
  await stallConsumers(nodes, sandbox);

  const watched = nodes.map(({ server }) => ({ processId: server.processId, samples: [] as number[] }));
  const sampler = every(systemClock, SAMPLE_MS, () => {
    watched.forEach(({ processId, samples }) => samples.push(residentMegabytesOf(processId) ?? NaN));
  });
  const { elapsedMs } = await runLoad(target, source, load, signal).finally(() => sampler.cancel());
  const figures = {
    peakMegabytes: worstOf(watched.map(({ processId }) => peakMegabytesOf(processId))),
    growth: worstOf(watched.map(({ samples }) => growthOf(samples))),
    writtenMegabytes: (source.count * REPLICATED.recordBytes) / 1e6,
  };

  await verify(target, new Verifier(source), signal);

  return {
    side: SUBJECT,
    call: 'sendBatch',
    figures,
    remarks: elapsedMs < load.durationMs ? [CUT_SHORT] : [],
  };
}

/** They have a client of their own, as they would in another program. */
async function stallConsumers(nodes: readonly TowpathNode[], sandbox: Sandbox): Promise<void> {
  const { signal } = sandbox;
  const client = await connect({ servers: nodes.map(({ address }) => address), signal });

  sandbox.onClose(() => client.close({ signal }));

  for (const consumer of [client.read(TOPIC, { signal }), client.subscribe(TOPIC, 'stalled', { signal })]) {
    await consumer.batches()[Symbol.asyncIterator]().next();
  }
}

/** The mean of the last third over that of the middle third. Null with too few samples, or one that is NaN. */
export function growthOf(samples: readonly number[]): number | null {
  const third = Math.floor(samples.length / 3);
  const sumFrom = (start: number): number =>
    samples.slice(start, start + third).reduce((sum, sample) => sum + sample, 0);
  const growth = sumFrom(samples.length - third) / sumFrom(samples.length - 2 * third);

  return Number.isNaN(growth) ? null : growth;
}

// What scheduled messages cost a node while they wait, and how punctually they enter their topic.

import { present } from '../../src/base/assert.js';
import { DAY_MS, SECOND_MS } from '../../src/base/units.js';
import { type Measurement, runLoad, type Target } from '../../src/cli/bench/load.js';
import { RecordSource } from '../../src/cli/bench/records.js';
import { Verifier } from '../../src/cli/bench/verifier.js';
import type { Client } from '../../src/client/index.js';
import { quantileOf } from '../open-loop.js';
import { peakMegabytesOf, residentMegabytesOf } from '../resident-memory.js';
import type { Sandbox } from '../sandbox.js';
import { REPLICATED, SINGLE, SUBJECT } from '../system.js';
import { startCluster, startWithTopic, TOPIC, type TowpathNode } from '../systems/towpath-cluster.js';
import { onSubject, type Outcome, type Repeat, type Workload } from '../workload.js';
import { atTwoSizes, GROWTH_GOALS, millionOf, type Size } from './growth.js';
import { worstOf } from './worst.js';

const RECORD_BYTES = 100;
const RECORDS_PER_SEND = 1000;
const WINDOW = 8;

/** A message is in the log twice, and in the table. */
const DISK_BYTES_EACH = 3 * RECORD_BYTES;

const DUE_PER_MS = 20;

/** The first is due once all would have been scheduled at this rate, and a little later. */
const LEAST_SCHEDULED_PER_MS = 20;
const SLACK_MS = 2 * SECOND_MS;

/** A prime, by which the order of the times differs from that of the sends. */
const STRIDE = 15_485_863;

const OVERLAPPED = 'Some messages were due before all had been scheduled.';
const SCHEDULING = `One partition gets messages of 100 B, in sends of ${RECORDS_PER_SEND}, and in another order than that of their times.`;

const HEADINGS = {
  p99Ms: 'p99 ms late',
  p50Ms: 'p50 ms late',
  addedMegabytes: 'MB added',
  overIdleMegabytes: 'MB over idle',
  recordsPerSecond: 'Scheduled/s',
};

type Figure = keyof typeof HEADINGS;

const punctualityWorkload: Workload<Figure> = {
  name: 'scheduled',
  description: 'a million scheduled messages, R3 with fsync, 100 B',
  method: [
    SCHEDULING,
    `They fall due at ${DUE_PER_MS * SECOND_MS} a second, after all are acknowledged. A message is late by the time from ` +
      'when it was due until a reader has it. One that is early, lost or doubled fails the run.',
    'The nodes first take as many plain messages, which fills their caches. "MB added" is what a node then gains in ' +
      'resident memory until all are scheduled, and "MB over idle" counts from before the plain ones. Both are the worst node\'s.',
  ],
  headings: HEADINGS,
  goals: [
    { side: SUBJECT, figure: 'p99Ms', bound: { atMost: 250 } },
    { side: SUBJECT, figure: 'addedMegabytes', bound: { atMost: 100 } },
  ],
  measure: onSubject(
    (repeat) => SLACK_MS + millionOf(repeat, 1).count * (1 / LEAST_SCHEDULED_PER_MS + 1 / DUE_PER_MS),
    measurePunctuality,
  ),
};

const growthWorkload: Workload<'seconds' | 'peakMegabytes'> = {
  name: 'scheduled-growth',
  description: 'scheduling ten million messages against a million, on one node',
  method: [
    SCHEDULING,
    'They are due from the next day on. The time is that of scheduling them, and the node must then count them all.',
  ],
  headings: { seconds: 'Seconds', peakMegabytes: 'Peak resident MB' },
  goals: GROWTH_GOALS,
  measure: atTwoSizes(DISK_BYTES_EACH, (repeat, side, size) =>
    repeat.inSandbox(
      size.count / LEAST_SCHEDULED_PER_MS,
      (sandbox) => measureGrowth(side, size, sandbox),
      side,
    ),
  ),
};

export const SCHEDULED_WORKLOADS = [punctualityWorkload, growthWorkload];

class Schedule {
  readonly source = new RecordSource(RECORD_BYTES);

  constructor(
    private readonly count: number,
    readonly firstDueMs: number,
  ) {}

  dueMsOf(value: Buffer): number {
    const sequence = present(this.source.sequenceOf(value), "a value is this run's");

    return this.firstDueMs + Math.floor(((sequence * STRIDE) % this.count) / DUE_PER_MS);
  }

  send(client: Client, signal: AbortSignal): Promise<Measurement> {
    const producer = client.producer();
    const send: Target['send'] = (records) =>
      producer.sendBatch(
        TOPIC,
        records.map(({ value }) => ({ value, deliverAt: this.dueMsOf(value) })),
      );

    return sendSome({ send }, this.source, this.count, signal);
  }
}

/** The count is rounded up to a whole send. */
function sendSome(
  target: Pick<Target, 'send'>,
  source: RecordSource,
  count: number,
  signal: AbortSignal,
): Promise<Measurement> {
  const load = {
    recordsPerSend: Math.min(RECORDS_PER_SEND, count),
    window: WINDOW,
    durationMs: Infinity,
    maxBytes: count * RECORD_BYTES,
  };

  return runLoad(target, source, load, signal);
}

/** Returns a function that tells the most that any node has gained since. */
function meterMemory(nodes: readonly TowpathNode[]): () => number | null {
  const read = (): (number | null)[] => nodes.map(({ server }) => residentMegabytesOf(server.processId));
  const earlier = read();

  return () => worstOf(read().map((megabytes, place) => megabytes && megabytes - (earlier[place] ?? 0)));
}

async function measurePunctuality(repeat: Repeat, sandbox: Sandbox): Promise<Outcome<Figure>> {
  const { signal } = sandbox;
  const { count, remarks } = millionOf(repeat, REPLICATED.replicas * (RECORD_BYTES + DISK_BYTES_EACH));
  const nodes = await startCluster(REPLICATED.replicas, sandbox);
  const client = await startWithTopic(REPLICATED, sandbox, { nodes });
  const producer = client.producer();
  const gainedOverIdle = meterMemory(nodes);
  const plain = await sendSome(
    { send: (records) => producer.sendBatch(TOPIC, records) },
    new RecordSource(RECORD_BYTES),
    count,
    signal,
  );

  const gained = meterMemory(nodes);
  const schedule = new Schedule(count, Date.now() + SLACK_MS + Math.ceil(count / LEAST_SCHEDULED_PER_MS));
  const { recordsPerSecond } = await schedule.send(client, signal);
  const memory = { addedMegabytes: gained(), overIdleMegabytes: gainedOverIdle() };
  const overlaps = Date.now() > schedule.firstDueMs;
  const latenessMs = await awaitAll(client, schedule, plain.records, signal);

  return {
    side: SUBJECT,
    call: `${schedule.source.count} messages`,
    figures: {
      p99Ms: quantileOf(latenessMs, 0.99),
      p50Ms: quantileOf(latenessMs, 0.5),
      ...memory,
      recordsPerSecond,
    },
    remarks: overlaps ? [...remarks, OVERLAPPED] : remarks,
  };
}

/** Resolves with how late each message was, in order of that. */
async function awaitAll(
  client: Client,
  schedule: Schedule,
  from: number,
  signal: AbortSignal,
): Promise<Float64Array> {
  const verifier = new Verifier(schedule.source, false, false);
  const latenessMs = new Float64Array(schedule.source.count);

  for await (const { messages } of client.read(TOPIC, { partition: 0, from, signal }).batches()) {
    const nowMs = Date.now();

    for (const { value, offset, appendTime } of messages) {
      verifier.accept(0, value);

      const dueMs = schedule.dueMsOf(value as Buffer);

      if (appendTime.getTime() < dueMs) {
        throw new Error(`The message at offset ${offset} entered ${dueMs - appendTime.getTime()} ms early.`);
      }

      latenessMs[verifier.count - 1] = nowMs - dueMs;
    }

    if (verifier.isComplete) {
      break;
    }
  }

  verifier.finish();
  await expectCounts(client, { endOffset: from + verifier.count, scheduledCount: 0 }, signal);

  return latenessMs.sort();
}

async function expectCounts(
  client: Client,
  wanted: { endOffset: number; scheduledCount: number },
  signal: AbortSignal,
): Promise<void> {
  const [{ endOffset, scheduledCount } = {}] = (await client.admin.describeTopic(TOPIC, { signal }))
    .partitions;

  if (endOffset !== wanted.endOffset || scheduledCount !== wanted.scheduledCount) {
    throw new Error(
      `The topic has ${endOffset} records and ${scheduledCount} scheduled messages, not ${wanted.endOffset} and ${wanted.scheduledCount}.`,
    );
  }
}

async function measureGrowth(
  side: string,
  { count, remarks }: Size,
  sandbox: Sandbox,
): Promise<Outcome<'seconds' | 'peakMegabytes'>> {
  const { signal } = sandbox;
  const nodes = await startCluster(1, sandbox);
  const client = await startWithTopic(SINGLE, sandbox, { nodes });
  const { records, elapsedMs } = await new Schedule(count, Date.now() + DAY_MS).send(client, signal);

  await expectCounts(client, { endOffset: 0, scheduledCount: records }, signal);

  const peakMegabytes = worstOf(nodes.map(({ server }) => peakMegabytesOf(server.processId)));

  return {
    side,
    call: `${records} messages`,
    figures: { seconds: elapsedMs / SECOND_MS, peakMegabytes },
    remarks,
  };
}

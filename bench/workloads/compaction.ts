// What compaction leaves of a changelog, how long it takes, and what it costs the writes beside it.

import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { present } from '../../src/base/assert.js';
import { SECOND_MS } from '../../src/base/units.js';
import { abortable } from '../../src/base/wait.js';
import { type Measurement, runLoad } from '../../src/cli/bench/load.js';
import { RecordSource, recordsPerBatch } from '../../src/cli/bench/records.js';
import { openTopicTarget } from '../../src/cli/bench/topic-target.js';
import { Verifier } from '../../src/cli/bench/verifier.js';
import { Changelog, type Manner, RECORD_BYTES, RECORDS_PER_KEY } from '../changelog.js';
import { CAN_DROP_PAGE_CACHE, dropPageCache, keepOutOfPageCache } from '../page-cache.js';
import { peakMegabytesOf } from '../resident-memory.js';
import type { Sandbox } from '../sandbox.js';
import { REPLICATED, SINGLE, SUBJECT } from '../system.js';
import {
  connectWhenHealthy,
  expectHealth,
  startCluster,
  startWithTopic,
  TOPIC,
} from '../systems/towpath-cluster.js';
import { verify } from '../verify.js';
import {
  CUT_SHORT,
  inTurn,
  onSubject,
  type Outcome,
  type Repeat,
  WARM_UP_SHARE,
  type Workload,
} from '../workload.js';
import { atTwoSizes, GROWTH_GOALS, millionOf, type Size } from './growth.js';

const MANNERS: readonly Manner[] = ['in batches', 'singly'];
const EXPECTED_MS_PER_KEY = { 'in batches': 0.1, singly: 1 };
const DISK_BYTES_PER_KEY = RECORDS_PER_KEY * RECORD_BYTES;

/** Dropping the cache then takes the same share of the time at every size. */
const DROP_PERIOD_MS_PER_KEY = 0.001;

const OTHER_TOPIC = 'beside';
const WINDOW = 32;

const CHANGELOG =
  `One partition gets ${RECORDS_PER_KEY} records for each key, with keys of 12 B and random values of 100 B. Every key ` +
  'is written once, and the rest go to random ones. Only then is the topic made a compacted one, and "compactTopic" is ' +
  "called. Afterwards it must hold each key's latest record, at its offset, and no other.";
const ON_ONE_NODE =
  'The node is started again before the compaction, so that its peak memory is not that of the writes. On Linux ' +
  'its files are dropped from the page cache before it and throughout, since the cache would hold a small log for its ' +
  'second pass and not a large one. The size is ' +
  "that of all the partition's files, over the keys and values of the latest records.";

const HEADINGS = { sizeOverLive: 'Size over live', seconds: 'Seconds', peakMegabytes: 'Peak resident MB' };

type Figure = keyof typeof HEADINGS;

const sizeWorkload: Workload<Figure> = {
  name: 'compaction',
  description: 'compacting ten million records over a million keys, on one node',
  method: [
    CHANGELOG,
    ON_ONE_NODE,
    'Singly, each of 64 producers has one message in flight, so each record is a batch.',
  ],
  headings: HEADINGS,
  goals: MANNERS.map((side) => ({ side, figure: 'sizeOverLive', bound: { atMost: 1.5 } })),

  async *measure(repeat) {
    for (const manner of repeat.systems.some(({ name }) => name === SUBJECT) ? inTurn(repeat, MANNERS) : []) {
      yield await measureOnOneNode(repeat, manner, millionOf(repeat, DISK_BYTES_PER_KEY), manner);
    }
  },
};

const growthWorkload: Workload<Figure> = {
  name: 'compaction-growth',
  description: 'compacting ten million keys against a million, on one node',
  method: [CHANGELOG, ON_ONE_NODE],
  headings: {
    seconds: HEADINGS.seconds,
    peakMegabytes: HEADINGS.peakMegabytes,
    sizeOverLive: HEADINGS.sizeOverLive,
  },
  goals: GROWTH_GOALS,
  measure: atTwoSizes(DISK_BYTES_PER_KEY, (repeat, side, size) =>
    measureOnOneNode(repeat, side, size, 'in batches'),
  ),
};

const writesWorkload: Workload<'recordsPerSecond' | 'seconds'> = {
  name: 'compaction-writes',
  description: 'three replicas with fsync, 100 B, in bulk, while each compacts ten million records or not',
  method: [
    CHANGELOG,
    'The load goes to another topic on the same nodes, and is read back. It lasts as long as the compaction. The rate ' +
      'without one is taken before it and after it.',
  ],
  headings: { recordsPerSecond: 'Records/s', seconds: 'Seconds' },
  goals: [{ side: 'during', figure: 'recordsPerSecond', over: ['without'], bound: { atLeast: 0.7 } }],
  measure: onSubject(
    (repeat) => 6 * repeat.settings.durationMs + millionOf(repeat, 1).count * EXPECTED_MS_PER_KEY.singly,
    measureWrites,
  ),
};

export const COMPACTION_WORKLOADS = [sizeWorkload, writesWorkload, growthWorkload];

function measureOnOneNode(
  repeat: Repeat,
  side: string,
  { count, remarks }: Size,
  manner: Manner,
): Promise<Outcome<Figure>> {
  async function measure(sandbox: Sandbox): Promise<Outcome<Figure>> {
    const { signal } = sandbox;
    const nodes = await startCluster(1, sandbox);
    const node = present(nodes[0], 'there is a node');
    const writer = await startWithTopic(SINGLE, sandbox, { nodes });
    const changelog = new Changelog(count);

    await changelog.fill(writer, manner, signal);
    await writer.close({ signal });
    await abortable(node.server.kill('SIGTERM'), signal);

    if (CAN_DROP_PAGE_CACHE) {
      await dropPageCache(node.dataFolder);
    }

    const server = node.startAgain();
    const client = await connectWhenHealthy(nodes, sandbox);
    const startMs = performance.now();
    let seconds = NaN;
    const compaction = changelog.compact(client, signal).then(() => {
      seconds = (performance.now() - startMs) / SECOND_MS;
    });

    if (CAN_DROP_PAGE_CACHE) {
      await keepOutOfPageCache(node.dataFolder, count * DROP_PERIOD_MS_PER_KEY, compaction);
    }

    await compaction;

    const peakMegabytes = peakMegabytesOf(server.processId);

    await changelog.check(client.read(TOPIC, { stopAtEnd: true, signal }));
    await client.close({ signal });
    await abortable(server.kill('SIGTERM'), signal);

    const sizeOverLive = bytesUnder(join(node.dataFolder, 'partitions')) / changelog.liveBytes;

    return { side, call: `${count} keys`, figures: { sizeOverLive, seconds, peakMegabytes }, remarks };
  }

  return repeat.inSandbox(count * EXPECTED_MS_PER_KEY[manner], measure, side);
}

function bytesUnder(folder: string): number {
  return readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .map((name) => statSync(join(folder, name)))
    .reduce((total, stats) => total + (stats.isFile() ? stats.size : 0), 0);
}

async function measureWrites(
  repeat: Repeat,
  sandbox: Sandbox,
): Promise<Outcome<'recordsPerSecond' | 'seconds'>[]> {
  const { signal } = sandbox;
  const { durationMs, maxDiskBytes } = repeat.settings;
  const { replicas, recordBytes } = REPLICATED;
  const { count, remarks } = millionOf(repeat, 2 * replicas * DISK_BYTES_PER_KEY);
  const room = maxDiskBytes / replicas - count * DISK_BYTES_PER_KEY;
  const client = await startWithTopic(REPLICATED, sandbox);
  const changelog = new Changelog(count);
  const source = new RecordSource(recordBytes);

  await client.admin.createTopic({ name: OTHER_TOPIC, replicas, syncFlush: true }, { signal });
  await sandbox.eventually(() => expectHealth(client, signal));
  await changelog.fill(client, 'in batches', signal);

  const target = await openTopicTarget(client, { topic: OTHER_TOPIC, acks: -1, call: 'sendBatch', signal });
  const shape = { recordsPerSend: recordsPerBatch(recordBytes), window: WINDOW };
  const load = (share: number): Promise<Measurement> =>
    runLoad(target, source, { ...shape, durationMs: share * durationMs, maxBytes: room / 8 }, signal);

  await load(WARM_UP_SHARE);

  const before = await load(1);
  const ended = new AbortController();
  const [during] = await Promise.all([
    runLoad(
      target,
      source,
      { ...shape, durationMs: Infinity, maxBytes: (5 * room) / 8, until: ended.signal },
      signal,
    ).then((measured) => ({ ...measured, isCut: !ended.signal.aborted })),
    changelog.compact(client, signal).finally(() => ended.abort()),
  ]);
  const after = await load(1);

  await changelog.check(client.read(TOPIC, { stopAtEnd: true, signal }));
  await verify(target, new Verifier(source), signal);

  const isCut = during.isCut || Math.min(before.elapsedMs, after.elapsedMs) < durationMs;
  const shared = { call: 'sendBatch', remarks: isCut ? [CUT_SHORT] : remarks };

  return [
    { ...shared, side: 'during', figures: rateOf([during]) },
    { ...shared, side: 'without', figures: rateOf([before, after]) },
  ];
}

function rateOf(loads: readonly Measurement[]): { recordsPerSecond: number; seconds: number } {
  const seconds = loads.reduce((total, { elapsedMs }) => total + elapsedMs, 0) / SECOND_MS;

  return { recordsPerSecond: loads.reduce((total, { records }) => total + records, 0) / seconds, seconds };
}

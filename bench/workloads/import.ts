// How fast `towpath kafka import` copies, beside a bulk write of as many records to the same cluster.

import { present } from '../../src/base/assert.js';
import { SECOND_MS } from '../../src/base/units.js';
import { runLoad } from '../../src/cli/bench/load.js';
import { RecordSource, recordsPerBatch } from '../../src/cli/bench/records.js';
import { openTopicTarget } from '../../src/cli/bench/topic-target.js';
import { Verifier } from '../../src/cli/bench/verifier.js';
import { openKafkaTarget } from '../kafka/client.js';
import type { Sandbox } from '../sandbox.js';
import { REPLICATED } from '../system.js';
import { PROGRAM, startSettled, TOPIC, type TowpathNode } from '../systems/towpath-cluster.js';
import { verify } from '../verify.js';
import { CUT_SHORT, inTurn, onSubject, type Outcome, type Repeat, type Workload } from '../workload.js';

const [IMPORT, BULK] = ['import', 'bulk write'];
const HEADINGS = { recordsPerSecond: 'Records/s', megabytesPerSecond: 'MB/s', seconds: 'Seconds' };
const SHAPE = { recordsPerSend: recordsPerBatch(REPLICATED.recordBytes), window: 32 };
const WARM_UP_SHARE = 0.25;

/** The source's, and the replicas of both sides and of the warm-up. */
const COPIES = 1 + REPLICATED.replicas * (2 + WARM_UP_SHARE);

type Figure = keyof typeof HEADINGS;

async function timeImport(from: TowpathNode, to: readonly TowpathNode[], sandbox: Sandbox): Promise<number> {
  const places = [`--from=${from.address}`, `--server=${to.map(({ address }) => address).join()}`];
  const startMs = performance.now();
  const importer = sandbox.spawn(process.execPath, [
    PROGRAM,
    'kafka',
    'import',
    ...places,
    '--all',
    '--follow',
  ]);

  await importer.printed(/Caught up/);

  const elapsedMs = performance.now() - startMs;

  await importer.kill();

  return elapsedMs;
}

async function measure(repeat: Repeat, sandbox: Sandbox): Promise<Outcome<Figure>[]> {
  const { signal } = sandbox;
  const { durationMs, maxDiskBytes } = repeat.settings;
  const { recordBytes } = REPLICATED;
  const from = present(
    (await startSettled({ ...REPLICATED, replicas: 1 }, sandbox)).nodes[0],
    'there is a node',
  );
  const { client, nodes } = await startSettled(REPLICATED, sandbox);
  const [history, written] = [new RecordSource(recordBytes), new RecordSource(recordBytes)];
  const filler = await openKafkaTarget(
    from.address,
    TOPIC,
    { ...REPLICATED, pipelined: SHAPE.window },
    sandbox,
  );
  const filled = await runLoad(
    filler,
    history,
    { ...SHAPE, durationMs, maxBytes: maxDiskBytes / COPIES },
    signal,
  );
  const whole = { ...SHAPE, durationMs: Infinity, maxBytes: history.count * recordBytes };

  await client.admin.createTopic({ name: 'written' }, { signal });

  const [copy, bulk] = [
    await openTopicTarget(client, { topic: TOPIC, acks: -1, call: 'sendBatch', signal }),
    await openTopicTarget(client, { topic: 'written', acks: -1, call: 'sendBatch', signal }),
  ];

  const outcomes: Outcome<Figure>[] = [];

  await runLoad(bulk, written, { ...whole, maxBytes: whole.maxBytes * WARM_UP_SHARE }, signal);

  for (const side of inTurn(repeat, [IMPORT, BULK])) {
    const { records, elapsedMs } =
      side === IMPORT
        ? { records: history.count, elapsedMs: await timeImport(from, nodes, sandbox) }
        : await runLoad(bulk, written, whole, signal);
    const recordsPerSecond = (records / elapsedMs) * SECOND_MS;

    outcomes.push({
      side,
      call: side === IMPORT ? 'towpath kafka import' : 'sendBatch',
      figures: {
        recordsPerSecond,
        megabytesPerSecond: (recordsPerSecond * recordBytes) / 1e6,
        seconds: elapsedMs / SECOND_MS,
      },
      remarks: filled.elapsedMs < durationMs ? [CUT_SHORT] : [],
    });
  }

  // The bare Kafka client has written one record of its own.
  await verify(copy, new Verifier(history, true), signal);
  await verify(bulk, new Verifier(written), signal);

  return outcomes;
}

export const importWorkload: Workload<Figure> = {
  name: 'import',
  description: 'three replicas with fsync, 100 B, imported into one partition or written to it in bulk',
  method: [
    "The source is one more node of Towpath on the same machine, which is filled through Kafka's protocol for the length of a run. " +
      "The import is timed from the command's start until it has caught up. The SDK writes as many records to another topic of " +
      'the same cluster, after a warm-up. Both topics are then read back and checked.',
  ],
  headings: HEADINGS,
  goals: [{ side: IMPORT, figure: 'recordsPerSecond', over: [BULK], bound: { atLeast: 0.5 } }],
  measure: onSubject(({ settings }) => 12 * settings.durationMs, measure),
};

// Whether a node starts, holds memory and seeks as well with ten times as much stored.

import { randomInt } from 'node:crypto';
import { present } from '../../src/base/assert.js';
import { KIB, SECOND_MS } from '../../src/base/units.js';
import { abortable } from '../../src/base/wait.js';
import { formatFigure } from '../../src/cli/bench/figures.js';
import { runLoad } from '../../src/cli/bench/load.js';
import { RecordSource, recordsPerBatch } from '../../src/cli/bench/records.js';
import { openTopicTarget } from '../../src/cli/bench/topic-target.js';
import { type Client, connect, type Message } from '../../src/client/index.js';
import { residentMegabytesOf } from '../resident-memory.js';
import type { Sandbox, Server } from '../sandbox.js';
import { spreadOf } from '../summary.js';
import { startCluster, startWithTopic, TOPIC, type TowpathNode } from '../systems/towpath-cluster.js';
import { CUT_SHORT, onSubject, type Outcome, type Repeat, scaled, type Workload } from '../workload.js';
import { worstOf } from './worst.js';

const SMALL = 'small store';
const LARGE = 'large store';
const LARGE_BYTES = 10e9;
const GROWTH = 10;

const RECORD_BYTES = KIB;
const FILL_WINDOW = 32;
const SEEKS = 200;
const LEAST_SEEKS = 5;

const EXPECTED_RESTARTS_MS = 30 * SECOND_MS;
const EXPECTED_FILL_BYTES_PER_MS = 50_000;

const HEADINGS = {
  startAfterKillMs: 'Start after SIGKILL, ms',
  startAfterStopMs: 'Start after SIGTERM, ms',
  residentMegabytes: 'Resident MB',
  offsetSeekMs: 'Seek by offset, ms',
  timeSeekMs: 'Seek by time, ms',
};

type Figure = keyof typeof HEADINGS;

export const storedSizeWorkload: Workload<Figure> = {
  name: 'stored-size',
  description: '10 GB stored against 1 GB, on one node',
  method: [
    'One partition is filled with records of 1 KiB to the small size, measured, and grown to the large one. A start ' +
      'lasts from spawning the process until a new client has read the last record. Memory is the greater of the ' +
      'two figures after the seeks.',
    `A seek is a new read up to its first message. The figure is the median over ${SEEKS} random places, on a node ` +
      "that has just started. The operating system's cache is left as it is, and so holds what it can of the log.",
  ],
  headings: HEADINGS,
  goals: (Object.keys(HEADINGS) as Figure[]).map((figure) => ({
    side: LARGE,
    figure,
    over: [SMALL],
    bound: { atMost: 1.5 },
  })),

  measure: onSubject(
    (repeat) => EXPECTED_RESTARTS_MS + largeBytesOf(repeat) / EXPECTED_FILL_BYTES_PER_MS,
    measure,
  ),
};

function largeBytesOf(repeat: Repeat): number {
  return Math.min(scaled(repeat, LARGE_BYTES), repeat.settings.maxDiskBytes);
}

async function measure(repeat: Repeat, sandbox: Sandbox): Promise<Outcome<Figure>[]> {
  const largeBytes = largeBytesOf(repeat);
  const seeks = scaled(repeat, SEEKS, LEAST_SEEKS);
  const remarks = largeBytes < scaled(repeat, LARGE_BYTES) ? [CUT_SHORT] : [];

  const store = await Store.start(sandbox);
  const small = await measureAt(store, largeBytes / GROWTH, seeks);
  const large = await measureAt(store, largeBytes, seeks);

  return [
    { side: SMALL, ...small, remarks },
    { side: LARGE, ...large, remarks },
  ];
}

async function measureAt(store: Store, bytes: number, seeks: number): Promise<Omit<Outcome<Figure>, 'side'>> {
  const randomOffsets = (): number[] => Array.from({ length: seeks }, () => randomInt(store.recordCount));

  await store.fillTo(bytes);

  // These seeks also warm up the client, which would otherwise be slower for the store that comes first.
  const times: Date[] = [];

  for (const offset of randomOffsets()) {
    times.push((await store.seek(offset)).appendTime);
  }

  // Each kind of seek has a process of its own, so that neither finds the indexes that the other has loaded.
  const startAfterKillMs = await store.restart('SIGKILL');
  const offsetSeekMs = await medianSeekMs(store, randomOffsets());
  const earlierMegabytes = store.residentMegabytes;
  const startAfterStopMs = await store.restart('SIGTERM');
  const timeSeekMs = await medianSeekMs(store, times);

  return {
    call: `${formatFigure((store.recordCount * RECORD_BYTES) / 1e9)} GB`,
    figures: {
      startAfterKillMs,
      startAfterStopMs,
      residentMegabytes: worstOf([earlierMegabytes, store.residentMegabytes]),
      offsetSeekMs,
      timeSeekMs,
    },
  };
}

async function medianSeekMs(store: Store, places: readonly (number | Date)[]): Promise<number | null> {
  const durationsMs: number[] = [];

  for (const place of places) {
    const startMs = performance.now();

    await store.seek(place);
    durationsMs.push(performance.now() - startMs);
  }

  return spreadOf(durationsMs)?.median ?? null;
}

/** One node with one partition, in which a record's offset is its sequence number. */
class Store {
  private readonly source = new RecordSource(RECORD_BYTES);
  private server: Server;

  private constructor(
    private readonly node: TowpathNode,
    private client: Client,
    private readonly sandbox: Sandbox,
  ) {
    this.server = node.server;
    sandbox.onClose(() => this.client.close({ signal: sandbox.signal }));
  }

  static async start(sandbox: Sandbox): Promise<Store> {
    const nodes = await startCluster(1, sandbox);
    const client = await startWithTopic({ replicas: 1, fsync: true, partitions: 1 }, sandbox, { nodes });

    return new Store(present(nodes[0], 'there is a node'), client, sandbox);
  }

  get recordCount(): number {
    return this.source.count;
  }

  get residentMegabytes(): number | null {
    return residentMegabytesOf(this.server.processId);
  }

  async fillTo(bytes: number): Promise<void> {
    const { signal } = this.sandbox;
    const target = await openTopicTarget(this.client, { topic: TOPIC, acks: -1, call: 'sendBatch', signal });
    const load = {
      recordsPerSend: recordsPerBatch(RECORD_BYTES),
      window: FILL_WINDOW,
      durationMs: Infinity,
      maxBytes: bytes - this.recordCount * RECORD_BYTES,
    };

    await runLoad(target, this.source, load, signal);
  }

  /** Resolves with how long the start took, in milliseconds. */
  async restart(how: 'SIGKILL' | 'SIGTERM'): Promise<number> {
    const { signal } = this.sandbox;

    await this.client.close({ signal });
    await abortable(this.server.kill(how), signal);

    const spawnedMs = performance.now();

    this.server = this.node.startAgain();
    await this.server.printed(/Listening/);
    this.client = await connect({ servers: [this.node.address], signal });
    await this.seek(this.recordCount - 1);

    return performance.now() - spawnedMs;
  }

  /** Reads and checks the record at an offset, or the first one that was appended at a time. */
  async seek(from: number | Date): Promise<Message> {
    const options = { partition: 0, from, stopAtEnd: true, signal: this.sandbox.signal };

    for await (const message of this.client.read(TOPIC, options)) {
      const { offset, appendTime, value } = message;
      const isThere = from instanceof Date ? appendTime.getTime() === from.getTime() : offset === from;

      if (
        isThere &&
        value &&
        this.source.sequenceOf(value) === offset &&
        this.source.isIntact(value, offset)
      ) {
        return message;
      }

      break;
    }

    throw new Error(
      `A read from ${JSON.stringify(from)} did not begin with the record that was written there.`,
    );
  }
}

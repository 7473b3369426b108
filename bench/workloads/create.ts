// The time to create a topic of many partitions, beside the time that the file system needs for as many folders and files.

import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { SECOND_MS } from '../../src/base/units.js';
import { programPath } from '../program.js';
import type { Sandbox } from '../sandbox.js';
import { REPLICATED, SUBJECT } from '../system.js';
import { connectWhenHealthy, createTopic, startCluster, writeToEach } from '../systems/towpath-cluster.js';
import { firstChoice, inTurn, type Outcome, scaled, type Workload } from '../workload.js';

const FILES = 'files alone';
const EXPECTED_MS = 30 * SECOND_MS;

/** As many as a node has. */
const FILE_THREADS = '16';

const HEADINGS = {
  seconds: 'Seconds',
  untilWrittenSeconds: 'Until written',
  folders: 'Folders',
  files: 'Files',
};

type Figure = keyof typeof HEADINGS;

export const createWorkload: Workload<Figure> = {
  name: 'create-partitions',
  description: 'creating 1,000 partitions of three replicas',
  method: [
    'Towpath is timed on a fresh, healthy cluster, from the call until it has returned and the cluster is healthy ' +
      'again. "Until written" goes on until each partition has acknowledged a message, and so includes work that was ' +
      'put off. The folders and files are those that are new by then.',
    'The other side is three processes, each with as many threads as a node. For each partition, each makes a folder ' +
      'with as many small files as Towpath made for a replica in the first repeat, but at least one, and fsyncs them all.',
  ],
  headings: HEADINGS,
  goals: [{ side: SUBJECT, figure: 'seconds', over: [FILES], bound: { atMost: 3 } }],

  async *measure(repeat) {
    if (!repeat.systems.some(({ name }) => name === SUBJECT)) {
      return;
    }

    const partitions = scaled(repeat, 1000);
    let files = firstChoice(repeat, SUBJECT, 'files');

    // Towpath goes first in the first repeat, so its files have been counted when the other side needs them.
    for (const side of inTurn(repeat, [SUBJECT, FILES])) {
      const filesEach = Math.max(1, Math.round((files ?? 0) / partitions / REPLICATED.replicas));
      const figures = await repeat.inSandbox(
        EXPECTED_MS,
        (sandbox) =>
          side === SUBJECT
            ? createPartitions(partitions, sandbox)
            : makeFiles(partitions, filesEach, sandbox),
        side,
      );

      files ??= figures.files ?? undefined;

      yield { side, call: side === SUBJECT ? 'createTopic' : 'mkdir, write, fsync', figures };
    }
  },
};

async function createPartitions(partitions: number, sandbox: Sandbox): Promise<Outcome<Figure>['figures']> {
  const client = await connectWhenHealthy(await startCluster(REPLICATED.replicas, sandbox), sandbox);
  const countNew = meterFiles(sandbox.folder);
  const startMs = performance.now();

  await createTopic(client, { ...REPLICATED, partitions }, sandbox);

  const seconds = secondsSince(startMs);

  await writeToEach(client, partitions, sandbox.signal);

  return { seconds, untilWrittenSeconds: secondsSince(startMs), ...countNew() };
}

async function makeFiles(
  folders: number,
  filesEach: number,
  sandbox: Sandbox,
): Promise<Outcome<Figure>['figures']> {
  const makers = Array.from({ length: REPLICATED.replicas }, (_, order) => {
    const args = [
      programPath('make-files'),
      join(sandbox.folder, `node-${order}`),
      String(folders),
      String(filesEach),
    ];

    return sandbox.spawn(process.execPath, args, { UV_THREADPOOL_SIZE: FILE_THREADS });
  });

  await Promise.all(makers.map((maker) => maker.printed(/Ready\./)));

  const countNew = meterFiles(sandbox.folder);
  const startMs = performance.now();

  makers.forEach(({ processId }) => process.kill(processId, 'SIGUSR2'));
  await Promise.all(makers.map((maker) => maker.printed(/Done\./)));

  return { seconds: secondsSince(startMs), untilWrittenSeconds: null, ...countNew() };
}

function secondsSince(startMs: number): number {
  return (performance.now() - startMs) / SECOND_MS;
}

/** Returns a function that gives how many more folders and files there are below this one. */
function meterFiles(folder: string): () => { folders: number; files: number } {
  function count(): { folders: number; files: number } {
    const entries = readdirSync(folder, { recursive: true, withFileTypes: true });
    const folders = entries.filter((entry) => entry.isDirectory()).length;

    return { folders, files: entries.length - folders };
  }

  const before = count();

  return () => {
    const { folders, files } = count();

    return { folders: folders - before.folders, files: files - before.files };
  };
}

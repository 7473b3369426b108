// The bounds that all the logs of a node share: cached entries, open files, loaded indexes and fsyncs.

import { test } from 'tap';
import { FakeRandom } from '../sim/fake-random.js';
import {
  checkpointAfter,
  EntryMaker,
  LogRig,
  namesOf,
  readAll,
  THREE_ENTRY_SEGMENT_BYTES,
} from './log-rig.js';

async function openLogs(rig, count) {
  const logs = [];

  for (let number = 0; number < count; number += 1) {
    logs.push(await rig.open({ path: `log-${number}` }));
  }

  return logs;
}

function cachedIn(log, entries) {
  return entries.filter(({ index }) => log.reader.readCached({ index }, index, 1) !== undefined);
}

test('logs share one cache budget, and the oldest entries leave first', async (t) => {
  const rig = new LogRig({ tailCacheBytes: 45_000 });
  const [quiet, busy] = await openLogs(rig, 2);
  const entries = new EntryMaker().take(20, { payloadBytes: 10_000 });

  await rig.run(quiet.append(entries.slice(0, 3)));
  await rig.run(busy.append(entries.slice(0, 2)));
  t.strictSame(namesOf(cachedIn(quiet, entries)), namesOf(entries.slice(1, 3)));

  await rig.run(busy.append(entries.slice(2)));
  t.strictSame(cachedIn(quiet, entries), []);
  t.strictSame(namesOf(cachedIn(busy, entries)), namesOf(entries.slice(-4)));
});

test('an entry larger than the cache and than a segment is stored and read all the same', async (t) => {
  const rig = await LogRig.start({ tailCacheBytes: 10_000, segmentBytes: 5000 });
  const entries = [28, 20_000, 28].map((payloadBytes) => rig.maker.next({ payloadBytes }));

  await rig.run(rig.log.append(entries));

  t.strictSame(namesOf(cachedIn(rig.log, entries)), namesOf(entries.slice(2)));
  t.strictSame([rig.log.segments.length, await rig.contents()], [3, namesOf(entries)]);
});

test('open files stay within their bound while many logs are written and read at once', async (t) => {
  const rig = new LogRig({ maxOpenFiles: 4, tailCacheBytes: 0 });
  const logs = await openLogs(rig, 20);
  const entries = new EntryMaker().take(10);
  const random = new FakeRandom(1);

  async function exercise(log) {
    for (const entry of entries) {
      await Promise.all([log.append([entry]), readAll(log)]);
    }

    return namesOf(await readAll(log));
  }

  rig.device.latencyMs = () => random.below(4);

  t.strictSame(await rig.run(Promise.all(logs.map(exercise))), Array(20).fill(namesOf(entries)));
  t.equal(rig.device.counts.mostOpenFiles, 4);

  await rig.run(Promise.all(logs.map((log) => log.close())));
  t.equal(rig.device.openFileCount, 0);
});

test('a read through many segments leaves no more files open than the bound', async (t) => {
  const rig = await LogRig.start({ segmentBytes: THREE_ENTRY_SEGMENT_BYTES, maxOpenFiles: 3 });
  const entries = await rig.append(60);

  await rig.reopen();

  t.strictSame(await rig.contents(), namesOf(entries));
  t.equal(rig.device.openFileCount, 3);
});

test('a file that failed to open is tried again by the next read', async (t) => {
  const rig = await LogRig.start();
  const entries = await rig.append(2);

  await rig.reopen();
  rig.device.failAt(1, ({ kind }) => kind === 'open', 'EMFILE');

  await t.rejects(rig.contents(), { code: 'EMFILE' });
  t.strictSame(await rig.contents(), namesOf(entries));
});

test('only the indexes used last stay in memory', async (t) => {
  const rig = await LogRig.start({
    segmentBytes: THREE_ENTRY_SEGMENT_BYTES,
    tailCacheBytes: 0,
    maxLoadedIndexes: 2,
  });

  await rig.append(10);

  const operations = rig.watchDisk();

  for (const index of [1, 4, 1, 7, 1, 4]) {
    await rig.run(rig.log.reader.read({ index }, 10, 1));
  }

  const loads = operations.filter(({ kind, path }) => kind === 'open' && path.endsWith('.index'));

  t.strictSame(
    loads.map(({ path }) => Number(/\d+/.exec(path)[0])),
    [1, 4, 7, 4],
  );
});

test('stalled fsyncs are bounded, and do not hold up reads', async (t) => {
  const rig = new LogRig({ tailCacheBytes: 0 });
  const logs = await openLogs(rig, 20);
  const entries = new EntryMaker().take(1);

  rig.device.holdSyncs();

  const held = Promise.all(logs.map((log) => log.append(entries)));

  await rig.clock.advance(100);
  t.equal(rig.device.heldSyncCount, 8);
  t.strictSame(namesOf(await rig.run(readAll(logs[19]))), namesOf(entries));

  rig.device.releaseSyncs();
  await rig.run(held);
});

test('logs that roll, checkpoint or install at the same moment open only a few files beside the pool', async (t) => {
  const rig = new LogRig({ maxOpenFiles: 4 });
  const logs = await openLogs(rig, 30);
  const [entry] = new EntryMaker().take(1);
  const changes = [
    (log) => log.append([entry]),
    (log) => log.roll(),
    (log) => log.storeCheckpoint(checkpointAfter(entry)),
    (log) => log.install({ ...checkpointAfter(entry), index: 9 }),
  ];

  for (const change of changes) {
    await rig.run(Promise.all(logs.map(change)));
  }

  t.equal(rig.device.counts.mostOpenFiles, 8);
});

test('pinned entries stay cached whatever the budget, until the pin has passed them or they are truncated', async (t) => {
  const rig = await LogRig.start({ tailCacheBytes: 0 });

  rig.log.pinAfter(0);

  const entries = await rig.append(5);

  t.strictSame(namesOf(cachedIn(rig.log, entries)), namesOf(entries));
  rig.log.pinAfter(2);
  await rig.run(rig.log.truncateFrom(5));
  t.strictSame(namesOf(cachedIn(rig.log, entries)), namesOf(entries.slice(2, 4)));
  rig.log.pinAfter(5);
  t.strictSame(cachedIn(rig.log, entries), []);
});

test('consumers read from disk eight at a time unless they have left, and replication does not wait behind them', async (t) => {
  const rig = await LogRig.start({ tailCacheBytes: 0 });
  const { reader } = rig.log;
  const consume = (signal) => reader.readForConsumer({ index: 1 }, 1, 1, signal);
  const nowMs = () => rig.clock.monotonicMs();

  await rig.run(rig.log.append(rig.maker.take(1)));
  rig.device.latencyMs = () => 10;

  const beganMs = nowMs();
  const reads = [
    ...Array.from({ length: 8 }, () => consume(new AbortController().signal)),
    consume(AbortSignal.abort()),
    consume(new AbortController().signal),
    reader.read({ index: 1 }, 1, 1),
  ];
  const endsMs = await rig.run(Promise.all(reads.map((read) => read.then(() => nowMs() - beganMs))));

  t.strictSame(endsMs, [...Array(8).fill(10), 10, 20, 10]);
});

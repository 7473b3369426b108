// Finding entries by index, offset and time, wherever they lie.

import { test } from 'tap';
import { KIB, MIB } from '../../src/base/units.js';
import { endOffsetOf } from '../../src/storage/entry.js';
import { START_WALL_MS } from '../sim/fake-clock.js';
import { FakeRandom } from '../sim/fake-random.js';
import {
  checkpointAfter,
  EntryMaker,
  LogRig,
  namesOf,
  readAll,
  THREE_ENTRY_SEGMENT_BYTES,
} from './log-rig.js';

/** Several segments with several index points each, and entries that take no offset among the rest. */
async function fillMixedLog(limits) {
  const rig = await LogRig.start({ segmentBytes: 200 * KIB, ...limits });
  const random = new FakeRandom(1);
  const entries = Array.from({ length: 90 }, (_, position) =>
    rig.maker.next({
      kind: position === 0 || random.oneIn(4) ? 'command' : 'records',
      payloadBytes: random.below(16 * KIB),
      recordCount: 1 + random.below(3),
    }),
  );

  await rig.run(rig.log.append(entries));

  return { rig, entries };
}

const PLACES = {
  'the cache': () => fillMixedLog(),
  'the disk and the cache': () => fillMixedLog({ tailCacheBytes: 250 * KIB }),
  'the disk': () => fillMixedLog({ tailCacheBytes: 0 }),
  'a reopened log': async () => {
    const filled = await fillMixedLog();

    await filled.rig.reopen();

    return filled;
  },
};

for (const [place, fill] of Object.entries(PLACES)) {
  test(`every index, offset and time is found in ${place}`, async (t) => {
    const { rig, entries } = await fill();
    const { log } = rig;
    const withRecords = entries.filter((entry) => entry.records !== undefined);
    const holders = withRecords.flatMap((entry) => Array(entry.records.recordCount).fill(entry));
    const times = entries.flatMap(({ index }) => [0, 1].map((late) => START_WALL_MS + 10 * index + late));
    const firstAt = async (start) => (await log.reader.read(start, log.lastIndex, 1))[0];

    const byIndex = await rig.run(Promise.all(entries.map(({ index }) => firstAt({ index }))));
    const byOffset = await rig.run(Promise.all(holders.map((_, offset) => firstAt({ offset }))));
    const byTime = await rig.run(
      Promise.all(times.map((time) => log.reader.offsetAtTime(time, log.lastIndex))),
    );

    t.ok(log.segments.length >= 3);
    t.strictSame(namesOf(byIndex), namesOf(entries));
    t.ok(byIndex.every((entry, position) => entry.payload.equals(entries[position].payload)));
    t.strictSame(namesOf(byOffset), namesOf(holders));
    t.strictSame(
      byTime,
      times.map(
        (time) => withRecords.find(({ records }) => records.appendTimeMs >= time)?.records.baseOffset,
      ),
    );
  });

  test(`a read from ${place} stops at its last index, and near its byte limit`, async (t) => {
    const { rig, entries } = await fill();
    const readTwo = ({ index }) => rig.log.reader.read({ index }, index + 1, 1e6);
    const pairs = await rig.run(Promise.all(entries.slice(0, -1).map(readTwo)));
    const limited = await rig.run(rig.log.reader.read({ index: 1 }, 90, 20 * KIB));
    const limitedBytes = limited.reduce((total, entry) => total + entry.weight, 0);

    t.ok(pairs.every((pair, position) => pair.at(-1).index <= position + 2));
    t.ok(limitedBytes >= 20 * KIB && limitedBytes < 100 * KIB, `${limitedBytes} bytes`);
    t.strictSame(namesOf(await rig.run(readAll(rig.log, 30 * KIB))), namesOf(entries));
  });
}

for (const [place, tailCacheBytes] of Object.entries({ 'the cache': 64 * MIB, 'the disk': 0 })) {
  test(`a read of tiny entries from ${place} is bounded by what they take in memory`, async (t) => {
    const rig = await LogRig.start({ segmentBytes: 4 * MIB, tailCacheBytes });

    await rig.append(6000, { payloadBytes: 8 });

    const { length } = await rig.run(rig.log.reader.read({ index: 1 }, 6000, MIB));

    t.ok(length > 1700 && length < 2700, `${length} entries, of 6,000 that take half a MiB on disk`);
  });
}

test('a read with no bytes to spare still gives an entry, since none would mean removed', async (t) => {
  const rig = await LogRig.start();
  const entries = await rig.append(1);

  t.strictSame(namesOf(await rig.run(rig.log.reader.read({ index: 1 }, 1, 0))), namesOf(entries));

  await rig.reopen();
  t.strictSame(namesOf(await rig.run(rig.log.reader.read({ index: 1 }, 1, 0))), namesOf(entries));
});

test('a cached read does not touch the disk', async (t) => {
  const { rig, entries } = await fillMixedLog();
  const operations = rig.watchDisk();

  t.strictSame(await rig.contents(), namesOf(entries));
  t.strictSame(operations, []);
});

test('a search by time sees no record past its last index', async (t) => {
  const rig = await LogRig.start();

  await rig.append(1, { kind: 'term-start' });
  await rig.append(3);

  const search = (timeMs, lastIndex) => rig.run(rig.log.reader.offsetAtTime(timeMs, lastIndex));

  t.equal(await search(START_WALL_MS + 40, 3), undefined);
  t.equal(await search(START_WALL_MS + 40, 4), 4);
  t.equal(await search(0, 1), undefined);
  t.equal(await search(0, 2), 0);
  t.equal(await search(-5, 2), 0);
});

test('a reader that catches up while writes go on skips and repeats nothing at the hand-over', async (t) => {
  const rig = await LogRig.start({ segmentBytes: 2000, tailCacheBytes: 6000 });
  const { log } = rig;
  const written = await rig.append(100, { flush: false });
  const read = [];
  const sources = new Set();

  async function write() {
    while (written.length < 200) {
      written.push(rig.maker.next({ flush: false }));
      await log.append(written.slice(-1));
    }
  }

  async function follow() {
    for (let offset = 0; offset < 400; offset = endOffsetOf(read.at(-1))) {
      while (log.lastIndex === read.length) {
        await new Promise((resolve) => rig.clock.after(0.25, resolve));
      }

      sources.add(log.reader.readCached({ offset }, log.lastIndex, 300) ? 'cache' : 'disk');
      read.push(...(await log.reader.read({ offset }, log.lastIndex, 300)));
    }
  }

  await rig.run(Promise.all([write(), follow()]));

  t.strictSame(namesOf(read), namesOf(written));
  t.strictSame(sources, new Set(['disk', 'cache']));
});

test('a read of what has been removed gives nothing, though the cache may still hold it', async (t) => {
  const rig = await LogRig.start({ segmentBytes: THREE_ENTRY_SEGMENT_BYTES });
  const { log } = rig;
  const entries = await rig.append(8);

  await rig.run(log.storeCheckpoint(checkpointAfter(entries[2])));
  await rig.run(log.moveStart(4));

  t.strictSame([log.firstIndex, log.startOffset], [4, 6]);
  t.strictSame(await rig.run(log.reader.read({ index: 3 }, 8, 1e6)), []);
  t.strictSame(await rig.run(log.reader.read({ offset: 5 }, 8, 1e6)), []);
  t.equal(await rig.run(log.reader.offsetAtTime(0, 8)), 6);
  t.strictSame(await rig.run(log.readOldestCheckpoint()), checkpointAfter(entries[2]));
});

test('a read that races a removal gives the entries or nothing, and never fails', async (t) => {
  const lengths = new Set();

  for (let seed = 0; seed < 30; seed += 1) {
    const rig = await LogRig.start({ segmentBytes: THREE_ENTRY_SEGMENT_BYTES, tailCacheBytes: 0 });
    const random = new FakeRandom(seed);
    const entries = await rig.append(5);

    await rig.run(rig.log.storeCheckpoint(checkpointAfter(entries[2])));
    rig.device.latencyMs = () => random.below(8);

    const [read] = await rig.run(
      Promise.all([rig.log.reader.read({ index: 1 }, 5, 1e6), rig.log.moveStart(4)]),
    );

    lengths.add(read.length);
  }

  t.strictSame(lengths, new Set([0, 3]));
});

for (const tailCacheBytes of [0, 1e6]) {
  test(`truncated entries give way to their successors, with a cache of ${tailCacheBytes} bytes`, async (t) => {
    const rig = await LogRig.start({ segmentBytes: THREE_ENTRY_SEGMENT_BYTES, tailCacheBytes });
    const kept = (await rig.append(8)).slice(0, 2);
    const successors = new EntryMaker({ ...checkpointAfter(kept[1]), term: 2 }).take(5, { payloadBytes: 9 });

    await rig.contents();
    await rig.run(Promise.all([rig.log.truncateFrom(3), rig.log.append(successors)]));
    t.strictSame(await rig.contents(), namesOf([...kept, ...successors]));

    await rig.reopen();
    t.strictSame(await rig.contents(), namesOf([...kept, ...successors]));
    t.strictSame(rig.log.segments[0].summary.terms, [
      { firstIndex: 1, term: 1 },
      { firstIndex: 3, term: 2 },
    ]);
  });
}

test('indexes and offsets past 32 bits are kept exactly', async (t) => {
  const rig = await LogRig.start({ segmentBytes: THREE_ENTRY_SEGMENT_BYTES });
  const checkpoint = { index: 2 ** 52, term: 2 ** 33, endOffset: 2 ** 52 + 1, data: Buffer.from('far') };

  await rig.run(rig.log.install(checkpoint));
  rig.maker = new EntryMaker(checkpoint);

  const entries = await rig.append(5);

  await rig.reopen();

  t.strictSame(await rig.run(readAll(rig.log)), entries);
  t.strictSame(rig.recovered.oldestCheckpoint, checkpoint);
});

test('a check that comes at any moment of an install finds no fault', async (t) => {
  const rig = await LogRig.start({ segmentBytes: THREE_ENTRY_SEGMENT_BYTES });
  const checks: Promise<unknown>[] = [];
  let isInstalled = false;

  function checkAgain() {
    checks.push(rig.log.reader.verify(1, 5, 1e6).catch((error) => error));

    if (!isInstalled) {
      rig.clock.after(0.5, checkAgain);
    }
  }

  await rig.append(5);
  rig.disk.latencyMs = () => 1;
  checkAgain();
  await rig.run(rig.log.install({ index: 20, term: 2, endOffset: 40, data: Buffer.alloc(0) }));
  isInstalled = true;

  const outcomes = await rig.run(Promise.all(checks));

  t.ok(outcomes.length > 10);
  t.same(outcomes.filter((outcome) => outcome instanceof Error).map(String), []);
});

// Opening a log whose files are torn, damaged, missing or from a newer release.

import { test } from 'tap';
import { encodeBlock } from '../../src/storage/block.js';
import { SEGMENT_HEADER_BYTES } from '../../src/storage/segment-file.js';
import { decodeIndex, encodeIndex } from '../../src/storage/segment-index.js';
import { checkpointAfter, INITIAL, LogRig, namesOf, pathOf, THREE_ENTRY_SEGMENT_BYTES } from './log-rig.js';

const DAMAGED = { reason: 'DATA_DAMAGED' };

/** Segment 1 lies before the newest checkpoint, segment 4 is closed, and segment 7 is open with two entries. */
async function threeSegments() {
  const rig = await LogRig.start({ segmentBytes: THREE_ENTRY_SEGMENT_BYTES });
  const entries = await rig.append(8);

  await rig.run(rig.log.storeCheckpoint(checkpointAfter(entries[2])));

  return { rig, entries };
}

function filesOf({ device }) {
  return Object.fromEntries(device.paths().map((path) => [path, device.bytesOf(path).toString('hex')]));
}

async function removeFile(rig, path) {
  await rig.run(rig.disk.remove(path).then(() => rig.disk.syncDirectory('log')));
}

/** The bytes of a segment at which a flipped bit is not refused, or makes recovery change the file. */
async function overlookedFlips(rig, path, options) {
  const sound = rig.device.bytesOf(path);
  const overlooked = [];

  for (let position = 0; position < sound.length; position += 1) {
    rig.device.flipBit(path, position);

    const before = rig.device.bytesOf(path);
    const error = await rig.reopen(options).catch((thrown) => thrown);

    if (error.reason !== 'DATA_DAMAGED' || !error.message.includes(path)) {
      overlooked.push(position);
    } else if (!rig.device.bytesOf(path).equals(before)) {
      overlooked.push(position);
    }

    rig.device.damage(path, () => sound);
  }

  return overlooked;
}

test('a new log is empty and starts from its initial checkpoint', async (t) => {
  const { log, recovered } = await LogRig.start();

  t.strictSame([log.firstIndex, log.lastIndex, log.startOffset], [1, 0, 0]);
  t.strictSame([recovered.oldestCheckpoint, recovered.newestCheckpoint], [INITIAL, INITIAL]);
});

test('a new log takes four fsyncs, and is not read back', async (t) => {
  const rig = new LogRig();
  const operations = rig.watchDisk();

  await rig.open();

  t.equal(operations.filter(({ kind }) => kind.startsWith('sync')).length, 4);
  t.notOk(operations.some(({ kind }) => kind === 'read'));
});

test('a new log is made among the files that its folder already has', async (t) => {
  const rig = new LogRig();

  await rig.run(rig.disk.makeDirectory('log').then(() => rig.disk.create('log/notes')));
  await rig.open();

  t.strictSame(rig.device.paths(), [pathOf(1, 'checkpoint'), pathOf(1, 'log'), 'log/notes']);
});

test('a tail that is torn at any byte is cut back to the last whole entry, and the log goes on', async (t) => {
  const rig = await LogRig.start();
  const entries = await rig.append(3);
  const path = pathOf(1, 'log');
  const whole = rig.device.bytesOf(path);
  const wrong = [];

  for (let size = SEGMENT_HEADER_BYTES; size < whole.length; size += 1) {
    const keptCount = Math.floor((size - SEGMENT_HEADER_BYTES) / 100);

    rig.device.damage(path, () => whole.subarray(0, size));
    await rig.reopen({ flushedIndex: keptCount });

    const isCut = rig.device.durableBytesOf(path).length === SEGMENT_HEADER_BYTES + 100 * keptCount;
    const { lastIndex } = rig.log;

    await rig.run(rig.log.append(entries.slice(keptCount)));

    if (!isCut || lastIndex !== keptCount || !rig.device.durableBytesOf(path).equals(whole)) {
      wrong.push(size);
    }
  }

  t.strictSame(wrong, []);
  t.equal(rig.logger.messagesAt('warn').length, 297, 'each cut is logged, and a clean end is not');
});

test('a tail of zeros, or with a hole, is cut at the first fault', async (t) => {
  const rig = await LogRig.start();
  const entries = await rig.append(3);

  rig.device.damage(pathOf(1, 'log'), (bytes) => Buffer.concat([bytes, Buffer.alloc(4096)]));
  await rig.reopen({ flushedIndex: 3 });
  t.strictSame(await rig.contents(), namesOf(entries));

  rig.device.damage(pathOf(1, 'log'), (bytes) => bytes.fill(0, 210, 220));
  await rig.reopen({ flushedIndex: 1 });
  t.strictSame(await rig.contents(), namesOf(entries.slice(0, 1)));
});

test('a sound entry that is out of place is not taken', async (t) => {
  const rig = await LogRig.start();
  const entries = await rig.append(2);

  rig.device.damage(pathOf(1, 'log'), (bytes) => Buffer.concat([bytes, bytes.subarray(-100)]));
  await rig.reopen();

  t.strictSame(await rig.contents(), namesOf(entries));
});

test('damage at any byte up to the commit hint is refused, and nothing is cut', async (t) => {
  const rig = await LogRig.start();

  await rig.append(2);

  t.strictSame(await overlookedFlips(rig, pathOf(1, 'log'), { flushedIndex: 2 }), []);
});

test('damage at any byte of a closed segment that must be replayed is refused, and nothing is cut', async (t) => {
  const { rig } = await threeSegments();
  const before = filesOf(rig);

  t.strictSame(await overlookedFlips(rig, pathOf(4, 'log')), []);
  t.strictSame(filesOf(rig), before);
});

test('a log that ends cleanly but short of its commit hint is refused', async (t) => {
  const { rig } = await threeSegments();

  await t.rejects(rig.reopen({ flushedIndex: 9 }), { ...DAMAGED, message: /flushed entries are missing/ });
});

test('damage in a segment that start-up does not read is refused by the read that meets it', async (t) => {
  const { rig, entries } = await threeSegments();

  rig.device.flipBit(pathOf(1, 'log'), -1);
  await rig.reopen();

  await t.rejects(rig.run(rig.log.reader.read({ index: 3 }, 8, 1e6)), DAMAGED);
  t.strictSame(
    namesOf(await rig.run(rig.log.reader.read({ index: 4 }, 8, 1e6))),
    namesOf(entries.slice(3, 6)),
  );
});

const LOSSES = {
  'its first segment is missing': (rig) => removeFile(rig, pathOf(1, 'log')),
  'a segment in the middle is missing': async (rig) => {
    await removeFile(rig, pathOf(4, 'checkpoint'));
    await removeFile(rig, pathOf(4, 'log'));
  },
  'every checkpoint is missing': async (rig) => {
    await removeFile(rig, pathOf(1, 'checkpoint'));
    await removeFile(rig, pathOf(4, 'checkpoint'));
  },
  'its oldest checkpoint is damaged': (rig) => rig.device.flipBit(pathOf(1, 'checkpoint'), -1),
  'its newest checkpoint is damaged': (rig) => rig.device.flipBit(pathOf(4, 'checkpoint'), -1),
  'a closed segment ends inside an entry': (rig) =>
    rig.device.damage(pathOf(1, 'log'), (bytes) => bytes.subarray(0, -1)),
  'a closed segment has lost a whole entry': (rig) =>
    rig.device.damage(pathOf(1, 'log'), (bytes) => bytes.subarray(0, -100)),
};

for (const [loss, cause] of Object.entries(LOSSES)) {
  test(`a log is refused, and no segment is changed, when ${loss}`, async (t) => {
    const { rig } = await threeSegments();
    const segments = () => Object.entries(filesOf(rig)).filter(([path]) => path.endsWith('.log'));

    await cause(rig);

    const before = segments();

    await t.rejects(rig.reopen(), DAMAGED);
    t.strictSame(segments(), before);
    t.equal(rig.device.openFileCount, 0);
  });
}

const INDEX_FAULTS = {
  'is missing': (rig, path) => removeFile(rig, path),
  'is empty': (rig, path) => rig.device.damage(path, () => Buffer.alloc(0)),
  'is damaged': (rig, path) => rig.device.flipBit(path, 20),
  'points past its segment': (rig, path) =>
    rig.device.damage(path, (bytes) => {
      const { summary, points } = decodeIndex(bytes, path);

      return encodeIndex({ summary: { ...summary, size: summary.size + 100, lastIndex: 4 }, points });
    }),
  "is another segment's": (rig, path) =>
    rig.device.damage(path, () => rig.device.bytesOf(pathOf(4, 'index'))),
};

for (const [fault, cause] of Object.entries(INDEX_FAULTS)) {
  test(`an index that ${fault} is rebuilt`, async (t) => {
    const { rig, entries } = await threeSegments();
    const before = filesOf(rig);

    await cause(rig, pathOf(1, 'index'));
    await rig.reopen();

    t.strictSame(filesOf(rig), before);
    t.strictSame(await rig.contents(), namesOf(entries));
  });
}

test('an index that is damaged after start-up does not stop reads', async (t) => {
  const { rig, entries } = await threeSegments();

  await rig.reopen();
  rig.device.flipBit(pathOf(1, 'index'), -1);

  t.strictSame(await rig.contents(), namesOf(entries));
});

const NEWER_FILES = [
  { name: 'segment', path: pathOf(7, 'log'), version: 2 },
  { name: 'segment index', path: pathOf(1, 'index'), version: 2 },
  { name: 'checkpoint', path: pathOf(4, 'checkpoint'), version: 3 },
];

for (const { name, path, version } of NEWER_FILES) {
  test(`a ${name} of a newer format is refused by name, whatever the length of its header`, async (t) => {
    for (const bodyBytes of [8, 16, 200]) {
      const { rig } = await threeSegments();

      rig.device.damage(path, (bytes) =>
        encodeBlock({ name, magic: bytes.toString('latin1', 0, 4), version }, Buffer.alloc(bodyBytes)),
      );

      const before = filesOf(rig);

      await t.rejects(rig.reopen(), {
        reason: 'CANNOT_START',
        message: `${path} is a ${name} of format version ${version}`,
      });
      t.strictSame(filesOf(rig), before);
    }
  });
}

test('start-up reads no segment before the newest checkpoint', async (t) => {
  const rig = await LogRig.start({ segmentBytes: THREE_ENTRY_SEGMENT_BYTES });
  const entries = await rig.append(62);

  await rig.run(rig.log.storeCheckpoint(checkpointAfter(entries[59])));

  const operations = rig.watchDisk();

  await rig.reopen();

  const segmentReads = operations.filter(({ kind, path }) => kind === 'read' && path.endsWith('.log'));

  t.strictSame(new Set(segmentReads.map(({ path }) => path)), new Set([pathOf(61, 'log')]));
  t.strictSame(rig.recovered.newestCheckpoint, checkpointAfter(entries[59]));
  t.strictSame(await rig.contents(), namesOf(entries));
});

test('entries are recovered across the chunks of a scan, and when larger than one', async (t) => {
  const rig = await LogRig.start();
  const sizes = [700_000, 700_000, 0, 2_500_000, 1];
  const entries = sizes.map((payloadBytes) => rig.maker.next({ payloadBytes }));

  await rig.run(rig.log.append(entries));
  await rig.reopen({ flushedIndex: 5 });

  t.strictSame(await rig.contents(), namesOf(entries));
});

test('recovery reports the configuration entries after the newest checkpoint', async (t) => {
  const rig = await LogRig.start({ segmentBytes: THREE_ENTRY_SEGMENT_BYTES });

  await rig.append(1, { kind: 'configuration' });

  const applied = await rig.append(2);
  const later = await rig.append(4, { kind: 'configuration' });

  await rig.run(rig.log.storeCheckpoint(checkpointAfter(applied[1])));
  await removeFile(rig, pathOf(1, 'index'));
  await rig.reopen();

  t.strictSame(namesOf(rig.recovered.configurationEntries), namesOf(later));
  t.strictSame(
    [3, 5, 6].map((index) => rig.log.needsCheckpointAt(index)),
    [false, false, true],
  );
});

test('files that are not ours are left alone, even by an install', async (t) => {
  const { rig } = await threeSegments();

  await rig.run(rig.disk.create('log/notes.txt'));
  await rig.run(rig.log.install({ ...INITIAL, index: 20 }));
  await rig.reopen();

  t.strictSame(rig.device.paths(), [pathOf(21, 'checkpoint'), pathOf(21, 'log'), 'log/notes.txt']);
});

// Faults that fuzzing has found, each reduced to its smallest case.

import { test } from 'tap';
import { ProtocolError } from '../../src/peer/frames.js';
import { decodeMessages, encodeMessage } from '../../src/replication/message-codec.js';
import { LogOpener } from '../../src/replication/log-opener.js';
import { openNodeStorage } from '../../src/replication/node-storage.js';
import { encodeBlock, packNumbers } from '../../src/storage/block.js';
import { decodeCheckpoint } from '../../src/storage/checkpoint.js';
import { createEntry, decodeEntry } from '../../src/storage/entry.js';
import { decodeIndex, encodeIndex } from '../../src/storage/segment-index.js';
import {
  checkpointAfter,
  EntryMaker,
  INITIAL,
  LogRig,
  pathOf,
  readAll,
  THREE_ENTRY_SEGMENT_BYTES,
} from '../storage/log-rig.js';

/** Segments that start at entries 1, 4 and 7, each with its checkpoint. */
async function threeSegments() {
  const rig = await LogRig.start({ segmentBytes: THREE_ENTRY_SEGMENT_BYTES });
  const entries = await rig.append(8);

  await rig.run(rig.log.storeCheckpoint(checkpointAfter(entries[2])));
  await rig.run(rig.log.storeCheckpoint(checkpointAfter(entries[5])));

  return rig;
}

test('an entry with a sound checksum and a number that is not exact is damaged', async (t) => {
  const { header } = createEntry(1, 2 ** 53, { kind: 'command', flush: true, payload: Buffer.alloc(0) });

  t.has(decodeEntry(header, 0), { status: 'damaged' });
});

test('an append with a configuration that cannot be read is a protocol error', async (t) => {
  const entries = [createEntry(1, 1, { kind: 'configuration', flush: true, payload: Buffer.of(0) })];
  const numbers = { term: 1, previousIndex: 0, previousTerm: 0, commitIndex: 0, lastIndex: 1 };
  const frame = Buffer.concat(encodeMessage(0, { type: 'append', ...numbers, entries }));

  t.throws(() => decodeMessages(frame), ProtocolError);
});

test('a file with a sound checksum and too few numbers is damaged', async (t) => {
  const block = (magic, numbers) => encodeBlock({ magic, version: 1 }, packNumbers(numbers));

  t.throws(() => decodeCheckpoint(block('TWCP', [1]), 'short'), { reason: 'DATA_DAMAGED' });
  t.throws(() => decodeIndex(block('TWIX', [0, 0, 0, 0, 0, 2 ** 40]), 'wild'), { reason: 'DATA_DAMAGED' });
});

test("a checkpoint under another's name is damage", async (t) => {
  const rig = await threeSegments();

  rig.device.damage(pathOf(7, 'checkpoint'), () => rig.device.bytesOf(pathOf(4, 'checkpoint')));

  await t.rejects(rig.reopen(), { reason: 'DATA_DAMAGED', message: /checkpoint after entry 3/ });
});

test('a segment whose header has a sound checksum and too many numbers is damaged as a whole', async (t) => {
  const rig = await threeSegments();

  rig.device.damage(pathOf(7, 'log'), () =>
    encodeBlock({ magic: 'TWSG', version: 1 }, packNumbers([7, 12, 0])),
  );

  await t.rejects(rig.reopen(), { reason: 'DATA_DAMAGED', message: /header is too long/ });
});

test('an entry with a sound checksum and a time that no int64 can hold is damaged', async (t) => {
  const entry = new EntryMaker().next({ payloadBytes: 0 });
  const { header } = createEntry(1, 1, { ...entry, records: { ...entry.records, appendTimeMs: 2 ** 63 } });

  t.has(decodeEntry(header, 0), { status: 'damaged' });
});

test('an index with a sound checksum that points outside its segment is rebuilt', async (t) => {
  const rig = await threeSegments();

  rig.device.damage(pathOf(1, 'index'), (bytes) => {
    const { summary, points } = decodeIndex(bytes, 'index');

    return encodeIndex({ summary, points: [{ ...points[0], position: 5000 }] });
  });

  t.equal((await rig.run(readAll(await rig.reopen()))).length, 8);
});

test('an index with a sound checksum that miscounts its entries does not outlast a salvage', async (t) => {
  const rig = await threeSegments();
  const storage = await rig.run(
    openNodeStorage({ clock: rig.clock, disk: rig.disk, logger: rig.logger, bootId: 'boot' }, () => 'log'),
  );
  const spec = { id: 1, path: 'log', logger: rig.logger, initial: INITIAL };

  rig.device.damage(pathOf(1, 'index'), (bytes) => {
    const { summary, points } = decodeIndex(bytes, 'index');

    return encodeIndex({ summary: { ...summary, lastIndex: 2 }, points });
  });

  const { segments } = await rig.run(new LogOpener(rig.resources, storage).open(spec));

  t.strictSame(
    segments.map(({ summary }) => summary.lastIndex),
    [3, 6, 8],
  );
});

test('a lost oldest checkpoint is damage, and does not pass for retention', async (t) => {
  const rig = await threeSegments();

  await rig.run(rig.disk.remove(pathOf(1, 'checkpoint')));

  await t.rejects(rig.open(), { reason: 'DATA_DAMAGED' });
  t.ok(rig.device.paths().includes(pathOf(1, 'log')), 'its segment is still there');
});

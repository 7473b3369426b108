// Recovery and salvage, over a log folder to which anything may have happened.
//
// Rot leaves checksums wrong, and the log must then be a run of its own entries, and a suspect if it is short.
// A forgery has sound checksums, so what it says may be believed, but the log must still open and be readable.

import { deepStrictEqual, equal, ok } from 'node:assert/strict';
import { LogOpener } from '../../src/replication/log-opener.js';
import { isDamage } from '../../src/storage/block.js';
import { FlushMarks } from '../../src/storage/flush-marks.js';
import { Journal } from '../../src/storage/journal/journal.js';
import { Log } from '../../src/storage/log.js';
import { SEGMENT_HEADER_BYTES } from '../../src/storage/segment-file.js';
import { VoteStore } from '../../src/storage/vote-store.js';
import {
  checkpointAfter,
  INITIAL,
  LogRig,
  namesOf,
  readAll,
  THREE_ENTRY_SEGMENT_BYTES,
} from '../storage/log-rig.js';
import { forgeBlock, mutate, resealEntry, some } from './mutate.js';

const GROUP = 1;
const ENTRY_BYTES = 100;

async function writeLog(random, rig) {
  const votes = await VoteStore.open(rig.disk, 'boot');
  const log = await rig.recover();
  const entries = some(random, 14, () => {
    rig.maker.term += Number(random.oneIn(4));

    return rig.maker.next();
  });
  const committed = entries.slice(0, random.oneIn(2) ? undefined : random.below(entries.length + 1));
  const commitHint = { lastIndex: committed.length, lastTerm: committed.at(-1)?.term ?? 0 };

  await log.append(entries);

  for (const entry of committed.filter(({ index }) => log.needsCheckpointAt(index))) {
    await log.storeCheckpoint(checkpointAfter(entry));
  }

  if (random.oneIn(3)) {
    await log.moveStart(random.pick(log.segments.filter((segment) => segment.hasCheckpoint)).baseIndex);
  }

  votes.update(GROUP, { commitHint, mayBeTorn: random.oneIn(2) });
  await log.close();
  await votes.close();

  return { entries, firstIndex: log.firstIndex, commitHint };
}

async function rot(random, { device, disk }) {
  const paths = device.paths().filter((path) => path.startsWith('log/'));

  if (paths.length === 0) {
    return;
  }

  const path = random.pick(paths);
  const change = (make) => device.damage(path, make);

  await random.pick([
    () => change((bytes) => mutate(random, bytes)),
    () => change((bytes) => mutate(random, bytes)),
    () => change((bytes) => mutate(random, bytes)),
    () => change((bytes) => bytes.subarray(0, SEGMENT_HEADER_BYTES + ENTRY_BYTES * random.below(3))),
    () => change(() => Buffer.alloc(0)),
    () => change(() => device.bytesOf(random.pick(paths))),
    () => disk.remove(path),
  ])();
}

function forge(random, { device }) {
  const path = random.pick(device.paths().filter((other) => other.startsWith('log/')));

  device.damage(path, (bytes) => {
    if (!path.endsWith('.log')) {
      return forgeBlock(random, bytes);
    }

    const entries = bytes.subarray(SEGMENT_HEADER_BYTES);

    if (entries.length === 0 || random.oneIn(3)) {
      return Buffer.concat([forgeBlock(random, bytes.subarray(0, SEGMENT_HEADER_BYTES)), entries]);
    }

    const entry = entries.subarray(ENTRY_BYTES * random.below(entries.length / ENTRY_BYTES));

    resealEntry(mutate(random, entry.subarray(0, ENTRY_BYTES), { keepLength: true })).copy(entry);

    return bytes;
  });
}

/** As a node does: damage that opening does not meet is met by the scrub or a reader, and the log is opened again. */
async function openAndRead(rig, votes, checksAll, knownDamage) {
  const spec = { id: GROUP, path: 'log', logger: rig.logger, initial: INITIAL, checksAll, knownDamage };
  const { clock, disk, logger } = rig;
  const marks = await FlushMarks.open(disk);
  const journal = await Journal.open({ clock, disk, logger }, {});
  const recovered = await new LogOpener(rig.resources, { votes, marks, journal }).open(spec);
  const log = new Log(rig.resources, recovered, () => {});

  try {
    for (const { baseIndex } of log.segments) {
      await log.reader.verify(baseIndex, log.lastIndex, 1e6);
    }

    return { log, recovered, read: await readAll(log) };
  } catch (error) {
    if (!isDamage(error) || knownDamage !== undefined) {
      throw error;
    }

    await log.close();

    return openAndRead(rig, votes, checksAll, error);
  }
}

async function spoilAndOpen(random, rig, note) {
  const { entries, firstIndex, commitHint } = await writeLog(random, rig);
  const isForged = random.oneIn(3);

  for (let count = isForged ? 1 : random.pick([1, 1, 2, 4]); count > 0; count -= 1) {
    await (isForged ? forge(random, rig) : rot(random, rig));
  }

  const hasStart = rig.device.paths().some((path) => Number(/\d{16}(?=\.log)/.exec(path)) === firstIndex);
  const votes = await VoteStore.open(rig.disk, 'boot');
  const { log, recovered, read } = await openAndRead(rig, votes, random.oneIn(3));
  const { floor } = votes.get(GROUP);

  note(`${isForged ? 'forged' : 'rotted'}, ${floor ? 'suspect' : 'sound'}`);

  if (!isForged) {
    const { index, endOffset } = recovered.newestCheckpoint;

    deepStrictEqual(namesOf(read), namesOf(entries.slice(log.firstIndex - 1, log.lastIndex)));
    equal(endOffset, log.segments.find(({ baseIndex }) => baseIndex === index + 1)?.baseOffset);
    ok(
      log.lastIndex >= commitHint.lastIndex || floor?.lastIndex >= commitHint.lastIndex,
      'a short log has a floor',
    );

    // With the oldest segment and its checkpoint both gone, the folder is just as retention leaves it.
    ok(log.firstIndex <= firstIndex || floor || !hasStart, 'a log that lost its start is a suspect');
  }

  await log.close();

  const again = await openAndRead(rig, votes, true);

  ok(
    isForged || String(namesOf(again.read)) === String(namesOf(read)),
    'a second opening loses nothing more',
  );
}

export function fuzzLogFolder(random, note) {
  const rig = new LogRig({ segmentBytes: THREE_ENTRY_SEGMENT_BYTES });

  return rig.run(spoilAndOpen(random, rig, note));
}

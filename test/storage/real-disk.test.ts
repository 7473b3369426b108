// One pass over the life of a log and the vote table, on real files.

import { mkdtemp, rm, stat, truncate } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'tap';
import { systemClock } from '../../src/base/system.js';
import { FileDisk } from '../../src/host/file-disk.js';
import { Log } from '../../src/storage/log.js';
import { recoverLog } from '../../src/storage/recovery.js';
import { DEFAULT_STORAGE_LIMITS, StorageResources } from '../../src/storage/resources.js';
import { VoteStore } from '../../src/storage/vote-store.js';
import { FakeLogger } from '../sim/fake-logger.js';
import {
  checkpointAfter,
  EntryMaker,
  INITIAL,
  namesOf,
  pathOf,
  readAll,
  THREE_ENTRY_SEGMENT_BYTES,
} from './log-rig.js';

async function temporaryFolder(t) {
  const folder = await mkdtemp(join(tmpdir(), 'towpath-storage-'));

  t.teardown(() => rm(folder, { recursive: true }));

  return folder;
}

test('a log is appended to, truncated, trimmed, torn, reopened and replaced', async (t) => {
  const folder = await temporaryFolder(t);
  const entries = new EntryMaker().take(14);
  const ahead = { index: 40, term: 2, endOffset: 90, data: Buffer.from('ahead') };

  async function open() {
    const limits = { ...DEFAULT_STORAGE_LIMITS, maxOpenFiles: 2 };
    const resources = new StorageResources(new FileDisk(folder), systemClock, limits);
    const options = { path: 'log', logger: new FakeLogger(), initial: INITIAL, flushedIndex: 0 };
    const log = new Log(resources, await recoverLog(resources, options), (error) => t.error(error));

    log.segmentBytes = THREE_ENTRY_SEGMENT_BYTES;

    return log;
  }

  const first = await open();

  await Promise.all(entries.map((entry) => first.append([entry])));
  await first.truncateFrom(12);
  await first.storeCheckpoint(checkpointAfter(entries[2]));
  await first.moveStart(4);
  await first.close();

  const lastSegment = join(folder, pathOf(10, 'log'));

  await truncate(lastSegment, (await stat(lastSegment)).size - 1);

  const second = await open();

  t.strictSame(namesOf(await readAll(second)), namesOf(entries.slice(3, 10)));
  await second.install(ahead);
  await second.close();

  const third = await open();

  t.strictSame([third.lastIndex, await third.readOldestCheckpoint()], [40, ahead]);
  await third.close();
});

test('votes are read back', async (t) => {
  const disk = new FileDisk(await temporaryFolder(t));
  const vote = {
    term: 3,
    votedFor: 1,
    floor: { lastIndex: 7, lastTerm: 2 },
    commitHint: { lastIndex: 9, lastTerm: 3 },
    skipsFlush: true,
    mayBeTorn: false,
  };
  const first = await VoteStore.open(disk, 'boot');

  first.update(7, vote);
  await first.close();

  const second = await VoteStore.open(disk, 'boot');

  t.strictSame(second.get(7), vote);
  await second.close();
});

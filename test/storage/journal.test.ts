// The journal under several logs: what a write costs, and what is left after a crash or a fault at any step.

import { deepStrictEqual, ok } from 'node:assert';
import { test } from 'tap';
import { FlushMarks } from '../../src/storage/flush-marks.js';
import { decodeJournal, encodeExtent, JOURNAL_HEADER, seedOf } from '../../src/storage/journal/format.js';
import { Journal } from '../../src/storage/journal/journal.js';
import { Log } from '../../src/storage/log.js';
import { recoverLog } from '../../src/storage/recovery.js';
import { FakeRandom } from '../sim/fake-random.js';
import { atEveryCrashPoint, runUpTo } from './crash-points.js';
import { EntryMaker, INITIAL, LogRig, namesOf, readAll } from './log-rig.js';

const folderOf = (group) => `log-${group}`;
const isJournal = (path) => path.startsWith('journal/');

class JournalRig extends LogRig {
  random = new FakeRandom(1);
  suspects = [];

  static async of(count, options?) {
    const rig = new JournalRig(options);

    rig.makers = Array.from({ length: count }, () => new EntryMaker());
    await rig.boot();

    return rig;
  }

  /** With `opens: false`, no log is opened. */
  async boot({ opens = true } = {}) {
    const { disk, logger, random } = this;
    const hooks = { folderOf, suspect: async (harmed) => void this.suspects.push(harmed) };

    this.marks = await this.run(FlushMarks.open(disk));
    this.journal = await this.run(Journal.open({ clock: this.processClock, disk, logger, random }, hooks));
    this.journal.isEnabled = true;
    this.logs = [];

    for (const group of opens ? this.makers.keys() : []) {
      await this.run(this.openLog(group));
    }
  }

  async openLog(group) {
    const { journal, marks, logger, resources } = this;
    const flushedIndex = marks.get(group).end.lastIndex;

    await journal.drain(group);

    const recovered = await recoverLog(resources, {
      path: folderOf(group),
      logger,
      initial: INITIAL,
      flushedIndex,
    });

    this.logs[group] = new Log(resources, recovered, (error) => this.failures.push(error), {
      group,
      marks,
      journal,
    });
    this.logs[group].segmentBytes = this.segmentBytes;
  }

  async appendToAll(options?) {
    const entries = this.makers.map((maker) => maker.next(options));

    await this.run(Promise.all(this.logs.map((log, group) => log.append([entries[group]]))));

    return entries;
  }

  async contentsOf(group) {
    return namesOf(await this.run(readAll(this.logs[group])));
  }

  journalFiles() {
    return this.device.paths().filter(isJournal);
  }

  wait(delayMs) {
    return this.run(new Promise((resolve) => this.clock.after(delayMs, resolve)));
  }
}

test('small appends to a hundred logs cost one flushed write and one note of it', async (t) => {
  const rig = await JournalRig.of(100);

  await rig.appendToAll();

  const operations = rig.watchDisk();

  await rig.appendToAll();
  t.strictSame(
    operations.map(({ kind, path }) => `${kind} ${path.split('/')[0]}`),
    ['write journal', 'sync journal', 'write flushed'],
  );
});

test('a large append is written once, to its segment, and takes the small ones before it along', async (t) => {
  const rig = await JournalRig.of(1);
  const entries = [...(await rig.appendToAll()), ...(await rig.appendToAll({ payloadBytes: 100_000 }))];
  const [path] = rig.journalFiles();

  t.equal(decodeJournal(rig.device.bytesOf(path), path).extents.length, 1);

  rig.device.damage(path, () => Buffer.alloc(0));
  rig.losePower();
  await rig.boot();
  t.strictSame(await rig.contentsOf(0), namesOf(entries));
});

test('the journal is gone within half a minute, and the segments alone then hold everything', async (t) => {
  const rig = await JournalRig.of(3, { tailCacheBytes: 0 });
  const entries = await rig.appendToAll();

  t.strictSame(await rig.contentsOf(0), namesOf([entries[0]]), 'what is not in its segment yet can be read');
  await rig.wait(30_100);
  t.strictSame(rig.journalFiles(), []);

  rig.losePower();
  await rig.boot();
  t.strictSame(await rig.contentsOf(2), namesOf([entries[2]]));
});

for (const end of ['roll', 'close']) {
  test(`what may be about to be deleted leaves the journal within seconds of a ${end}`, async (t) => {
    const rig = await JournalRig.of(2);

    await rig.appendToAll();
    await rig.wait(6000);
    t.equal(rig.journalFiles().length, 1);

    await rig.run(rig.logs[0][end]());
    await rig.wait(5100);
    t.strictSame(rig.journalFiles(), []);
  });
}

test('after a crash at any step, every log has what it acknowledged and nothing that it cut', async (t) => {
  const faults = await atEveryCrashPoint(async (nth, crash) => {
    const rig = await JournalRig.of(2, { segmentBytes: 1000 });
    const held = [[], []];
    let cut = [];

    async function append(group, options?) {
      const entry = rig.makers[group].next(options);

      await rig.logs[group].append([entry]);
      held[group].push(entry);
    }

    const isFinished = await runUpTo(rig, nth, async () => {
      await Promise.all([append(0), append(1), append(0)]);

      const doomed = held[0].pop();

      await rig.logs[0].truncateFrom(doomed.index);
      cut = namesOf([doomed]);
      rig.makers[0] = new EntryMaker({ index: 1, term: 2, endOffset: 2 });
      await Promise.all([append(0, { payloadBytes: 5 }), append(1, { payloadBytes: 900 })]);
      await append(1, { payloadBytes: 1, flush: true });
    });

    crash(rig.device);
    rig.startProcess();
    await rig.boot();

    for (const [group, entries] of held.entries()) {
      deepStrictEqual((await rig.contentsOf(group)).slice(0, entries.length), namesOf(entries));
    }

    ok(!(await rig.contentsOf(0)).includes(cut[0]), 'a cut entry came back');

    return isFinished;
  });

  t.strictSame(faults, []);
});

test('a log whose fsync fails in a drain is made whole from the journal', async (t) => {
  const rig = await JournalRig.of(2);
  const entries = await rig.appendToAll();

  rig.device.failAt(1, ({ kind, path }) => kind === 'sync' && path.startsWith('log-0/'));
  await rig.wait(30_100);
  t.equal(rig.failures.length, 1);
  t.strictSame(rig.journalFiles(), []);

  rig.losePower();
  await rig.boot();
  t.strictSame(await rig.contentsOf(0), namesOf([entries[0]]));
});

test('a segment that cannot be written keeps its extents, and holds up no other log', async (t) => {
  const rig = await JournalRig.of(2);
  const entries = await rig.appendToAll();

  rig.losePower();
  rig.device.failWhen(({ kind, path }) => kind === 'write' && path.startsWith('log-0/'), 'ENOSPC');
  await rig.boot({ opens: false });
  await t.rejects(rig.run(rig.openLog(0)), { code: 'ENOSPC' });
  await rig.run(rig.openLog(1));
  t.strictSame(await rig.contentsOf(1), namesOf([entries[1]]));

  rig.losePower();
  await rig.boot();
  t.strictSame(await rig.contentsOf(0), namesOf([entries[0]]));
});

test('on a full disk, a log whose extents are in its segments opens, but cannot be cut', async (t) => {
  const rig = await JournalRig.of(2);
  const entries = await rig.appendToAll();

  rig.losePower();
  rig.device.failWhen(({ kind, path }) => kind === 'write' && !path.startsWith('log-1/'), 'ENOSPC');
  await rig.boot({ opens: false });
  await rig.run(rig.openLog(1));
  t.strictSame(await rig.contentsOf(1), namesOf([entries[1]]));
  await t.rejects(rig.run(rig.journal.release(1)), { code: 'ENOSPC' });

  rig.device.stopFailing();
  await rig.wait(30_100);
  t.strictSame(rig.journalFiles(), [], 'no half-made copy is left either');
});

test('a failed write fails the logs that shared it, and the others go on in a new file', async (t) => {
  const rig = await JournalRig.of(2);
  const first = await rig.appendToAll();
  const next = rig.makers.map((maker) => maker.next());

  rig.device.failAt(1, ({ kind, path }) => kind === 'sync' && isJournal(path));
  await t.rejects(rig.run(rig.logs[0].append([next[0]])), { code: 'EIO' });
  await rig.run(rig.logs[1].append([next[1]]));
  t.equal(rig.failures.length, 1);

  rig.losePower();
  await rig.boot();
  t.strictSame(await rig.contentsOf(0), namesOf([first[0]]));
  t.strictSame(await rig.contentsOf(1), namesOf([first[1], next[1]]));
});

for (const [part, position, harmed] of [
  ['entries', 60, new Set([0])],
  ['header', 10, 'unknown'],
] as const) {
  test(`damage to an extent's ${part} is known as a loss, and costs no other log anything`, async (t) => {
    const rig = await JournalRig.of(2);
    const entries = await rig.appendToAll();

    rig.kill();
    rig.device.flipBit(rig.journalFiles()[0], JOURNAL_HEADER.length + position);
    await rig.boot({ opens: false });
    t.strictSame(rig.suspects, [harmed]);
    await t.rejects(rig.run(rig.openLog(0)), { reason: 'DATA_DAMAGED' });
    await rig.run(rig.openLog(1));
    t.strictSame(await rig.contentsOf(1), namesOf([entries[1]]));
  });
}

test("an extent in a user's record is not taken for one of the journal's", async (t) => {
  const extentOf = (path, group, entry) => {
    const bytes = Buffer.alloc(32 + entry.size);

    encodeExtent(bytes, seedOf(path), { group, baseIndex: 1, position: 32 }, [entry]);

    return bytes;
  };
  const entry = new EntryMaker().next();
  const file = Buffer.concat([
    JOURNAL_HEADER,
    Buffer.from('damage'),
    extentOf('journal/bb', 1, entry),
    extentOf('journal/aa', 2, entry),
  ]);

  t.strictSame(
    decodeJournal(file, 'journal/aa').extents.map(({ group }) => group),
    [2],
  );
});

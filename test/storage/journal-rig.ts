// Several logs over one journal on a fake disk, and a story of theirs that is crashed at every step.

import { deepStrictEqual, ok } from 'node:assert';
import { FlushMarks } from '../../src/storage/flush-marks.js';
import { Journal } from '../../src/storage/journal/journal.js';
import { Log } from '../../src/storage/log.js';
import { recoverLog } from '../../src/storage/recovery.js';
import { FakeRandom } from '../sim/fake-random.js';
import { atEveryCrashPoint, runUpTo } from './crash-points.js';
import { EntryMaker, INITIAL, LogRig, namesOf, readAll } from './log-rig.js';

const folderOf = (group) => `log-${group}`;
export const isJournal = (path) => path.startsWith('journal/');

export class JournalRig extends LogRig {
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

/** Resolves with the faults that it has found. */
export function crashWhileAppendingAndCutting() {
  return atEveryCrashPoint(async (nth, crash) => {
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
}

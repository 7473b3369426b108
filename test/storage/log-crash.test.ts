// A crash, or a failure, at every disk operation of every change to a log.

import { deepStrictEqual, equal, ok } from 'node:assert/strict';
import { test } from 'tap';
import { FakeRandom } from '../sim/fake-random.js';
import { atEveryCrashPoint, runUpTo } from './crash-points.js';
import {
  checkpointAfter,
  EntryMaker,
  INITIAL,
  LogRig,
  namesOf,
  THREE_ENTRY_SEGMENT_BYTES,
} from './log-rig.js';

const OLD = new EntryMaker().take(12);
const SUCCESSORS = new EntryMaker({ ...checkpointAfter(OLD[1]), term: 2 }).take(3, { payloadBytes: 20 });
const AHEAD = { index: 20, term: 3, endOffset: 50, data: Buffer.from('ahead') };

/** Its segment takes the name of one that the old log has. */
const WITHIN = { index: 3, term: 3, endOffset: 9, data: Buffer.from('within') };

function state(checkpoint, entries) {
  return `${String(checkpoint.data)} | ${namesOf(entries).join(' ')}`;
}

/** The states from the one with `fewest` of the entries to the one with them all. */
function prefixes(checkpoint, entries, fewest) {
  return Array.from({ length: entries.length - fewest + 1 }, (_, more) =>
    state(checkpoint, entries.slice(0, fewest + more)),
  );
}

/** Segments begin at 1, 4 and 7. */
async function fillEight(rig) {
  await rig.recover();
  await rig.log.append(OLD.slice(0, 8));
}

async function fillEightWithCheckpoints(rig) {
  await fillEight(rig);
  await rig.log.storeCheckpoint(checkpointAfter(OLD[2]));
  await rig.log.storeCheckpoint(checkpointAfter(OLD[5]));
}

function installing(checkpoint) {
  const next = new EntryMaker(checkpoint).take(1);

  return {
    prepare: fillEightWithCheckpoints,
    steps: [(rig) => rig.log.install(checkpoint), (rig) => rig.log.append(next)],
    stages: [
      [state(INITIAL, OLD.slice(0, 8)), state(checkpoint, [])],
      prefixes(checkpoint, next, 0),
      [state(checkpoint, next)],
    ],
  };
}

// `stages[n]` lists what the log may hold once n steps have been reported done.
const CHANGES = {
  'creating a log': {
    prepare: async () => {},
    steps: [(rig) => rig.recover(), (rig) => rig.log.append(OLD.slice(0, 1))],
    stages: [[state(INITIAL, [])], prefixes(INITIAL, OLD.slice(0, 1), 0), [state(INITIAL, OLD.slice(0, 1))]],
  },
  'appending across a roll': {
    prepare: fillEight,
    steps: [(rig) => rig.log.append(OLD.slice(8, 11)), (rig) => rig.log.append(OLD.slice(11, 12))],
    stages: [
      prefixes(INITIAL, OLD.slice(0, 11), 8),
      prefixes(INITIAL, OLD.slice(0, 12), 11),
      [state(INITIAL, OLD.slice(0, 12))],
    ],
  },
  'a roll and its checkpoint': {
    prepare: fillEight,
    steps: [(rig) => rig.log.roll(), (rig) => rig.log.storeCheckpoint(checkpointAfter(OLD[7]))],
    stages: Array(3).fill([state(INITIAL, OLD.slice(0, 8))]),
  },
  'truncating across segments': {
    prepare: fillEight,
    steps: [(rig) => rig.log.truncateFrom(3), (rig) => rig.log.append(SUCCESSORS)],
    stages: [
      prefixes(INITIAL, OLD.slice(0, 8), 2),
      prefixes(INITIAL, [...OLD.slice(0, 2), ...SUCCESSORS], 2),
      [state(INITIAL, [...OLD.slice(0, 2), ...SUCCESSORS])],
    ],
  },
  'installing a checkpoint from ahead of the log': installing(AHEAD),
  'installing a checkpoint from within the log': installing(WITHIN),
  'removing old segments': {
    prepare: fillEightWithCheckpoints,
    steps: [(rig) => rig.log.moveStart(7)],
    stages: [
      [
        state(INITIAL, OLD.slice(0, 8)),
        state(checkpointAfter(OLD[2]), OLD.slice(3, 8)),
        state(checkpointAfter(OLD[5]), OLD.slice(6, 8)),
      ],
      [state(checkpointAfter(OLD[5]), OLD.slice(6, 8))],
    ],
  },
};

async function prepared(change) {
  const rig = new LogRig({ segmentBytes: THREE_ENTRY_SEGMENT_BYTES });
  const progress = { stepsDone: 0 };

  async function work() {
    for (const step of change.steps) {
      await step(rig);
      progress.stepsDone += 1;
    }
  }

  await rig.run(change.prepare(rig));

  return { rig, progress, work };
}

async function stateOf(rig) {
  return `${String(rig.recovered.oldestCheckpoint.data)} | ${(await rig.contents()).join(' ')}`;
}

/** Opens the log and returns its state, which must be allowed, tidy and durable. */
async function checkRecovery(rig, allowed) {
  rig.startProcess();
  await rig.open();

  const found = await stateOf(rig);

  ok(allowed.includes(found), `the log holds ${found}`);
  deepStrictEqual(
    rig.device.paths().filter((path) => /\.(tmp|install)$/.test(path)),
    [],
  );

  await rig.reopen({ flushedIndex: rig.log.flushedIndex });
  equal(await stateOf(rig), found, 'a power cut changed what recovery had found');

  return found;
}

for (const [name, change] of Object.entries(CHANGES)) {
  test(`a crash at any point of ${name} leaves the old or the new, and all that was reported`, async (t) => {
    const seen = new Set();
    const faults = await atEveryCrashPoint(async (nth, crash) => {
      const { rig, progress, work } = await prepared(change);
      const isFinished = await runUpTo(rig, nth, work);

      crash(rig.device);
      seen.add(await checkRecovery(rig, change.stages[progress.stepsDone]));

      return isFinished;
    });

    t.strictSame(faults, []);
    t.ok(seen.has(change.stages[0][0]) && seen.has(change.stages[0].at(-1)), 'both sides were reached');
  });
}

test('a second crash, during recovery from the first, loses no more', async (t) => {
  const faults = [];

  for (const [name, change] of Object.entries(CHANGES)) {
    for (let seed = 0; seed < 25; seed += 1) {
      const random = new FakeRandom(`${name} ${seed}`);
      const { rig, progress, work } = await prepared(change);

      await runUpTo(rig, 1 + random.below(35), work);
      rig.kill();
      await runUpTo(rig, 1 + random.below(35), () => rig.recover());
      rig.device.powerLoss(random);
      await checkRecovery(rig, change.stages[progress.stepsDone]).catch((error) =>
        faults.push(`${name}, seed ${seed}: ${error.message}`),
      );
    }
  }

  t.strictSame(faults, []);
});

test('a failure of any disk operation fails the change, and leaves a log that opens', async (t) => {
  const faults = [];

  for (const [name, change] of Object.entries(CHANGES)) {
    for (let nth = 1, isReached = true; isReached; nth += 1) {
      const { rig, progress, work } = await prepared(change);
      const operations = rig.watchDisk();

      rig.device.failAt(nth);

      const error = await rig.run(work()).catch((thrown) => thrown);

      isReached = operations.length >= nth;

      if (isReached && error?.code !== 'EIO') {
        faults.push(`${name}: the failure of operation ${nth} gave ${String(error)}`);
      }

      rig.device.powerLoss(new FakeRandom(nth));
      await checkRecovery(rig, change.stages[progress.stepsDone]).catch((thrown) =>
        faults.push(`${name}, operation ${nth}: ${thrown.message}`),
      );
    }
  }

  t.strictSame(faults, []);
});

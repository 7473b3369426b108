// The simulator's fixed seeds: those that once found a fault, and one for each mix of features.
//
// A seed's run changes with any change to the product's timing or to the simulator. Each row says what its seed
// found when it was added.

import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { test } from 'tap';
import { FAULTS } from './fault-schedule.js';

const KINDS_OF_MEMBERSHIP_CHANGE = 7;

type Seeds = [seed: number, behaviour: string][];

/** These run without the features, as they did when they were added. */
const REGRESSIONS: Seeds = [
  [3, 'a damaged only replica stays offline when both vote copies are lost afterwards'],
  [14, 'a wiped only voter goes on from its learner once the loss is accepted'],
  [32, 'a producer is not denied a new partition on the word of a node that is cut off'],
  [35, 'a damaged checkpoint found without the votes does not take an only replica offline'],
  [43, 'a vote table that fails during an accepted loss is no internal error'],
  [62, 'a retry does not wait for a clock that was an hour ahead'],
  [116, 'a node that is cut off does not deny a partition that was added meanwhile'],
  [146, 'a torn tail found without the votes takes an only replica offline until the loss is accepted'],
  [197, 'a read may start where retention by size had left a log whose loss is accepted later'],
  [207, 'a node that is cut off does not refuse a write to a new partition for good'],
  [219, 'retention by size counts records whose loss is accepted later'],
  [224, 'a failed fsync, lost votes and a power cut end in an accepted loss'],
  [275, 'a stale route does not deny a partition among five nodes'],
  [420, 'a stale route does not deny a partition among three nodes'],
  [434, 'sends at acks=0 stay in order when their producer moves to another node'],
  [506, 'a stale route does not refuse a write to a new partition'],
  [564, 'a batch that expires while it waits for every replica is acknowledged'],
  [656, 'damage to a metadata entry that never took effect does not stop the cluster'],
  [963, 'a single node with a torn metadata tail keeps a copy of its votes'],
  [1162, 'a read error that passes does not set aside the longest copy'],
  [1235, 'a read may start past expired records whose offsets are used again later'],
  [1300, 'a newcomer that was admitted and never told gets in when the founder has lost its votes'],
  [1318, 'newcomers without metadata find a founder that has lost its votes'],
  [1367, 'a stale route does not refuse a write to a partition that an alter added'],
  [1483, "a power cut and a cut journal together may take an only replica's last writes"],
  [1607, 'a wiped node does not let a removed founder back in without its admission'],
  [1957, 'a damaged only voter goes on from its learner once the loss is accepted'],
  [9133, 'the scrub does not stop a replica that is installing a snapshot'],
  [9180, 'a topic made while a wiped node rejoins is not taken for lost'],
];

const FEATURE_SEEDS: Seeds = [
  [1, 'compaction'],
  [2, 'idempotency keys'],
  [3, 'scheduled messages'],
  [4, 'transactions on a compacted topic'],
  [5, 'idempotency keys on a compacted topic'],
  [6, 'scheduled messages with idempotency keys'],
  [7, 'scheduled messages on a compacted topic'],
  [8, 'transactions'],
  [251, 'a node that has lost its votes does not wait for one that was removed just before a power cut'],
  [911, 'a node that hears no peer stamps no record early when its clock is set back'],
  [1023, 'a partition whose only whole copy is on a learner goes on with that, once an operator says so'],
  [1503, 'a disk that fails a compaction is no internal error'],
  [1773, 'an archive stays when the disk fails just after the checkpoint has named it'],
];

const FEATURE_BRANCHES = [
  'branch: an archive is written unasked',
  'branch: a table is saved',
  'branch: a replica fetches the archive',
  'branch: a replica fetches the table',
  'checked: purgedTombstones',
  'checked: committedTransactions',
  'checked: abortedTransactions',
  'checked: repeats',
  'checked: scheduledAndRead',
  'checked: cancelled',
  'log: A scratch table has failed, and is built again',
];

/** In a process of its own, where no hook of the test runner slows its promises. */
async function runSeeds(seeds: Seeds, ...flags: string[]): Promise<{ code: number; stdout: string }> {
  const args = [...seeds.flatMap(([seed]) => ['--seed', String(seed)]), ...flags];
  const main = fileURLToPath(new URL('main.js', import.meta.url));
  const options = { maxBuffer: 2 ** 26, env: { ...process.env, NODE_OPTIONS: '' } };

  return promisify(execFile)(process.execPath, [main, ...args], options).then(
    ({ stdout }) => ({ code: 0, stdout }),
    ({ code, stdout }) => ({ code, stdout }),
  );
}

function linesOf(stdout: string, pattern: RegExp): string[] {
  return stdout.split('\n').filter((line) => pattern.test(line));
}

test('the fixed seeds pass, and between them meet every fault', { timeout: 400_000 }, async (t) => {
  const old = await runSeeds(REGRESSIONS, '--features', 'none');
  const featured = await runSeeds(FEATURE_SEEDS);
  const countsOf = ({ stdout }, kind: RegExp) =>
    linesOf(stdout, new RegExp(`^ +[1-9]\\d* +\\d+  ${kind.source}`)).map((line) =>
      line.replace(/^[ \d]+/, ''),
    );
  const met = (kind: RegExp): string[] => [...new Set([...countsOf(old, kind), ...countsOf(featured, kind)])];

  for (const [{ stdout, code }, seeds] of [
    [old, REGRESSIONS],
    [featured, FEATURE_SEEDS],
  ] as const) {
    for (const [seed, behaviour] of seeds) {
      t.same(linesOf(stdout, new RegExp(`^Seed ${seed} FAILED`)), [], `seed ${seed}: ${behaviour}`);
    }

    t.match(linesOf(stdout, /seeds passed/), [`${seeds.length} of ${seeds.length}`]);
    t.equal(code, 0);
  }

  t.same(
    Object.keys(FAULTS).filter((name) => !met(/fault: /).includes(`fault: ${name}`)),
    [],
  );
  t.equal(met(/membership: /).length, KINDS_OF_MEMBERSHIP_CHANGE);
  t.same(
    FEATURE_BRANCHES.filter((kind) => !met(/./).includes(kind)),
    [],
  );
});

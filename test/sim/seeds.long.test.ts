// The simulator's fixed seeds: those that once found a fault, and the lowest others.
//
// A seed's run changes with any change to the product's timing or to the simulator. Each row says what its seed
// found when it was added.

import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { test } from 'tap';

const FIXED_SEED_COUNT = 40;
const KINDS_OF_MEMBERSHIP_CHANGE = 7;

const REGRESSIONS: [seed: number, behaviour: string][] = [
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

/** In a process of its own, where no hook of the test runner slows its promises. */
async function runSimulator(...args: (string | number)[]): Promise<{ code: number; stdout: string }> {
  const main = fileURLToPath(new URL('main.js', import.meta.url));
  const options = { maxBuffer: 2 ** 26, env: { ...process.env, NODE_OPTIONS: '' } };

  return promisify(execFile)(process.execPath, [main, ...args.map(String)], options).then(
    ({ stdout }) => ({ code: 0, stdout }),
    ({ code, stdout }) => ({ code, stdout }),
  );
}

function linesOf(stdout: string, pattern: RegExp): string[] {
  return stdout.split('\n').filter((line) => pattern.test(line));
}

test('the fixed seeds pass, and between them meet every fault', { timeout: 300_000 }, async (t) => {
  const lowest = Array.from({ length: FIXED_SEED_COUNT }, (_, position) => position + 1);
  const seeds = [...new Set([...REGRESSIONS.map(([seed]) => seed), ...lowest])].slice(0, FIXED_SEED_COUNT);
  const { code, stdout } = await runSimulator(...seeds.flatMap((seed) => ['--seed', seed]));

  for (const [seed, behaviour] of REGRESSIONS) {
    t.same(linesOf(stdout, new RegExp(`^Seed ${seed} FAILED`)), [], `seed ${seed}: ${behaviour}`);
  }

  t.same(linesOf(stdout, /^Seed \d+ FAILED/), []);
  t.same(linesOf(stdout, /^ +0 +0 +fault:/), []);
  t.equal(linesOf(stdout, / membership: /).length, KINDS_OF_MEMBERSHIP_CHANGE);
  t.match(linesOf(stdout, /seeds passed/), [`${FIXED_SEED_COUNT} of ${FIXED_SEED_COUNT}`]);
  t.equal(code, 0);
});

// A seed decides everything about a simulated run.

import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { test } from 'tap';

const SIMULATION = new URL('simulation.js', import.meta.url);

/** In a process of its own, where no hook of the test runner slows its promises. */
async function resultsOf(seeds: number[]) {
  const program = `
    import { simulate } from ${JSON.stringify(SIMULATION)};

    for (const seed of ${JSON.stringify(seeds)}) {
      console.log(JSON.stringify(await simulate(seed)));
    }`;
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '--eval', program]);

  return stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
}

test('a seed gives the same trace again, after another seed and in another process', async (t) => {
  const [first, other, again] = await resultsOf([2, 3, 2]);

  t.strictSame(again, first);
  t.not(other.digest, first.digest);
  t.strictSame(await resultsOf([2]), [first]);
});

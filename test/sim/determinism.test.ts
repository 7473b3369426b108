// A seed decides everything about a simulated run.

import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { test } from 'tap';
import { simulate } from './simulation.js';

test(
  'a seed gives the same trace again, after another seed and in another process',
  { timeout: 120_000 },
  async (t) => {
    const main = fileURLToPath(new URL('main.js', import.meta.url));
    const first = await simulate(2);
    const other = await simulate(3);
    const again = await simulate(2);
    const { stdout } = await promisify(execFile)(process.execPath, [main, '--seed', '2']);

    t.same(again, first);
    t.not(other.digest, first.digest);
    t.match(stdout, `digest ${first.digest}`);
  },
);

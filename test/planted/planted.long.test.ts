// Hunts two of the planted bugs. `npm run plant` hunts them all.

import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { test } from 'tap';

test('the checker catches an acknowledgement before its fsync, and a duplicate after a failover', async (t) => {
  const main = fileURLToPath(new URL('main.js', import.meta.url));
  const args = [main, '--seeds', '50', 'ack-before-fsync', 'no-deduplication-after-failover'];
  const { stdout } = await promisify(execFile)(process.execPath, args, {
    env: { ...process.env, NODE_OPTIONS: '' },
  });

  t.match(stdout, /^caught +ack-before-fsync.*\ncaught +no-deduplication-after-failover.*duplicate/);
});

// Keeps the planted bugs usable. `npm run plant` hunts them all.

import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { test } from 'tap';
import { applyEdit, BUGS } from './bugs.js';

test('every bug still has its place in the code', (t) => {
  for (const [bug, edits] of Object.entries(BUGS)) {
    for (const edit of edits) {
      const source = readFileSync(new URL(`../../src/${edit.file}.js`, import.meta.url), 'utf8');

      t.doesNotThrow(() => applyEdit(source, edit), bug);
    }
  }

  t.end();
});

test('the checker catches an acknowledgement before its fsync, and a duplicate after a failover', async (t) => {
  const main = fileURLToPath(new URL('main.js', import.meta.url));
  const args = [main, '--seeds', '50', 'ack-before-fsync', 'no-deduplication-after-failover'];
  const { stdout } = await promisify(execFile)(process.execPath, args, {
    env: { ...process.env, NODE_OPTIONS: '' },
  });

  t.match(stdout, /^caught +ack-before-fsync.*\ncaught +no-deduplication-after-failover.*duplicate/);
});

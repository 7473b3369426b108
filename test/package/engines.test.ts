// The releases of Node that package.json allows.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'tap';
import { ROOT } from '../e2e/outside-programs.js';

const read = (path) => JSON.parse(readFileSync(join(ROOT, path), 'utf8'));
const firstOf = (major, { engines }) =>
  Number(new RegExp(`\\b${major}\\.(\\d+)`).exec(engines.node)?.[1] ?? 0);

test('every allowed Node has zlib.crc32, and can run the bundler that an install from git needs', async (t) => {
  for (const [major, firstWithCrc32] of [
    [20, 15],
    [22, 2],
  ]) {
    const needed = Math.max(firstWithCrc32, firstOf(major, read('node_modules/vite/package.json')));

    t.ok(firstOf(major, read('package.json')) >= needed, `Node ${major}.${needed}`);
  }
});

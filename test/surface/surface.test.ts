// A program that was written against a release works with every later one. So names.txt only ever gains lines.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'tap';
import { TowpathError } from '../../src/client/index.js';
import { ROOT } from '../e2e/outside-programs.js';
import { reasons, surface } from './surface.js';

test('every released name is still there, and every new one is listed as kept for good', async (t) => {
  const released = readFileSync(join(ROOT, 'test/surface/names.txt'), 'utf8').trim().split(/\r?\n/);
  const present = await surface();

  t.strictSame(
    released.filter((line) => !present.includes(line)),
    [],
    'none is gone',
  );
  t.strictSame(
    present.filter((line) => !released.includes(line)),
    [],
    'none is missing from test/surface/names.txt',
  );
});

test('the manual lists every reason, with its code and whether it is retryable', async (t) => {
  const page = readFileSync(join(ROOT, 'docs/errors.md'), 'utf8');
  const rows = [...page.matchAll(/^\| `([A-Z_]+)` +\| +(\d+) +\| (yes)? *\|/gm)];
  const listed = rows.map(([, reason, code, yes]) => [reason, Number(code), yes !== undefined]);
  const errors = reasons().map((reason) => new TowpathError(reason, ''));

  t.strictSame(
    new Set(listed.map(String)),
    new Set(errors.map(({ reason, code, retryable }) => String([reason, code, retryable]))),
  );
});

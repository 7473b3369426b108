// npm run plant -- [--seeds N] [--from S] [BUG...]    plants each bug in turn, and exits 1 if one is missed

import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { BUGS } from './bugs.js';
import { misplacedEdits } from './places.js';

const HUNT = fileURLToPath(new URL('hunt.js', import.meta.url));

const { values, positionals } = parseArgs({
  options: { seeds: { type: 'string', default: '500' }, from: { type: 'string', default: '1' } },
  allowPositionals: true,
});

if (positionals.some((bug) => !Object.hasOwn(BUGS, bug))) {
  console.error(`The bugs are:\n${Object.keys(BUGS).join('\n')}`);
  process.exit(2);
}

const misplaced = misplacedEdits();

if (misplaced.length > 0) {
  console.error(`These patterns in test/planted/bugs.ts no longer fit the code:\n${misplaced.join('\n')}`);
  process.exit(2);
}

for (const bug of positionals.length > 0 ? positionals : Object.keys(BUGS)) {
  const { status } = spawnSync(process.execPath, [HUNT, bug, values.from, values.seeds], {
    stdio: 'inherit',
  });

  if (status !== 0) {
    process.exitCode = 1;
  }
}

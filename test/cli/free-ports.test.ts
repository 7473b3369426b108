// Picking ports for processes that have yet to bind them.

import { test } from 'tap';
import { findFreePorts } from '../../src/cli/serve/free-ports.js';
import { outputOf } from '../e2e/outside-programs.js';

const MODULE = new URL('../../src/cli/serve/free-ports.js', import.meta.url);

// Drawn freely, two sets of this size would share about seven.
const COUNT = 400;

test('ports that nothing has bound yet are not picked again, by this process or another', async (t) => {
  const ours = await findFreePorts(COUNT);
  const program = `const { findFreePorts } = await import('${MODULE.href}');
    console.log(JSON.stringify(await findFreePorts(${COUNT})));`;
  const theirs = JSON.parse(await outputOf(process.execPath, ['--input-type=module', '--eval', program]));

  t.equal(new Set([...ours, ...theirs]).size, 2 * COUNT);
});

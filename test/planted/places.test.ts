// Keeps the planted bugs usable. When this fails, change the pattern in bugs.ts so that it plants the same bug.

import { test } from 'tap';
import { applyEdit } from './bugs.js';
import { misplacedEdits } from './places.js';

test('every bug still has its place in the code', async (t) => {
  t.strictSame(misplacedEdits(), []);
});

test('a pattern must match exactly once', async (t) => {
  const edit = { file: 'raft/raft', find: 'a < b', put: 'true' };

  t.equal(applyEdit('if (a < b)', edit), 'if (true)');
  t.throws(() => applyEdit('if (a <= b)', edit), { message: 'raft/raft holds "a < b" 0 times, not once.' });
  t.throws(() => applyEdit('a < b || a < b', edit), {
    message: 'raft/raft holds "a < b" 2 times, not once.',
  });
});

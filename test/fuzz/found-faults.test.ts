// Faults that fuzzing has found, each reduced to its smallest case.

import { test } from 'tap';
import { createEntry, decodeEntry } from '../../src/storage/entry.js';

test('an entry with a sound checksum and a number that is not exact is damaged', async (t) => {
  const { header } = createEntry(1, 2 ** 53, { kind: 'command', flush: true, payload: Buffer.alloc(0) });

  t.has(decodeEntry(header, 0), { status: 'damaged' });
});

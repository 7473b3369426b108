// Dead letters at their limits of number, size and age.

import { numbers, story } from './stories.js';

story(
  'dead letters come in pages, hold the largest record, and last 14 days',
  { maxMessageBytes: 8 * 1024 * 1024 },
  async (t, s) => {
    const largest = { key: Buffer.alloc(4 * 1024 * 1024, 1), value: Buffer.alloc(4 * 1024 * 1024, 2) };

    await s.subscribe({ retry: [], order: 'none' });
    await s.send([...numbers(1200), largest]);
    await s.member({ handle: () => Promise.reject(new Error('No')) });
    await s.whenCaughtUp();

    const letters = await s.deadLetters();

    t.equal(new Set(letters.map(({ id }) => id)).size, 1201);
    t.ok(letters.at(-1).value.equals(largest.value) && letters.at(-1).key.equals(largest.key));

    await s.cluster.skipTime(13.9 * 86_400_000);
    t.equal((await s.deadLetters({ key: largest.key.subarray(0, 5) })).length, 0);
    t.equal((await s.deadLetters()).length, 1201);
    await s.cluster.skipTime(0.2 * 86_400_000);
    t.strictSame(await s.deadLetters(), []);
  },
);

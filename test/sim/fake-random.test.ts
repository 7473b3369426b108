// Seeded randomness.

import { test } from 'tap';
import { FakeRandom } from './fake-random.js';

function draw(random) {
  return [random.below(2 ** 40), random.bytes(5000).toString('hex'), random.fork().below(2 ** 40)];
}

test('a seed repeats its draws, and another seed does not', async (t) => {
  t.strictSame(draw(new FakeRandom(7)), draw(new FakeRandom(7)));
  t.strictNotSame(draw(new FakeRandom(7)), draw(new FakeRandom(8)));
});

test('below gives every number under its bound, and no other', async (t) => {
  const random = new FakeRandom(1);
  const seen = new Set(Array.from({ length: 2000 }, () => random.below(5)));

  t.strictSame(
    [...seen].sort((a, b) => a - b),
    [0, 1, 2, 3, 4],
  );
});

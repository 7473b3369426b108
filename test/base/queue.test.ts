// The queue, against a plain array.

import { isDeepStrictEqual } from 'node:util';
import { test } from 'tap';
import { Queue } from '../../src/base/queue.js';
import { FakeRandom } from '../sim/fake-random.js';

test('a queue behaves as an array does, as it grows and empties again and again', async (t) => {
  const random = new FakeRandom(1);
  const queue = new Queue();
  const array = [];
  const wrongSteps = [];

  for (let step = 0; step < 4000; step += 1) {
    const isGrowing = step % 400 < 150;
    const action = random.pick(
      isGrowing ? ['push', 'push', 'push', 'shift'] : ['shift', 'shift', 'pop', 'push'],
    );
    const position = random.below(array.length + 2) - 1;
    const [got, expected] = [queue[action](step), array[action](step)];
    const isSame = isDeepStrictEqual(
      [
        queue.length,
        queue.first,
        queue.last,
        queue.at(position),
        Array.from({ length: queue.length }, (_, place) => queue.at(place)),
      ],
      [array.length, array[0], array.at(-1), array[position], array],
    );

    if (!isSame || (action !== 'push' && got !== expected)) {
      wrongSteps.push(step);
    }
  }

  t.strictSame(wrongSteps, []);
});

test('shiftWhile stops at the first item that fails, and drain takes the rest', async (t) => {
  const queue = new Queue();

  [1, 2, 9, 3].forEach((item) => queue.push(item));

  t.strictSame([queue.shiftWhile((item) => item < 5), queue.drain(), queue.length], [[1, 2], [9, 3], 0]);
});

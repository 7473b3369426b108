// The limiter and the coalescer.

import { test } from 'tap';
import { Coalescer, Limiter } from '../../src/base/scheduling.js';
import { sleep } from '../../src/base/wait.js';
import { FakeClock } from '../sim/fake-clock.js';

test('a limiter starts jobs in order as places come free, also after a failure', async (t) => {
  const clock = new FakeClock();
  const limiter = new Limiter(2);
  const starts = [];

  function submit(name, durationMs) {
    return limiter.run(async () => {
      starts.push(`${name} at ${clock.monotonicMs()}`);
      await sleep(clock, durationMs);

      if (name === 'a') {
        throw new Error('failed');
      }

      return name;
    });
  }

  const results = await clock.run(
    Promise.allSettled([submit('a', 10), submit('b', 50), submit('c', 10), submit('d', 10)]),
  );

  await clock.run(Promise.all([submit('e', 1), submit('f', 1), submit('g', 1)]));

  t.strictSame(starts, ['a at 0', 'b at 0', 'c at 10', 'd at 20', 'e at 50', 'f at 50', 'g at 51']);
  t.strictSame(
    results.map((result) => result.value ?? result.reason.message),
    ['failed', 'b', 'c', 'd'],
  );
});

test('all who ask a coalescer during a run share the next run, not that one', async (t) => {
  const clock = new FakeClock();
  const coalescer = new Coalescer(() => sleep(clock, 10));
  const askAt = (timeMs) =>
    sleep(clock, timeMs)
      .then(() => coalescer.run())
      .then(() => clock.monotonicMs());

  t.strictSame(await clock.run(Promise.all([0, 1, 9, 15, 100].map(askAt))), [10, 20, 20, 30, 110]);
});

test('a failed run fails only those who shared it', async (t) => {
  let runs = 0;
  const coalescer = new Coalescer(async () => {
    runs += 1;

    if (runs === 1) {
      throw new Error('failed');
    }
  });

  const results = await Promise.allSettled([coalescer.run(), coalescer.run()]);

  t.strictSame(
    results.map(({ status }) => status),
    ['rejected', 'fulfilled'],
  );
});

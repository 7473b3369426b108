// What is retried, how soon, and what the final error says.

import { test } from 'tap';
import { TowpathError } from '../../src/base/error.js';
import { retry } from '../../src/base/retry.js';
import { withTimeout } from '../../src/base/wait.js';
import { FakeClock } from '../sim/fake-clock.js';

const NO_LEADER = new TowpathError('NO_LEADER', 'The partition has no leader.');
const LOST = new TowpathError('UNAVAILABLE', 'The connection was lost.', { outcome: 'unknown' });
const NOT_FOUND = new TowpathError('TOPIC_NOT_FOUND', 'No such topic.');

/** Attempts fail with each of the failures in turn, and then succeed. */
async function retryThrough(failures, timeoutMs = 10_000) {
  const clock = new FakeClock();
  const times = [];

  async function attempt() {
    const failure = failures[times.push(clock.monotonicMs()) - 1];

    if (failure !== undefined) {
      throw failure;
    }

    return 'done';
  }

  const retried = withTimeout(clock, timeoutMs, [], (signal) => retry(clock, signal, attempt));

  return { times, result: await clock.run(retried).catch((error) => error) };
}

test('transient failures are retried, with delays that double up to 100 ms', async (t) => {
  t.strictSame(await retryThrough(Array(7).fill(NO_LEADER)), {
    times: [0, 5, 15, 35, 75, 155, 255, 355],
    result: 'done',
  });
});

test('any other failure ends it at once', async (t) => {
  t.strictSame(await retryThrough([NOT_FOUND]), { times: [0], result: NOT_FOUND });
  t.match((await retryThrough([new RangeError('bug')])).result, { reason: 'INTERNAL', outcome: 'unknown' });
});

test('the outcome is unknown if that of any attempt was', async (t) => {
  const { result } = await retryThrough([LOST, NO_LEADER, NOT_FOUND]);

  t.match(result, { reason: 'TOPIC_NOT_FOUND', outcome: 'unknown' });
});

test('a timeout names what the attempts were failing on', async (t) => {
  const { times, result } = await retryThrough(Array(9).fill(NO_LEADER), 20);

  t.strictSame(times, [0, 5, 15]);
  t.match(result, { reason: 'TIMED_OUT', outcome: 'not-written', message: /has no leader/ });
});

// A deadline costs nothing until someone waits on it, and then ends the wait when it should.

import { getEventListeners } from 'node:events';
import { test } from 'tap';
import { Deadline } from '../../src/base/deadline.js';
import { sleep } from '../../src/base/wait.js';
import { FakeClock } from '../sim/fake-clock.js';

function start() {
  const clock = new FakeClock();
  const parent = new AbortController();
  const costs = () => [clock.pendingCount, getEventListeners(parent.signal, 'abort').length];

  return { clock, parent, costs, deadline: new Deadline(clock, 100, () => [parent.signal]) };
}

test('it has a timer and a listener only between the first read of its signal and its release', async (t) => {
  const { deadline, costs } = start();

  t.strictSame(costs(), [0, 0]);
  t.notOk(deadline.signal.aborted);
  t.strictSame(costs(), [1, 1]);
  deadline.release();
  t.strictSame(costs(), [0, 0]);
  t.ok(deadline.signal.aborted);
});

test('its time runs from when it was made', async (t) => {
  const { clock, deadline } = start();

  await clock.run(sleep(clock, 60));
  await t.rejects(clock.run(sleep(clock, 1000, deadline.signal)), { reason: 'TIMED_OUT' });
  t.equal(clock.monotonicMs(), 100);
});

test('a signal that is first read after a cancellation or the release is aborted', async (t) => {
  const [cancelled, released] = [start(), start()];

  cancelled.parent.abort();
  released.deadline.release();

  t.ok(cancelled.deadline.signal.aborted);
  t.ok(released.deadline.signal.aborted);
  t.strictSame(released.costs(), [0, 0]);
});

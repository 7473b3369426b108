// Waits end when they should, and leave no timer or listener behind.

import { getEventListeners } from 'node:events';
import { test } from 'tap';
import { TowpathError } from '../../src/base/error.js';
import { abortable, Condition, every, onAbort, sleep, withTimeout } from '../../src/base/wait.js';
import { FakeClock } from '../sim/fake-clock.js';

const listenerCount = ({ signal }) => getEventListeners(signal, 'abort').length;

test('a sleep ends after its delay, and stops listening', async (t) => {
  const clock = new FakeClock();
  const controller = new AbortController();

  await clock.run(sleep(clock, 25, controller.signal));

  t.strictSame([clock.monotonicMs(), listenerCount(controller)], [25, 0]);
});

test('an aborted sleep is cancelled, and so is its timer', async (t) => {
  const clock = new FakeClock();
  const controller = new AbortController();
  const sleeping = sleep(clock, 25, controller.signal);

  controller.abort();

  await t.rejects(sleeping, { reason: 'CANCELLED' });
  t.equal(clock.pendingCount, 0);
});

test('a signal that is already aborted ends the wait with its own reason', async (t) => {
  const signal = AbortSignal.abort(new TowpathError('CLOSED', 'Closed.'));

  await t.rejects(abortable(new Promise(() => {}), signal), { reason: 'CLOSED' });
});

test('waits on one signal share a listener, and end in order unless they have left', async (t) => {
  const controller = new AbortController();
  const ended = [];
  const wait = (name) => onAbort(controller.signal, () => ended.push(name));
  const leaveEarly = wait('early');

  leaveEarly();

  const [, leave] = ['first', 'second', 'third'].map(wait);

  leaveEarly();
  leave();
  t.equal(listenerCount(controller), 1);
  controller.abort();
  t.strictSame([ended, listenerCount(controller)], [['first', 'third'], 0]);
});

test('work under a timeout is aborted when the time is up, or with a parent', async (t) => {
  const clock = new FakeClock();
  const parent = new AbortController();
  const start = () =>
    withTimeout(clock, 50, [undefined, parent.signal], (signal) => sleep(clock, 99, signal));

  await t.rejects(clock.run(start()), { reason: 'TIMED_OUT' });
  clock.after(10, () => parent.abort());
  await t.rejects(clock.run(start()), { reason: 'CANCELLED' });
  t.strictSame([clock.monotonicMs(), clock.pendingCount], [60, 0]);
});

test('work that finishes in time has its signal aborted, and leaves nothing behind', async (t) => {
  const clock = new FakeClock();
  const parent = new AbortController();
  const signal = await withTimeout(clock, 50, [parent.signal], async (given) => given);

  t.strictSame([signal.aborted, clock.pendingCount, listenerCount(parent)], [true, 0, 0]);
});

test('an interval repeats until it is cancelled, even from its own callback', async (t) => {
  const clock = new FakeClock();
  const times = [];
  const timer = every(clock, 10, () => times.push(clock.monotonicMs()) === 3 && timer.cancel());

  await clock.advance(100);

  t.strictSame(times, [10, 20, 30]);
});

test('a condition lets a waiter go only once its test passes', async (t) => {
  const clock = new FakeClock();
  const condition = new Condition();
  let count = 0;

  every(clock, 10, () => {
    count += 1;
    condition.notify();
  });
  await clock.run(condition.until(() => count >= 3));

  t.equal(count, 3);
});

test('a wait on a condition fails when it is aborted or its test throws', async (t) => {
  const condition = new Condition();
  const controller = new AbortController();
  let state = { isReady: false };
  const waits = [condition.until(() => false, controller.signal), condition.until(() => state.isReady)];

  state = undefined;
  condition.notify();
  controller.abort();

  t.match(await Promise.allSettled(waits), [
    { reason: { reason: 'CANCELLED' } },
    { reason: { name: 'TypeError' } },
  ]);
});

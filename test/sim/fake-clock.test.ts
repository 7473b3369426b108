// The order in which the fake clock runs things, and how far it moves.

import { test } from 'tap';
import { sleep } from '../../src/base/wait.js';
import { FakeClock, START_WALL_MS } from './fake-clock.js';

test('callbacks run by due time, then in the order asked, and only once they are due', async (t) => {
  const clock = new FakeClock();
  const ran = [];
  const note = (name) => () => ran.push(`${name} at ${clock.monotonicMs()}`);

  clock.after(11, note('late'));
  clock.after(10, note('first'));
  clock.after(10, note('cancelled')).cancel();
  clock.after(10, note('second'));
  clock.defer(note('deferred'));
  await clock.advance(10);

  t.strictSame(ran, ['deferred at 0', 'first at 10', 'second at 10']);
  t.equal(clock.pendingCount, 1);
});

test('a promise chain settles before the next callback runs', async (t) => {
  const clock = new FakeClock();
  let hops = 0;
  let hopsSeen;

  clock.after(1, async () => {
    for (; hops < 100; hops += 1) {
      await Promise.resolve();
    }
  });
  clock.after(1, () => (hopsSeen = hops));
  await clock.advance(1);

  t.equal(hopsSeen, 100);
});

test('run moves time only as far as the promise needs, and settles as it does', async (t) => {
  const clock = new FakeClock();

  clock.after(500, () => {});

  t.equal(await clock.run(sleep(clock, 30).then(() => 'value')), 'value');
  t.equal(clock.monotonicMs(), 30);
  await t.rejects(clock.run(sleep(clock, 1).then(() => Promise.reject(new Error('own')))), /own/);
});

test('run and until give up at their limit', async (t) => {
  const clock = new FakeClock();

  await t.rejects(clock.run(sleep(clock, 101), 100), /still pending after 100 ms/);
  await t.rejects(
    clock.until(() => false, 50),
    /Still not true after 50 ms/,
  );
  t.equal(clock.monotonicMs(), 150);
});

test('a jump of wall time moves neither monotonic time nor timers', async (t) => {
  const clock = new FakeClock();

  clock.after(10, () => {});
  clock.jumpWall(3_600_000);
  await clock.advance(5.5);

  t.strictSame(
    [clock.wallMs() - START_WALL_MS, clock.monotonicMs(), clock.pendingCount],
    [3_600_005, 5.5, 1],
  );
});

test('a killed process gets no callbacks, and others still do', async (t) => {
  const clock = new FakeClock();
  const dead = clock.forProcess();
  const ran = [];

  dead.after(1, () => ran.push('timer'));
  dead.defer(() => ran.push('deferred'));
  clock.forProcess().after(1, () => ran.push('other'));
  dead.kill();
  dead.after(1, () => ran.push('asked later'));
  await clock.advance(5);

  t.strictSame(ran, ['other']);
});

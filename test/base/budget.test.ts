import assert from 'node:assert/strict';
import t from 'tap';
import { Budget, Claim, type WaitingOrder } from '../../src/base/budget.js';

/** The order in which four claims that each fill the budget are granted. */
function grantsIn(order: WaitingOrder): number[] {
  const budget = new Budget(10, order);
  const granted: number[] = [];

  budget.take(10);
  [1, 2, 3, 4].forEach((name) => new Claim(budget, 10, () => granted.push(name)));

  for (let count = 1; count <= 4; count += 1) {
    budget.release(10);
    assert.equal(granted.length, count, 'what one claim takes is not offered to the next');
  }

  return granted;
}

void t.test('room goes to the oldest waiter, or to both ends by turns', async (t) => {
  t.same(grantsIn('oldest-first'), [1, 2, 3, 4]);
  t.same(grantsIn('both-ends'), [4, 1, 3, 2]);
});

void t.test('the last taker may pass the bound, and a claim that gives up takes nothing', async (t) => {
  const budget = new Budget(10);
  const large = new Claim(budget, 25, () => t.fail('it did not wait'));
  const late = new Claim(budget, 5, () => t.fail('it gave up'));

  t.same([large.isWaiting, late.isWaiting, budget.freeBytes], [false, true, -15]);
  late.release();
  large.shrink(4);
  t.equal(budget.freeBytes, 6);
  large.release();
  large.release();
  t.ok(budget.isIdle);
});

void t.test('a wait ends with room, with the last release, or with its signal', async (t) => {
  const budget = new Budget(10);
  const leaving = new AbortController();
  const ended: string[] = [];

  budget.take(12);

  const abandoned = budget.whenRoom(leaving.signal);

  leaving.abort();
  await t.rejects(abandoned, { reason: 'CANCELLED' });
  await t.rejects(budget.whenIdle(leaving.signal), { reason: 'CANCELLED' });
  t.notOk(budget.hasWaiters);

  const idle = budget.whenIdle().then(() => ended.push('idle'));
  const room = budget.whenRoom().then(() => ended.push('room'));

  budget.release(3);
  await room;
  t.same(ended, ['room']);
  budget.release(9);
  await idle;
});

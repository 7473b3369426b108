// How a node shares out memory among its consumers' reads.

import { test } from 'tap';
import { ReadAccount, ReadBudget } from '../../src/base/read-budget.js';
import { KIB, MIB } from '../../src/base/units.js';

const { signal } = new AbortController();
const settle = () => new Promise(setImmediate);

test('claims shrink as the budget runs out, to 64 KiB, and grow again with the releases', async (t) => {
  const budget = new ReadBudget();
  const claims = [];

  while (!budget.isSpent) {
    claims.push(budget.claim(3 * MIB));
  }

  const sizes = claims.map(({ maxBytes }) => maxBytes);

  t.strictSame([sizes[0], sizes.at(-1)], [3 * MIB, 64 * KIB]);
  t.equal(Math.round(sizes.reduce((total, size) => total + size) / MIB), 64);
  t.equal(budget.claim(10).maxBytes, 10);
  claims.forEach(({ release }) => release());
  t.equal(budget.claim(3 * MIB).maxBytes, 3 * MIB);
});

test('a claim counts for what was read, and for nothing after its release', async (t) => {
  const budget = new ReadBudget();
  const claim = budget.claim(1);

  claim.resize(64 * MIB);
  t.ok(budget.isSpent);
  claim.release();
  claim.resize(64 * MIB);
  t.notOk(budget.isSpent);
});

test('with the budget spent, a consumer has one claim at a time, and waits for no other', async (t) => {
  const budget = new ReadBudget();
  const [stalled, other] = [new ReadAccount(budget), new ReadAccount(budget)];
  const granted = [];

  await stalled.claim(MIB, signal);
  (await stalled.claim(MIB, signal)).resize(64 * MIB);

  for (let count = 0; count < 3; count += 1) {
    void other.claim(MIB, signal).then((claim) => granted.push(claim));
  }

  await settle();
  t.equal(granted.length, 1);

  granted[0].release();
  granted[0].release();
  await settle();
  t.equal(granted.length, 2);
  await t.rejects(stalled.claim(MIB, AbortSignal.abort()), { reason: 'CANCELLED' });
});

test("a consumer's partitions take turns, and all go on as soon as the budget has room", async (t) => {
  const budget = new ReadBudget();
  const account = new ReadAccount(budget);
  const crowd = budget.claim(1);
  const turns = [];

  async function read(partition) {
    for (let step = 0; step < 3; step += 1) {
      const claim = await account.claim(MIB, signal);

      turns.push(partition);
      claim.release();
    }
  }

  crowd.resize(64 * MIB);
  await Promise.all(['a', 'b', 'c'].map(read));
  t.equal(turns.join(''), 'abcabcabc');

  await account.claim(MIB, signal);

  const waiting = account.claim(MIB, signal);

  crowd.release();
  t.match(await waiting, { maxBytes: MIB });
  t.notOk(budget.hasWaiters);
});

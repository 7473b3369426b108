// Lookups, with a resolver and a clock that the test drives.

import { setImmediate as turn } from 'node:timers/promises';
import { test } from 'tap';
import { NameCache } from '../../src/host/name-cache.js';

function setUp() {
  const clock = { nowMs: 0, monotonicMs: () => clock.nowMs };
  const asked = [];
  const resolver = (name) => new Promise((resolve, reject) => asked.push({ name, resolve, reject }));

  return { clock, asked, names: new NameCache(resolver, clock, 2) };
}

test('lookups are shared for a name, and only so many run at once', async (t) => {
  const { asked, names } = setUp();
  const answers = ['a', 'a', 'b', 'c'].map((name) => names.resolve(name));

  t.equal(asked.map(({ name }) => name).join(), 'a,b');
  asked[0].resolve(['first']);
  t.same(await Promise.all(answers.slice(0, 2)), [['first'], ['first']]);
  t.equal(asked.map(({ name }) => name).join(), 'a,b,c');
});

test('an old answer serves while a new one is sought, but not for ever', async (t) => {
  const { clock, asked, names } = setUp();

  void names.resolve('a');
  asked[0].resolve(['old']);
  await turn();
  t.same([await names.resolve('a'), asked.length], [['old'], 1]);

  clock.nowMs = 11_000;
  t.same([await names.resolve('a'), asked.length], [['old'], 2]);

  clock.nowMs = 600_000;

  const answer = names.resolve('a');

  asked[1].resolve(['new']);
  t.same(await answer, ['new']);
});

test('a failure is remembered for a moment only', async (t) => {
  const { clock, asked, names } = setUp();
  const answer = names.resolve('a');

  asked[0].reject(new Error('no such name'));
  await t.rejects(answer, /no such name/);
  await t.rejects(names.resolve('a'), /no such name/);

  clock.nowMs = 1000;
  void names.resolve('a');
  t.equal(asked.length, 2);
});

test('a failure to renew an answer does not take it away', async (t) => {
  const { clock, asked, names } = setUp();

  void names.resolve('a');
  asked[0].resolve(['old']);
  await turn();
  clock.nowMs = 11_000;
  await names.resolve('a');
  asked[1].reject(new Error('EAI_AGAIN'));
  await turn();
  t.same(await names.resolve('a'), ['old']);
});

// Which names a topic may have.

import { test } from 'tap';
import { checkTopicName } from '../../src/base/topic-name.js';

test('a name keeps its case, and a slash becomes a dot', async (t) => {
  const longest = 'x'.repeat(249);

  t.strictSame(['Orders/eu-1.new_', '_a.__b', longest].map(checkTopicName), [
    'Orders.eu-1.new_',
    '_a.__b',
    longest,
  ]);
});

test('a bad name is refused with its fault', async (t) => {
  const cases = [
    ['', /it is empty/],
    ['a b', /contains " "/],
    ['a\n', /contains "\\n"/],
    ['a🐢', /contains "🐢"/],
    ['x'.repeat(250), /has 250 characters/],
    ['a..b', /levels is empty/],
    ['/a', /levels is empty/],
    ['..', /levels is empty/],
    ['__own', /reserved/],
  ];

  for (const [name, message] of cases) {
    t.throws(() => checkTopicName(name), { reason: 'INVALID_NAME', message });
  }
});

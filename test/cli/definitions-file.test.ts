// Reading a definitions file, without a cluster.

import fc from 'fast-check';
import { test } from 'tap';
import { parseDefinitions } from '../../src/cli/definitions/entries.js';
import { formatYaml } from '../../src/cli/definitions/export.js';
import { Mistakes } from '../../src/cli/definitions/mistakes.js';
import { referenceFor } from '../../src/cli/definitions/push-secrets.js';

function topicsIn(text) {
  const mistakes = new Mistakes('file');
  const { entries } = parseDefinitions(text, mistakes);

  mistakes.throwIfAny();

  return [...entries.topics.values()].map(({ values }) => values);
}

test('any text comes back from an export as it was', async (t) => {
  const traps = [
    'no',
    '007',
    '1e3',
    'null',
    '~',
    '“a”',
    ' a ',
    'a\r\nb\n',
    '\0',
    '\ufeff',
    '<<',
    '*a',
    '# a',
    '${A}',
    '---',
  ];
  const text = fc.oneof(
    fc.string({ unit: 'binary' }),
    fc.string(),
    fc.string({ unit: fc.constantFrom(...traps), maxLength: 40 }),
  );
  const comesBack = (description) =>
    topicsIn(formatYaml({ topics: [{ name: 'a', description }] }))[0].description === description;

  t.strictSame(
    traps.filter((trap) => !comesBack(trap)),
    [],
  );
  t.doesNotThrow(() => fc.assert(fc.property(text, comesBack), { numRuns: 500 }));
});

test('names stay text, and anchors, merge keys and several documents are read', async (t) => {
  const text =
    'topics:\n- &usual {name: no, partitions: 2}\n- {<<: *usual, name: 007}\n---\ntopics: [{name: 1e3}]\n---\n';

  t.strictSame(topicsIn(text), [
    { name: 'no', partitions: 2 },
    { name: '007', partitions: 2 },
    { name: '1e3' },
  ]);
});

test('aliases that repeat without bound are refused', async (t) => {
  const levels = Array.from({ length: 7 }, (_, level) => `- &a${level + 1} [${`*a${level},`.repeat(20)}]`);

  t.throws(() => topicsIn(['$schema:', '- &a0 x', ...levels].join('\n')), /has 1 mistake/);
  t.throws(() => topicsIn('$schema: &a [*a]'), /has 1 mistake/);
});

test('subscriptions with like names get different variables', async (t) => {
  const topics = ['a.b', 'a-b', 'a_b', 'a__b', 'a--b', 'A.b'];

  t.equal(new Set(topics.map((topic) => referenceFor({ topic, name: 'c' }))).size, topics.length);
});

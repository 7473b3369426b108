// Times on the command line.

import { test } from 'tap';
import { parseInstant } from '../../src/base/instant.js';
import { formatSpan, parseTime } from '../../src/cli/terminal/time.js';

const NOW_MS = Date.UTC(2025, 5, 30, 12);

test('a time is ISO 8601, local if it has no zone, or a distance from now', (t) => {
  const expected = {
    '-15m': NOW_MS - 900_000,
    '+2h': NOW_MS + 7_200_000,
    '2025-06-30T12:00Z': NOW_MS,
    '2025-06-30 14:00:00.250+02:00': NOW_MS + 250,
    '2025-06-30T07:00:00-0500': NOW_MS,
    '2025-06-30': new Date(2025, 5, 30).getTime(),
  };
  const actual = Object.keys(expected).map((text) => [text, parseTime(text, NOW_MS).getTime()]);

  t.strictSame(Object.fromEntries(actual), expected);
  t.end();
});

test('a time that is ambiguous or does not exist is refused', (t) => {
  for (const text of [
    '01/02/2025',
    '2025-02-30',
    '2025-06-30T25:00Z',
    '1751284800',
    '15m',
    '-101000000d',
    '',
  ]) {
    t.throws(() => parseTime(text, NOW_MS), /is not a time/, text);
  }

  t.end();
});

test('a node reads the same ISO 8601, but only with a zone', (t) => {
  const texts = [
    '2025-06-30 14:00+0200',
    String(NOW_MS),
    '2025-06-30T12:00',
    '2025-06-30',
    '2025-02-30T12:00Z',
  ];

  t.strictSame(texts.map(parseInstant), [NOW_MS, NOW_MS, undefined, undefined, undefined]);
  t.end();
});

test('a span is rounded down to two units', (t) => {
  t.strictSame([0.9, 59, 200, 3600, 259_199].map(formatSpan), ['0s', '59s', '3m20s', '1h0m', '2d23h']);
  t.end();
});

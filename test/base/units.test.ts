// Reading and writing sizes and durations.

import { test } from 'tap';
import { formatDuration, formatSize, parseDuration, parseSize } from '../../src/base/units.js';

test('a duration is a number and a unit', async (t) => {
  t.strictSame(
    ['500ms', '90s', ' 15 m ', '1.5h', '7D', '0s'].map(parseDuration),
    [500, 90_000, 900_000, 5_400_000, 604_800_000, 0],
  );
});

test('a size is bytes, or a number and a decimal or binary unit', async (t) => {
  t.strictSame(['1024', '64KiB', '64kb', '1.5MiB', '10GB', '1TiB'].map(parseSize), [
    1024,
    65_536,
    64_000,
    1_572_864,
    1e10,
    2 ** 40,
  ]);
});

test('what is ambiguous, negative or too large is refused, with examples', async (t) => {
  for (const text of ['', '90', '1M', '-1s', '1e3s', '1h30m', '1week', '999999999999d']) {
    t.throws(() => parseDuration(text), { reason: 'INVALID_ARGUMENT', message: /such as 500ms/ }, text);
  }

  for (const text of ['', 'KiB', '-1', '10G', '1,000', '99999TiB']) {
    t.throws(() => parseSize(text), { reason: 'INVALID_ARGUMENT', message: /such as 1024/ }, text);
  }
});

test('a quantity is written in the largest unit that divides it', async (t) => {
  t.strictSame([0, 1500, 90_000, 259_200_000].map(formatDuration), ['0ms', '1500ms', '90s', '3d']);
  t.strictSame([0, 1023, 2000, 2 ** 20, 1e10].map(formatSize), ['0B', '1023B', '2KB', '1MiB', '10GB']);
});

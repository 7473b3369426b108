import { test } from 'tap';
import { packNumbers } from '../../src/storage/block.js';

test('numbers are packed as little-endian u64, and one that does not fit is never wrapped', async (t) => {
  const numbers = [0, 1, 2 ** 31, 2 ** 32 - 1, 2 ** 32, Number.MAX_SAFE_INTEGER];
  const body = packNumbers(numbers);

  t.strictSame(
    numbers.map((_, place) => Number(body.readBigUInt64LE(place * 8))),
    numbers,
  );

  for (const value of [-1, 2 ** 64, Infinity, NaN]) {
    t.throws(() => packNumbers([value]), /fits its eight bytes/, String(value));
  }
});

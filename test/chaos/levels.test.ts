import { test } from 'tap';
import { peaksOf, stillClimbing } from './levels.js';

function judge(readings, mustLevel = true) {
  return stillClimbing([{ gauge: { name: 'memory', mustLevel }, peaks: peaksOf(readings) }]);
}

test('what fills up early and then swings has levelled off', async (t) => {
  t.strictSame(judge([10, 60, 100, 80, 100, 90, 70, 105, 95]), []);
});

test('a steady climb has not, unless it is by design', async (t) => {
  const readings = [100, 110, 120, 130, 140, 150, 160, 170, 180];

  t.match(judge(readings), [/memory went 120, 150, 180/]);
  t.strictSame(judge(readings, false), []);
});

test('a gauge that gave no number does not pass', async (t) => {
  t.equal(judge([NaN, NaN, NaN]).length, 1);
  t.equal(judge([]).length, 1);
});

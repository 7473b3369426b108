import { tmpdir } from 'node:os';
import { XMLValidator } from 'fast-xml-parser';
import { test } from 'tap';
import { chartOf } from '../../bench/chart.js';
import { describeMachine } from '../../bench/machine.js';
import { formatReport, reportOf } from '../../bench/report.js';
import { spreadOf, summarize } from '../../bench/summary.js';
import { FULL_SETTINGS } from '../../bench/workload.js';
import { fakeSystem } from './memory-target.js';

/** Each repeat gives a rate for each side. */
function resultOf(goals, ...repeats) {
  return summarize(
    { name: 'race', description: 'cats & dogs', method: ['They run.'], headings: { rate: 'Rate' }, goals },
    repeats.map((rates) =>
      Object.entries(rates).map(([side, rate]) => ({
        side,
        call: 'run',
        figures: { rate },
        remarks: ['It rained.'],
      })),
    ),
  );
}

function goal(bound, over?) {
  return { side: 'cat', figure: 'rate', over, bound };
}

function textOf(result, settings = {}) {
  return formatReport(
    reportOf({
      startTime: new Date().toISOString(),
      machine: describeMachine(tmpdir()),
      settings: { ...FULL_SETTINGS, dataFolder: tmpdir(), ...settings },
      systems: [fakeSystem('cat')],
      skipped: [{ name: 'fox', reason: 'it is not installed.' }],
      failures: [],
      workloads: [result],
    }),
  );
}

test('a spread is the median, the least and the most', async (t) => {
  t.strictSame(spreadOf([100, 9, 20]), { median: 20, min: 9, max: 100 });
  t.strictSame(spreadOf([100, 9, 20, 30]), { median: 25, min: 9, max: 100 });
  t.equal(spreadOf([]), null);
});

test('ratios pair the sides of one repeat, and a goal goes by their median', async (t) => {
  const { sides, goals } = resultOf(
    [goal({ atLeast: 3 }, ['dog'])],
    { cat: 10, dog: 2 },
    { dog: 20, cat: 20 },
    { cat: 90, dog: 30 },
  );
  const value = { median: 3, min: 1, max: 5 };

  t.strictSame(
    sides.map(({ ratio }) => ratio),
    [null, value],
  );
  t.hasStrict(goals[0], { value, isMet: true, isMetByRepeat: [true, false, true] });
});

test('a goal is held against the hardest of several sides, or against none', async (t) => {
  const both = ['dog', 'hen'];
  const { goals } = resultOf([goal({ atLeast: 1 }, both), goal({ atMost: 1 }, both), goal({ atMost: 10 })], {
    cat: 10,
    dog: 20,
    hen: 5,
  });

  t.strictSame(
    goals.map(({ value, isMet }) => [value.median, isMet]),
    [
      [0.5, false],
      [2, false],
      [10, true],
    ],
  );
});

test('a goal may be held against the sum of two sides, and is not judged without both', async (t) => {
  const goals = ['hen', 'fox'].map((plus) => ({ ...goal({ atMost: 1.5 }, ['dog']), plus }));
  const result = resultOf(goals, { cat: 12, dog: 5, hen: 3 });

  t.match(result.goals, [
    { value: { median: 1.5 }, isMet: true },
    { isMet: null, absent: ['fox'] },
  ]);
  t.match(textOf(result), /cat over dog plus hen/);
});

test('a goal says which sides it lacked, and is not judged without any', async (t) => {
  const goals = [['dog', 'fox'], ['fox'], ['hen'], ['elk']].map((over) => goal({ atLeast: 1 }, over));
  const result = resultOf(goals, { cat: 10, dog: 5, hen: null, elk: 0 });

  t.strictSame(
    result.goals.map(({ isMet }) => isMet),
    [true, null, null, null],
  );
  t.match(
    textOf(result),
    /met \(held in 1 of 1\), without fox[^]*not judged, without fox[^]*not judged, without hen/,
  );
});

test('the report says what was skipped, promised, remarked and missed', async (t) => {
  const text = textOf(resultOf([goal({ atLeast: 11 })], { cat: 10 }));

  for (const part of [
    'SKIPPED fox: it is not',
    'cat 1.0: nothing.',
    'cat: It rained.',
    'race: They run.',
    'NOT MET',
  ]) {
    t.match(text, part);
  }
});

test('figures count only from long, repeated runs at full scale', async (t) => {
  const result = resultOf([], { cat: 10 });
  const isDiscounted = (settings) => textOf(result, settings).includes('do not count');

  t.strictSame([{}, { durationMs: 7000 }, { repeats: 2 }, { scale: 0.5 }].map(isDiscounted), [
    false,
    true,
    true,
    true,
  ]);
});

test('a chart is an SVG file of the sides that have a figure', async (t) => {
  const chart = chartOf(resultOf([], { cat: 12_345, dog: 5, hen: null }), true);

  t.equal(XMLValidator.validate(chart), true);
  t.match(chart, /^<svg [^>]*xmlns=[^]*>cat<[^]*do not count[^]*>12,300</);
  t.notMatch(chart, />hen</);
});

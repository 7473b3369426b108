import fc from 'fast-check';
import { deepStrictEqual, equal } from 'node:assert/strict';
import { test } from 'tap';
import { RangeSet } from '../../src/base/range-set.js';

const ALL = Array.from({ length: 42 }, (_, value) => value);
const bound = fc.nat(40);
const edits = fc.array(fc.tuple(fc.boolean(), bound, bound));

function membersOf(set) {
  const members = [];

  set.forEach((value) => members.push(value));

  return members;
}

function build(steps) {
  const set = new RangeSet();
  let model = [];

  for (const [adds, start, end] of steps) {
    set[adds ? 'add' : 'delete'](start, end);
    model = ALL.filter((value) => (value >= start && value < end ? adds : model.includes(value)));
  }

  return { set, model };
}

test('it agrees with a plain list of its numbers', async (t) => {
  const agrees = fc.property(edits, edits, bound, bound, (steps, otherSteps, start, end) => {
    const { set, model } = build(steps);
    const other = build(otherSteps);
    const isBetween = (value) => value >= start && value < end;

    deepStrictEqual(membersOf(set), model);
    deepStrictEqual([set.size, set.first, set.end], [model.length, model[0], (model.at(-1) ?? -1) + 1]);
    deepStrictEqual(
      ALL.filter((value) => set.has(value)),
      model,
    );
    equal(set.ranges().length, model.filter((value) => !model.includes(value - 1)).length);
    equal(
      set.nextOutside(start),
      ALL.find((value) => value >= start && !model.includes(value)),
    );
    deepStrictEqual(membersOf(set.intersection([{ start, end }])), model.filter(isBetween));
    deepStrictEqual(
      membersOf(set.gaps(start, end)),
      ALL.filter((value) => isBetween(value) && !model.includes(value)),
    );
    deepStrictEqual(
      membersOf(set.atRanks(other.set)),
      model.filter((_, rank) => other.model.includes(rank)),
    );
  });

  t.doesNotThrow(() => fc.assert(agrees, { seed: 1, numRuns: 1000 }));
});

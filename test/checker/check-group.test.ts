// The group checker finds each kind of anomaly, and nothing in a sound history.

import { test } from 'tap';
import { FILTER_TAG, traitsOf } from '../groups/traits.js';
import { checkGroup } from './check-group.js';
import { GroupHistory } from './group-history.js';

const valueWhere = (test) =>
  Array.from({ length: 1000 }, (_, number) => `v${number}`).filter((value) => test(traitsOf(value)));

/** Offsets 0 and 1 share a key, and only offset 2 lacks the tag. */
const VALUES = [
  ...valueWhere(({ key, tags }) => key === 'k1' && tags.length > 0).slice(0, 2),
  valueWhere(({ key, tags }) => key === 'k2' && tags.length === 0)[0],
];

function judge(tell, facts = {}) {
  const history = new GroupHistory({
    topic: 't',
    order: 'partition',
    filterTag: null,
    attempts: 2,
    ...facts,
  });
  const placeOf = (offset) => ({ partition: 0, offset, value: VALUES[offset] });
  const begin = (offset, epoch = 1) => history.began({ member: `m${epoch}`, epoch, ...placeOf(offset) });
  const finish = (call) => {
    history.returned(call);
    history.acknowledged(call, history.nextStep());
  };

  tell({
    begin,
    finish,
    handle: (...offsets) => offsets.forEach((offset) => finish(begin(offset))),
    cursor: (cursor, missed = 0) =>
      history.sawCursor({ partition: 0, cursor, missed, askedStep: history.nextStep() }),
    dead: (offset, attempts = 2) => history.deadLetter({ ...placeOf(offset), attempts }),
  });

  const replicas = [{ partition: 0, records: VALUES.map((value, offset) => ({ value, offset })) }];

  return Object.keys(checkGroup(history, { replicas, wasOvertaken: facts.wasOvertaken }).counts);
}

const CASES = [
  [[], (s) => [s.begin(0), s.handle(0), s.cursor(1), s.dead(1), s.handle(2), s.cursor(3)]],
  [[], (s) => s.handle(2, 0, 1), { order: 'key' }],
  [[], (s) => s.handle(1, 2, 0), { order: 'none' }],
  [[], (s) => [s.handle(0, 1), s.cursor(3)], { filterTag: FILTER_TAG }],
  [[], (s) => [s.handle(1, 2), s.cursor(3, 1)], { wasOvertaken: true }],
  [['message-unhandled'], (s) => [s.handle(2), s.cursor(3, 1)], { wasOvertaken: true }],
  [['message-unhandled'], (s) => [s.handle(0, 1), s.begin(2)]],
  [['handled-out-of-order'], (s) => s.handle(0, 2, 1)],
  [['handled-out-of-order'], (s) => s.handle(1, 0, 2), { order: 'key' }],
  [['cursor-went-back'], (s) => [s.handle(0, 1, 2), s.cursor(3), s.cursor(2)]],
  [['cursor-ran-ahead'], (s) => [s.handle(0), s.cursor(2), s.handle(1, 2)]],
  [['acknowledged-twice'], (s) => s.handle(0, 1, 1, 2)],
  [['stale-ack-counted'], (s) => [s.handle(0, 1), s.begin(2, 2), s.handle(2)]],
  [['wrong-message-delivered'], (s) => s.handle(0, 1, 2), { filterTag: FILTER_TAG }],
  [['wrong-attempt-count'], (s) => [s.handle(0, 1), s.dead(2, 1)]],
];

for (const [number, [expected, tell, facts]] of CASES.entries()) {
  test(`history ${number} shows ${expected[0] ?? 'nothing'}`, async (t) => {
    t.strictSame(judge(tell, facts), expected);
  });
}

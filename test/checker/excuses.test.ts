// Retention and declared excuses allow a loss, and each allows no more than it says.

import { test } from 'tap';
import { checkHistory } from './check.js';
import { script } from './script.js';

/** `a` is acknowledged at 10 ms and `b` at 20 ms. */
function twoWrites(facts = {}) {
  return script().at(10).write('a', 0, facts).at(20).write('b', 1, facts);
}

test('a prefix may be missing only once it is old enough', async (t) => {
  const startingAt = (startOffset, nowMs, retention) =>
    twoWrites().topic({ retention }).at(nowMs).replica('ab'.slice(startOffset), { startOffset }).found;

  t.same(startingAt(1, 110, { ms: 100 }), []);
  t.same(startingAt(2, 120, { ms: 100 }), []);
  t.same(startingAt(1, 109, { ms: 100 }), ['lost-write']);
  t.same(startingAt(2, 119, { ms: 100 }), ['lost-write']);
  t.same(startingAt(1, 9999, undefined), ['lost-write']);
});

test('a prefix may be missing only if enough bytes are left', async (t) => {
  const keeping = (bytes) =>
    script().topic({ retention: { bytes } }).writeAll('abc').replica('bc', { startOffset: 1 }).found;

  t.same(keeping(200), []);
  t.same(keeping(201), ['lost-write']);
});

test('a reader may begin late only if retention could have acted by then', async (t) => {
  const byAge = () => twoWrites().topic({ retention: { ms: 100 } });
  const bySize = () => twoWrites().topic({ retention: { bytes: 200 } });

  t.same(byAge().at(110).read('1b').replica('ab').found, []);
  t.same(byAge().at(50).read('1b').at(500).replica('ab').found, ['reader-skipped']);
  t.same(byAge().at(120).read('', { toEnd: true }).replica('ab').found, []);
  t.same(bySize().write('c', 2).read('1b').replica('abc').found, []);
  t.same(bySize().read('1b').at(30).write('c', 2).replica('abc').found, ['reader-skipped']);
});

test('a subscription may miss a record only if retention could have removed it by then', async (t) => {
  function missedAt(nowMs) {
    const run = twoWrites()
      .topic({ retention: { ms: 100 } })
      .at(nowMs);

    run.history.missed({ topic: [...run.history.topics.keys()][0], partition: 0, offset: 0 });

    return run.replica('ab').found;
  }

  t.strictSame(missedAt(110), []);
  t.strictSame(missedAt(108), ['lost-write']);
});

test('retention does not explain a missing tail', async (t) => {
  const run = twoWrites().topic({ retention: { ms: 1, bytes: 1 } });

  t.same(run.at(500).replica('a').found, ['lost-write']);
});

test('an excuse allows the loss of the records that it names, and the reuse of their offsets', async (t) => {
  const run = twoWrites().read('0a 1b').excuse('1b').at(30).write('c', 1).read('0a 1c', { toEnd: true });

  t.same(run.replica('ac').found, []);
  t.equal(checkHistory(run.history).totals.excusedLosses, 1);
});

test('an excuse covers no other record, offset, partition or topic', async (t) => {
  t.same(twoWrites().excuse('1c').replica('a').found, ['lost-write']);
  t.same(twoWrites().excuse('2b').replica('a').found, ['lost-write']);
  t.same(twoWrites().excuse('0a 1b', { partition: 1 }).replica('a').found, ['lost-write']);
  t.same(twoWrites().excuse('0a 1b', { topic: 'u' }).replica('a').found, ['lost-write']);
});

test('an excuse for unflushed writes does not cover flushed ones', async (t) => {
  const losingAll = (flushed) =>
    twoWrites({ flushed }).excuse('0a 1b', { onlyUnflushed: true }).replica('').found;

  t.same(losingAll(false), []);
  t.same(losingAll(true), ['lost-write']);
});

test('a record that was read may be lost only if an excuse names it', async (t) => {
  const readThenLost = (lost) => script().fail('a', 'unknown').read('0a').excuse(lost).replica('').found;

  t.same(readThenLost('0a'), []);
  t.same(readThenLost('1b'), ['lost-write']);
});

test('a write that is acknowledged at the same moment as a lost one is still demanded', async (t) => {
  const run = () => script().writeAll('ab').excuse('1b');

  t.same(run().replica('').found, ['lost-write']);
  t.same(run().read('', { toEnd: true }).replica('a').found, ['fresh-read-missed-write']);
});

test('an excuse does not let a write take an offset that was already promised', async (t) => {
  const run = script().at(10).write('a', 0).at(20).write('b', 0).excuse('0b');

  t.same(run.replica('a').found, ['two-values-at-one-offset']);
});

test('an excuse covers nothing but loss', async (t) => {
  const excused = () => twoWrites().excuse('0a 1b 2c', { writtenMs: 0 });

  t.same(excused().replica('abb').found, ['duplicate']);
  t.same(excused().replica('ba').found, ['reordered-sends']);
  t.same(excused().replica('ab').replica('a', { node: 2 }).found, ['replicas-differ']);
  t.same(excused().read('0a 0a').replica('ab').found, ['reader-went-back']);
  t.same(excused().fail('c', 'not-written').read('0a 1b 2c').replica('ab').found, ['failed-write-read']);
});

test('a reader may not carry on past an offset that was reused', async (t) => {
  const run = twoWrites().excuse('1b');
  const session = run.open();

  run.deliver(session, '0a 1b').at(30).write('c', 1).write('d', 2).deliver(session, '2d');
  t.same(run.replica('acd').found, ['reader-skipped']);
});

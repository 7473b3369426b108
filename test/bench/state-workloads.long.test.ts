// The workloads of compaction, transactions, scheduled messages, quotas and imports.

import { test } from 'tap';
import { Changelog } from '../../bench/changelog.js';
import { runSuite } from '../../bench/suite.js';
import { towpathSystem } from '../../bench/systems/towpath.js';
import { towpathKafkaSystem } from '../../bench/systems/towpath-kafka.js';
import { CUT_SHORT } from '../../bench/workload.js';
import { fakeSystem } from './memory-target.js';
import { tinySuite } from './tiny-suite.js';

const HAS_PROC = process.platform === 'linux';

/** Of one tiny repeat, with 200 for a million. */
async function measure(t, name, settings = {}, system = towpathSystem) {
  const [{ repeats, goals }] = await runSuite(tinySuite(t, [system], [name], { scale: 0.0002, ...settings }));

  return { outcomes: repeats[0], goals };
}

test('a changelog shrinks to a fraction, however it was written', async (t) => {
  const { outcomes } = await measure(t, 'compaction');

  t.match(outcomes, [{ side: 'in batches', call: '200 keys' }, { side: 'singly' }]);

  for (const { figures } of outcomes) {
    t.ok(
      figures.sizeOverLive > 0.9 && figures.sizeOverLive < 3,
      `${figures.sizeOverLive} times the live records`,
    );
    t.equal(figures.peakMegabytes > 0, HAS_PROC);
  }
});

test('a compaction fails its check if a key is lost, or has an earlier or an altered value', async (t) => {
  const log = [];
  const sendBatch = async (_, records) =>
    records.map((record) => ({ offset: log.push({ ...record, offset: log.length }) - 1 }));
  const changelog = new Changelog(3);

  await changelog.fill({ producer: () => ({ sendBatch }) }, 'singly', new AbortController().signal);

  const latest = [...new Map(log.map((record) => [record.key, record])).values()];

  t.equal(log.length, 30);
  await t.resolves(changelog.check(latest));
  await t.rejects(changelog.check(latest.slice(1)), /2 of 3 keys/);
  await t.rejects(changelog.check(log), /does not hold the latest value/);
  await t.rejects(
    changelog.check([{ ...latest[0], value: Buffer.alloc(100) }]),
    /does not hold the latest value/,
  );
});

// The plain side of `transactions` is the usual run of writes, and needs no servers here.
for (const name of ['compaction-writes', 'transactions']) {
  test(`both sides of ${name} write, and are read back`, async (t) => {
    const { outcomes, goals } = await measure(t, name, {}, fakeSystem('towpath'));

    t.strictSame(
      outcomes.map(({ figures }) => figures.recordsPerSecond > 0),
      [true, true],
    );
    t.ok(goals[0].value.median > 0);
  });
}

test('an import and a bulk write are both read back, and compared', async (t) => {
  const { outcomes, goals } = await measure(t, 'import');

  t.match(outcomes, [{ side: 'import' }, { side: 'bulk write' }]);
  t.ok(goals[0].value.median > 0);
});

test('a commit is timed as a part of its transaction, and without Kafka the goals stay unjudged', async (t) => {
  const { outcomes, goals } = await measure(t, 'commit', {}, towpathKafkaSystem);
  const [{ commitP50Ms, wholeP50Ms }] = outcomes.map(({ figures }) => figures);

  t.ok(commitP50Ms > 0 && commitP50Ms < wholeP50Ms);
  t.match(goals, [{ isMet: null, absent: ['kafka-fsync'] }, { isMet: null }]);
});

test('every scheduled message is awaited', async (t) => {
  const [{ call, figures }] = (await measure(t, 'scheduled')).outcomes;

  t.equal(call, '200 messages');
  t.ok(figures.p99Ms >= figures.p50Ms);
  t.equal(figures.addedMegabytes !== null, HAS_PROC);
});

test('the sizes of a growth differ tenfold, within the disk limit', async (t) => {
  const { outcomes, goals } = await measure(t, 'scheduled-growth', { maxDiskBytes: 150_000 });

  t.match(outcomes, [{ call: '50 messages', remarks: [CUT_SHORT] }, { call: '500 messages' }]);
  t.strictSame(
    goals.map(({ isMet }) => isMet !== null),
    [true, HAS_PROC],
  );
});

test('every side of the workloads of quotas writes, and is read back', async (t) => {
  const flood = await measure(t, 'quota-flood');
  const cost = await measure(t, 'quota-cost');

  t.same(
    flood.outcomes.map(({ figures }) => figures.quietP99Ms > 0),
    [true, true, true],
  );
  t.same(
    cost.outcomes.map(({ figures }) => figures.recordsPerSecond > 0),
    [true, true],
  );
});

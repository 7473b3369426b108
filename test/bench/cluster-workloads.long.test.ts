import { test } from 'tap';
import { runSuite } from '../../bench/suite.js';
import { towpathSystem } from '../../bench/systems/towpath.js';
import { CUT_SHORT } from '../../bench/workload.js';
import { growthOf } from '../../bench/workloads/memory.js';
import { tinySuite } from './tiny-suite.js';

const HAS_PROC = process.platform === 'linux';

/** The outcomes of one tiny repeat. It leaves NATS out, which takes many seconds to fail over. */
async function measure(t, name, settings = {}) {
  const [{ repeats }] = await runSuite(tinySuite(t, [towpathSystem], [name], settings));

  return repeats[0];
}

test('writes go on after the leader is killed, and all of them are read back', async (t) => {
  const [{ side, figures }] = await measure(t, 'failover');

  t.equal(side, 'towpath');
  t.ok(Number.isFinite(figures.outageMs) && figures.outageMs > 0);
});

test('idle partitions are as many as the scale says, and their cost and elections are counted', async (t) => {
  const [{ call, figures }] = await measure(t, 'idle');

  t.equal(call, '2 partitions');
  t.ok(Number.isInteger(figures.elections));
  t.equal(Number.isFinite(figures.corePercent), HAS_PROC);
});

test('a store is restarted and searched at two sizes, within the disk limit', async (t) => {
  const [small, large] = await measure(t, 'stored-size');

  t.match(small, { side: 'small store', call: /^0\.000\d+ GB$/ });
  t.match(large, { side: 'large store', call: /^0\.006\d* GB$/, remarks: [CUT_SHORT] });

  for (const { residentMegabytes, ...times } of [small.figures, large.figures]) {
    t.ok(Object.values(times).every((milliseconds) => milliseconds > 0));
    t.equal(residentMegabytes > 0, HAS_PROC);
  }
});

test('a load with stalled consumers is read back whole, and says when the disk limit ended it', async (t) => {
  const [{ figures, remarks }] = await measure(t, 'memory', { durationMs: 60_000 });

  t.equal(figures.peakMegabytes > 0, HAS_PROC);
  t.ok(figures.writtenMegabytes > 2);
  t.match(remarks, [CUT_SHORT]);
});

test('growth compares the last third with the middle one, and is unknown without samples of both', async (t) => {
  t.equal(growthOf([1, 2, 3, 90, 110, 140, 160]), 1.5);
  t.equal(growthOf([100, 100]), null);
  t.equal(growthOf([NaN, NaN, NaN]), null);
});

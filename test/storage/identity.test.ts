// The file that says whose data directory this is.

import { deepStrictEqual } from 'node:assert/strict';
import { test } from 'tap';
import { readIdentity, writeIdentity } from '../../src/storage/identity.js';
import { FakeClock } from '../sim/fake-clock.js';
import { FakeDisk } from '../sim/fake-disk.js';
import { atEveryCrashPoint, runUpTo } from './crash-points.js';

const OLD = { nodeId: 2, directoryId: 'abc', founders: [1, 2, 3], clusterId: '' };
const NEW = { ...OLD, clusterId: 'learnt' };

test('a new directory has no identity, and a damaged one is not taken for new', async (t) => {
  const clock = new FakeClock();
  const device = new FakeDisk(clock);
  const disk = device.forProcess();

  t.equal(await clock.run(readIdentity(disk)), undefined);

  await clock.run(writeIdentity(disk, OLD));
  device.flipBit('identity', -2);
  await t.rejects(clock.run(readIdentity(disk)), { reason: 'DATA_DAMAGED' });
});

test('a crash while the identity is replaced leaves the old one or the new', async (t) => {
  const faults = await atEveryCrashPoint(async (nth, crash) => {
    const clock = new FakeClock();
    const device = new FakeDisk(clock);

    await clock.run(writeIdentity(device.forProcess(), OLD));

    const isFinished = await runUpTo({ clock, device }, nth, () => writeIdentity(device.forProcess(), NEW));
    const found = await clock.run(readIdentity(crash(device)));

    deepStrictEqual(found, isFinished || found.clusterId !== '' ? NEW : OLD);

    return isFinished;
  });

  t.strictSame(faults, []);
});

// When an append counts as held, how many fsyncs that takes, and what a failed one leads to.

import { test } from 'tap';
import { LogRig, namesOf, pathOf, THREE_ENTRY_SEGMENT_BYTES } from './log-rig.js';

const isSync = ({ kind }) => kind === 'sync';

/** Appends one entry, and notes its index once it is held. */
function appendNoting(rig, held, options) {
  const entry = rig.maker.next(options);

  return rig.log.append([entry]).then(() => held.push(entry.index));
}

test('appends made in one turn share one write and one fsync', async (t) => {
  const rig = await LogRig.start();

  await rig.append(1);

  const operations = rig.watchDisk();

  await rig.run(Promise.all(rig.maker.take(100).map((entry) => rig.log.append([entry]))));

  t.strictSame(
    operations.map(({ kind }) => kind),
    ['write', 'sync'],
  );
});

test('a steady stream of appends shares fsyncs, and is held in order', async (t) => {
  const rig = await LogRig.start();
  const operations = rig.watchDisk();
  const held = [];

  rig.device.latencyMs = (operation) => (isSync(operation) ? 10 : 0.125);

  for (let count = 0; count < 200; count += 1) {
    appendNoting(rig, held, { flush: count % 3 !== 0 });
    await rig.clock.advance(0.25);
  }

  await rig.clock.until(() => held.length === 200);

  t.ok(operations.filter(isSync).length <= 7);
  t.ok(held.every((index, position) => index === position + 1));
});

test('an append with flush waits for its fsync, and a later one without flush waits too', async (t) => {
  const rig = await LogRig.start();
  const held = [];

  rig.device.holdSyncs();
  appendNoting(rig, held, { flush: true });
  await rig.clock.advance(10);
  appendNoting(rig, held, { flush: false });
  await rig.clock.advance(10);
  t.strictSame([held, rig.log.lastIndex, rig.log.flushedIndex], [[], 2, 0]);

  rig.device.releaseSyncs();
  await rig.clock.advance(10);
  t.strictSame([held, rig.log.flushedIndex], [[1, 2], 1]);
});

test('an fsync that began before a write does not count for it', async (t) => {
  const rig = await LogRig.start();
  const held = [];

  rig.device.holdSyncs();
  appendNoting(rig, held);
  await rig.clock.advance(10);
  appendNoting(rig, held);
  await rig.clock.advance(10);
  rig.device.releaseSyncs();
  rig.device.holdSyncs();
  await rig.clock.advance(10);
  t.strictSame([held, rig.log.flushedIndex], [[1], 1]);

  await rig.reopen();
  t.equal(rig.log.lastIndex, 1);
});

test('an append without flush is held at once, and flushed in the background after 100 ms', async (t) => {
  const rig = await LogRig.start();
  const operations = rig.watchDisk();
  const entries = await rig.append(3, { flush: false });

  await rig.clock.advance(99);
  t.strictSame([operations.filter(isSync).length, rig.log.flushedIndex], [0, 0]);

  await rig.clock.advance(10_000);
  t.strictSame([operations.filter(isSync).length, rig.log.flushedIndex, rig.clock.pendingCount], [1, 3, 0]);

  await rig.reopen();
  t.strictSame(await rig.contents(), namesOf(entries));
});

test('steady appends do not put the background flush off', async (t) => {
  const rig = await LogRig.start();
  let longestLag = 0;

  for (let count = 0; count < 50; count += 1) {
    await rig.append(1, { flush: false });
    await rig.clock.advance(20);
    longestLag = Math.max(longestLag, rig.log.lastIndex - rig.log.flushedIndex);
  }

  t.ok(longestLag > 0 && longestLag <= 5, `${longestLag} entries`);
});

test('closing flushes, leaves no file or timer, and ends appends without reporting a failure', async (t) => {
  const rig = await LogRig.start({ segmentBytes: THREE_ENTRY_SEGMENT_BYTES });
  const entries = await rig.append(5, { flush: false });

  await rig.run(rig.log.close());
  t.strictSame([rig.device.openFileCount, rig.clock.pendingCount], [0, 0]);
  await t.rejects(rig.append(1), /is closed/);
  t.strictSame(rig.failures, []);

  await rig.reopen();
  t.strictSame(await rig.contents(), namesOf(entries));
});

test('what a killed process left unsynced is flushed before the log opens', async (t) => {
  const rig = await LogRig.start();
  const entries = await rig.append(3, { flush: false });

  rig.kill();
  await rig.open();
  t.equal(rig.log.flushedIndex, 3);

  await rig.reopen();
  t.strictSame(await rig.contents(), namesOf(entries));
});

test('a failed fsync is never retried: it fails those waiting and every later change', async (t) => {
  const rig = await LogRig.start();
  const { log } = rig;
  const operations = rig.watchDisk();

  rig.device.holdSyncs();
  rig.device.failAt(1, isSync);

  const first = log.append(rig.maker.take(1));

  await rig.clock.advance(10);

  const waiting = Promise.allSettled([first, log.append(rig.maker.take(1))]);

  await rig.clock.advance(10);
  rig.device.releaseSyncs();
  await rig.run(waiting);

  const later = [log.append(rig.maker.take(1, { flush: false })), log.roll(), log.truncateFrom(1)];
  const results = [...(await waiting), ...(await rig.run(Promise.allSettled(later)))];

  await rig.clock.advance(1000);
  await rig.run(log.close());

  t.strictSame(
    results.map((result) => result.reason?.code),
    Array(5).fill('EIO'),
  );
  t.strictSame([operations.filter(isSync).length, log.flushedIndex, rig.failures.length], [1, 0, 1]);
  t.equal(rig.device.openFileCount, 0);
});

test('a failed background flush is reported, and stops the log', async (t) => {
  const rig = await LogRig.start();

  rig.device.failAt(1, isSync);
  await rig.append(1, { flush: false });
  await rig.clock.advance(200);

  t.match(rig.failures, [{ code: 'EIO' }]);
  await t.rejects(rig.append(1, { flush: false }), { code: 'EIO' });
});

test('a log that met a full disk can still be read, and reopens with all that it held', async (t) => {
  const rig = await LogRig.start({ tailCacheBytes: 0 });
  const entries = await rig.append(2);

  rig.device.failWhen(({ kind, path }) => kind === 'write' && path === pathOf(1, 'log'), 'ENOSPC');
  await t.rejects(rig.append(1), { code: 'ENOSPC' });
  t.strictSame(await rig.contents(), namesOf(entries));

  await rig.reopen({ flushedIndex: 2 });
  t.strictSame(await rig.contents(), namesOf(entries));
});

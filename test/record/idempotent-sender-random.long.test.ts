// Seeded runs of the sender against a model leader, over a link that delays, reorders and loses.

import { deepStrictEqual, equal, ok } from 'node:assert/strict';
import { test } from 'tap';
import { completeWith, Deferred } from '../../src/base/deferred.js';
import { TowpathError } from '../../src/base/error.js';
import { sleep } from '../../src/base/wait.js';
import { IdempotentSender } from '../../src/record/idempotent-sender.js';
import { FakeClock } from '../sim/fake-clock.js';
import { FakeRandom } from '../sim/fake-random.js';
import { ModelLeader } from './model-leader.js';

const BATCH_COUNT = 60;
const SEEDS = Array.from({ length: 100 }, (_, seed) => seed);

function attemptOver(link) {
  return (batch, sequence, completion) => completeWith(link(batch, sequence), completion);
}

function send(sender, batch, timeoutMs) {
  const completion = new Deferred();

  sender.send(batch, { timeoutMs }, completion);

  return completion.promise;
}

function faultyLink(clock, random, leader) {
  const lost = new TowpathError('UNAVAILABLE', 'The connection was lost.', { outcome: 'unknown' });

  return async (batch, sequence) => {
    const asSent = { ...batch };
    const append = async () => leader.append(asSent, sequence);

    await sleep(clock, random.oneIn(10) ? random.below(20) : 1);

    switch (random.below(30)) {
      case 0:
        throw new TowpathError('NO_LEADER', 'No leader.');
      case 1:
        throw lost;
      case 2:
        await append().catch(() => {});
        throw lost;
      case 3:
        // The request is still on its way, and arrives long after the sender has moved on.
        clock.after(random.below(200), () => append().catch(() => {}));
        throw lost;
      default:
        return append().finally(() => sleep(clock, random.below(4)));
    }
  };
}

/** `optionsOf(random)` gives a batch's timeout, and whether the leader refuses it. */
async function run(seed, optionsOf) {
  const clock = new FakeClock();
  const random = new FakeRandom(seed);
  const leader = new ModelLeader();
  const sender = new IdempotentSender(clock, 7n, attemptOver(faultyLink(clock, random, leader)));
  const sent = [];

  for (let id = 0; id < BATCH_COUNT; id += 1) {
    const { timeoutMs, isRefused } = optionsOf(random);

    sent.push(
      send(sender, { id, recordCount: 1 + random.below(3), isRefused }, timeoutMs).catch((error) => error),
    );
    await clock.advance(random.oneIn(8) ? random.below(30) : 0);
  }

  const results = await clock.run(Promise.all(sent));

  await clock.advance(1000);
  sender.release();
  equal(clock.pendingCount, 0, 'the sender has come to rest');

  return { leader, results };
}

async function faultsOver(check) {
  const faults = [];

  for (const seed of SEEDS) {
    await check(seed).catch((error) => faults.push(`seed ${seed}: ${error.message}`));
  }

  return faults;
}

test('through faults that pass, every batch is written once, in order, and reported', async (t) => {
  const ids = Array.from({ length: BATCH_COUNT }, (_, id) => id);
  let duplicateCount = 0;

  const faults = await faultsOver(async (seed) => {
    const { leader, results } = await run(seed, () => ({ timeoutMs: 50_000, isRefused: false }));

    deepStrictEqual(leader.written, ids);
    deepStrictEqual(results, ids);
    duplicateCount += leader.duplicateCount;
  });

  t.strictSame(faults, []);
  t.ok(duplicateCount > 0, 'retries reached the leader');
});

test('with refusals and timeouts too, nothing is written twice or out of order, and no result lies', async (t) => {
  const seen = new Set();

  const faults = await faultsOver(async (seed) => {
    const { leader, results } = await run(seed, (random) => ({
      timeoutMs: random.oneIn(6) ? random.below(60) : 50_000,
      isRefused: random.oneIn(20),
    }));
    const { written } = leader;

    ok(
      written.every((id, position) => position === 0 || id > written[position - 1]),
      `written: ${written.join()}`,
    );

    results.forEach((result, id) => {
      if (typeof result === 'number') {
        equal(written[result], id);
      } else {
        ok(result.outcome === 'unknown' || !written.includes(id), `batch ${id} was written after all`);
        seen.add(`${result.reason} ${result.outcome}${written.includes(id) ? ' written' : ''}`);
      }
    });
  });

  t.strictSame(faults, []);
  t.strictSame(
    seen,
    new Set([
      'RECORD_TOO_LARGE not-written',
      'RECORD_TOO_LARGE unknown',
      'SEQUENCE_GAP unknown',
      'TIMED_OUT not-written',
      'TIMED_OUT unknown',
      'TIMED_OUT unknown written',
    ]),
  );
});

/** Each batch has up to four records, numbered from 1 across all. The leader refuses the negative ones. */
async function runWithRefusals(seed, linkOf, dropsRefused, leastGood = 0) {
  const clock = new FakeClock();
  const random = new FakeRandom(seed);
  const leader = new ModelLeader();
  const dropRefused = (batch, { refusedRecords }) => {
    batch.records = batch.records.filter((_, place) => !refusedRecords.includes(place));
    batch.recordCount = batch.records.length;
  };
  const sender = new IdempotentSender(
    clock,
    7n,
    attemptOver(linkOf(clock, random, leader)),
    dropsRefused ? { dropRefused, areReceiptsFinal: true } : undefined,
  );
  const sent = [];
  let count = 0;

  for (let id = 0; id < BATCH_COUNT; id += 1) {
    const records = Array.from(
      { length: 1 + random.below(4) },
      (_, place) => ++count * (place >= leastGood && random.oneIn(12) ? -1 : 1),
    );
    const sending = send(sender, { id, records, recordCount: records.length }, 50_000);

    sent.push(
      sending.then(
        () => ({ records }),
        (error) => ({ records, error }),
      ),
    );
    await clock.advance(random.oneIn(8) ? random.below(30) : 0);
  }

  const results = await clock.run(Promise.all(sent));

  await clock.advance(1000);

  return { written: leader.records, results };
}

function slowLink(clock, random, leader) {
  return (batch, sequence) => sleep(clock, random.below(4)).then(() => leader.append(batch, sequence));
}

const isGood = (record) => record > 0;

test('a batch goes on without its refused records, in its place', async (t) => {
  const faults = await faultsOver(async (seed) => {
    const { written, results } = await runWithRefusals(seed, slowLink, true);

    deepStrictEqual(
      written,
      results.flatMap(({ records }) => records.filter(isGood)),
    );
    ok(results.every(({ records, error }) => records.some(isGood) === (error === undefined)));
  });

  t.strictSame(faults, []);
});

test('a sender that clients share fails the refused batches whole, and no other', async (t) => {
  const faults = await faultsOver(async (seed) => {
    const { written, results } = await runWithRefusals(seed, slowLink, false);

    deepStrictEqual(
      written,
      results.flatMap(({ records }) => (records.every(isGood) ? records : [])),
    );
    ok(results.every(({ records, error }) => records.every(isGood) || error.refusedRecords.length > 0));
  });

  t.strictSame(faults, []);
});

test('with refused records and lost replies, none is written twice or out of order, and no result lies', async (t) => {
  const faults = await faultsOver(async (seed) => {
    const { written, results } = await runWithRefusals(seed, faultyLink, true);

    ok(
      written.every((record, place) => record > (written[place - 1] ?? 0)),
      `written: ${written.join()}`,
    );

    for (const { records, error } of results.filter((result) => result.error?.outcome !== 'unknown')) {
      deepStrictEqual(
        records.filter((record) => written.includes(record)),
        error ? [] : records.filter(isGood),
      );
    }
  });

  t.strictSame(faults, []);
});

test('lost replies cost no good record, as long as each batch keeps one', async (t) => {
  const faults = await faultsOver(async (seed) => {
    const { written, results } = await runWithRefusals(seed, faultyLink, true, 1);

    deepStrictEqual(
      written,
      results.flatMap(({ records }) => records.filter(isGood)),
    );
    ok(results.every(({ error }) => error === undefined));
  });

  t.strictSame(faults, []);
});

// Telling a retry from a new batch.

import { test } from 'tap';
import { MAX_PRODUCERS, ProducerTable } from '../../src/partition/producer-table.js';

const NOW_MS = 1_000_000;

function write(table, producerId, firstSequence, { producerEpoch = 0, appendTimeMs = NOW_MS } = {}) {
  const records = {
    producerId,
    producerEpoch,
    firstSequence,
    recordCount: 2,
    baseOffset: 100 + firstSequence,
    appendTimeMs,
  };

  table.record({ index: 1, flush: true, records });
}

function verdict(table, producerId, firstSequence, { epoch = 0, retryAgeMs, recordCount = 2 } = {}) {
  try {
    return (
      table.findOriginal({ producerId, epoch, firstSequence, retryAgeMs }, recordCount, NOW_MS)?.baseOffset ??
      'new'
    );
  } catch (error) {
    return `${error.reason}, ${error.outcome}`;
  }
}

test('a whole window of batches is remembered, also through a checkpoint', (t) => {
  const original = new ProducerTable();

  for (let sequence = 0; sequence < 34; sequence += 2) {
    write(original, 7n, sequence);
  }

  for (const table of [original, ProducerTable.fromSnapshot(original.snapshot())]) {
    t.same(
      [0, 2, 32, 34, 36].map((sequence) => verdict(table, 7n, sequence)),
      ['SEQUENCE_FORGOTTEN, unknown', 102, 132, 'new', 'SEQUENCE_GAP, not-written'],
    );
    t.equal(
      verdict(table, 7n, 32, { recordCount: 3 }),
      'SEQUENCE_FORGOTTEN, unknown',
      'another batch is no retry',
    );
  }

  t.end();
});

test('a new epoch starts at 0 and fences the old one', (t) => {
  const table = new ProducerTable();

  write(table, 7n, 0);
  t.equal(verdict(table, 7n, 2, { epoch: 1 }), 'SEQUENCE_GAP, not-written');
  t.equal(verdict(table, 7n, 0, { epoch: 1 }), 'new');
  write(table, 7n, 0, { producerEpoch: 1 });
  t.equal(verdict(table, 7n, 2), 'SEQUENCE_FORGOTTEN, unknown');
  t.end();
});

test('100,000 short-lived producers leave the table bounded and a live one untouched', (t) => {
  const table = new ProducerTable();
  let sequence = 0;

  for (let id = 1; id <= 100_000; id += 1) {
    write(table, BigInt(1000 + id), 0, { appendTimeMs: NOW_MS - 60_000 });

    if (id % 1000 === 0) {
      write(table, 7n, sequence);
      sequence += 2;
    }
  }

  t.equal(table.snapshot().producers.length, MAX_PRODUCERS);
  t.equal(verdict(table, 7n, sequence - 30), 100 + sequence - 30);
  t.equal(
    verdict(table, 1001n, 0, { retryAgeMs: 61_000 }),
    'SEQUENCE_FORGOTTEN, unknown',
    'no silent duplicate',
  );
  t.equal(verdict(table, 8n, 0, { retryAgeMs: 1000 }), 'new', 'a retry from after the last eviction is safe');
  t.equal(
    verdict(table, 1001n, 2),
    'SEQUENCE_GAP, not-written',
    'an evicted producer is told to raise its epoch',
  );
  t.end();
});

// Thin clients' writes that share a batch each get their own outcome.

import { test } from 'tap';
import { TowpathError } from '../../src/base/error.js';
import { ProxyProducer } from '../../src/broker/write/proxy-producer.js';
import { scanPlaced } from '../../src/record/placed-batch.js';
import { joinRecords } from '../../src/record/scan.js';

/** Three writes of one turn, and what the sender is given. */
function share() {
  const sent = [];
  const outcomes = [];
  const deferred = [];
  const proxy = new ProxyProducer({ defer: (work) => deferred.push(work) }, 1, {
    send: (batch, _, completion) => sent.push({ count: batch.recordCount, completion }),
  });

  for (const place of [0, 1, 2]) {
    proxy.addToShare({
      batch: scanPlaced(joinRecords([Buffer.alloc(0)]), 0),
      resolve: ({ baseOffset }) => (outcomes[place] = baseOffset),
      reject: ({ reason, outcome, refusedRecords }) =>
        (outcomes[place] = { reason, outcome, refusedRecords }),
    });
  }

  deferred.forEach((work) => work());

  return { sent, outcomes };
}

const refusal = (outcome) => new TowpathError('UNINSPECTABLE_VALUE', 'No.', { outcome, refusedRecords: [1] });

test('each write gets its own offset', async (t) => {
  const { sent, outcomes } = share();

  sent[0].completion.resolve({ baseOffset: 7 });
  t.strictSame([sent.length, outcomes], [1, [7, 8, 9]]);
});

test('after a refusal, each write is sent by itself', async (t) => {
  const { sent, outcomes } = share();

  sent[0].completion.reject(refusal('not-written'));
  t.strictSame([sent.map(({ count }) => count), outcomes], [[3, 1, 1, 1], []]);
});

test('a refusal of a batch that may have been written blames no record, and nothing is sent again', async (t) => {
  const { sent, outcomes } = share();

  sent[0].completion.reject(refusal('unknown'));
  t.equal(sent.length, 1);
  t.strictSame(
    outcomes,
    [0, 1, 2].map(() => ({ reason: 'UNAVAILABLE', outcome: 'unknown', refusedRecords: [] })),
  );
});

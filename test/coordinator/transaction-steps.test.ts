// What each request makes of a transactional id, with the races that the coordinator must get right.

import { test } from 'tap';
import {
  add,
  end,
  finish,
  init,
  producerOf,
  timeOut,
  verify,
} from '../../src/coordinator/transactions/steps.js';
import { Phase } from '../../src/gen/towpath/internal/v1/transaction_pb.js';

const FIRST = { id: 7n, epoch: 0 };
const SECOND = { id: 7n, epoch: 1 };
const ABORTED = { reason: 'TRANSACTION_ABORTED' };
const FENCED = { reason: 'PRODUCER_FENCED' };

const begin = (known?, producerId = 7n, resumes?) =>
  init('job', known, { producerId, timeoutMs: 1000, resumes });
const open = () => add(begin(), FIRST, [65_536], 10n);
const commit = (known, producer) => end(known, { producer, commits: true, nextProducerId: producer.id }, 99n);

test('a commit that is repeated is answered again, and a late one cannot end the next transaction', async (t) => {
  const committed = finish(commit(open(), FIRST));
  const next = add(committed, SECOND, [65_537], 20n);

  t.equal(commit(committed, FIRST), committed);
  t.match(next, { phase: Phase.OPEN, serial: 20n, partitions: [65_537n] });
  t.throws(() => commit(next, FIRST), ABORTED);
  t.throws(() => add(next, FIRST, [65_536], 30n), ABORTED, 'nor can a late write join it');
});

test('a late copy of an init does not make a commit pass for aborted', async (t) => {
  const committed = finish(commit(open(), FIRST));

  for (const resumes of [undefined, { id: 7n }]) {
    const disturbed = begin(committed, 7n, resumes);

    t.equal(commit(disturbed, FIRST), disturbed);
    t.throws(() => commit(disturbed, SECOND), ABORTED);
  }
});

test('a producer that has timed out cannot commit the rest as if it were the whole', async (t) => {
  const aborted = finish(timeOut(open()));

  t.throws(() => add(aborted, FIRST, [65_537], 20n), ABORTED);
  t.throws(() => commit(aborted, FIRST), ABORTED);
  t.strictSame(producerOf(begin(aborted, 9n, FIRST)), SECOND, 'and goes on under the next epoch');
});

test('a newcomer aborts what is open, and the former producer never gets the id back', async (t) => {
  const taken = begin(open(), 8n);

  t.match(taken, { phase: Phase.ABORTING, writerId: 7n, producer: { id: 8n } });
  t.throws(() => commit(finish(taken), FIRST), FENCED);
  t.throws(() => begin(finish(taken), 7n, { id: 7n }), FENCED);
});

test('a client that adds its partitions first cannot write to another, or after the end', async (t) => {
  const known = open();
  const ended = finish(end(known, { producer: FIRST, commits: false }, 99n));

  t.equal(verify(known, FIRST, 65_536), known);
  t.throws(() => verify(known, FIRST, 65_537), /Add it first/);
  t.throws(() => verify(ended, FIRST, 65_536), /Add it first/);
  t.throws(() => end(ended, { producer: FIRST, commits: true }, 99n), /none can be ended/);
});

test('a Kafka client whose epochs are used up gets a new producer id, also when it asks twice', async (t) => {
  const last = { id: 7n, epoch: 32_765 };
  const request = { producer: last, commits: true, nextProducerId: 9n };
  const committed = finish(end(add({ ...begin(), producer: last }, last, [65_536], 10n), request, 99n));

  t.strictSame(producerOf(committed), { id: 9n, epoch: 0 });
  t.equal(end(committed, request, 99n), committed);
});

test('a timeout is at most 15 minutes', async (t) => {
  t.throws(() => init('job', undefined, { producerId: 7n, timeoutMs: 900_001 }), /15 minutes, not 900001 ms/);
});

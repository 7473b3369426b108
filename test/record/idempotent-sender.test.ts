// Stories of one producer and one partition, in which the test decides the fate of every attempt.

import { test } from 'tap';
import { Deferred } from '../../src/base/deferred.js';
import { TowpathError } from '../../src/base/error.js';
import { IdempotentSender, MAX_BATCHES_IN_FLIGHT } from '../../src/record/idempotent-sender.js';
import { FakeClock } from '../sim/fake-clock.js';
import { ModelLeader } from './model-leader.js';

const CONNECTION_LOST = new TowpathError('UNAVAILABLE', 'The connection was lost.', { outcome: 'unknown' });
const NO_LEADER = new TowpathError('NO_LEADER', 'The partition has no leader.');

class Story {
  clock = new FakeClock();
  leader = new ModelLeader();
  inFlight = [];

  /** Every attempt, as `id epoch:sequence`. */
  attempts = [];

  /** By id: the receipt, or `REASON outcome`. */
  results = {};

  sender = new IdempotentSender(this.clock, 7n, (batch, sequence, reply) => {
    this.attempts.push(`${batch.id} ${sequence.epoch}:${sequence.firstSequence}`);
    this.inFlight.push({ batch, sequence, reply });
  });

  /** Each batch has two records. */
  send(id, { timeoutMs = 10_000, isRefused = false } = {}) {
    const completion = new Deferred();
    const sent = completion.promise;

    this.sender.send({ id, recordCount: 2, isRefused }, { timeoutMs }, completion);
    sent.then(
      (receipt) => (this.results[id] = receipt),
      (error) => (this.results[id] = `${error.reason} ${error.outcome}`),
    );

    return sent;
  }

  async take(id) {
    const find = () => this.inFlight.findIndex(({ batch }) => batch.id === id);

    await this.clock.until(() => find() !== -1);

    return this.inFlight.splice(find(), 1)[0];
  }

  async deliver(id) {
    const { batch, sequence, reply } = await this.take(id);

    try {
      reply.resolve(this.leader.append(batch, sequence));
    } catch (error) {
      reply.reject(error);
    }

    await this.clock.advance(0);
  }

  async loseReply(id) {
    const { batch, sequence, reply } = await this.take(id);

    this.leader.append(batch, sequence);
    reply.reject(CONNECTION_LOST);
    await this.clock.advance(0);
  }

  /** The attempt never reaches the leader. */
  async fail(id, error) {
    (await this.take(id)).reply.reject(error);
    await this.clock.advance(0);
  }

  async deliverTheRest() {
    await this.clock.advance(100);

    while (this.inFlight.length > 0) {
      await this.deliver(this.inFlight[0].batch.id);
    }
  }
}

test('batches are pipelined, and numbered by their records in call order', async (t) => {
  const story = new Story();

  ['a', 'b', 'c'].forEach((id) => story.send(id));
  t.strictSame(story.attempts, ['a 0:0', 'b 0:2', 'c 0:4']);

  await story.deliverTheRest();
  t.strictSame(story.results, { a: 0, b: 1, c: 2 });
});

test('one timer serves all batches, each by its own deadline, and lapses when the sender is idle', async (t) => {
  const story = new Story();

  story.send('a');
  await story.deliverTheRest();
  story.send('b');
  story.send('c');
  await story.deliver('b');
  t.equal(story.clock.pendingCount, 1);

  await story.clock.advance(9999);
  t.strictSame(story.results, { a: 0, b: 1 });

  await story.clock.advance(1);
  t.strictSame([story.results.c, story.clock.pendingCount], ['TIMED_OUT unknown', 0]);
});

test('an attempt may end before it returns, and a completion may send the next batch', (t) => {
  const leader = new ModelLeader();
  const sender = new IdempotentSender(new FakeClock(), 7n, (batch, sequence, completion) =>
    completion.resolve(leader.append(batch, sequence)),
  );
  const refused = [];

  function sendFrom(id) {
    if (id < 20_000) {
      sender.send(
        { id, recordCount: 1, isRefused: id === 5 },
        { timeoutMs: 1000 },
        { resolve: () => sendFrom(id + 1), reject: () => sendFrom(id + refused.push(id)) },
      );
    }
  }

  sendFrom(0);
  t.strictSame([leader.written.length, leader.written.at(-1), refused], [19_999, 19_999, [5]]);
  t.end();
});

test('after a lost reply the batch is sent again as it was, with its age, and written once', async (t) => {
  const story = new Story();

  story.send('a');
  t.equal(story.inFlight[0].sequence.retryAgeMs, undefined);

  await story.clock.advance(30);
  await story.loseReply('a');
  await story.clock.until(() => story.inFlight.length > 0);
  t.strictSame(story.inFlight[0].sequence, { producerId: 7n, epoch: 0, firstSequence: 0, retryAgeMs: 35 });

  await story.deliver('a');
  t.strictSame([story.results, story.leader.written], [{ a: 0 }, ['a']]);
});

test('after a failure nothing is sent until all attempts have ended, and then the oldest goes alone', async (t) => {
  const story = new Story();

  ['a', 'b'].forEach((id) => story.send(id));
  await story.fail('a', NO_LEADER);
  story.send('c');
  await story.clock.advance(1000);
  t.strictSame(story.attempts, ['a 0:0', 'b 0:2']);

  await story.fail('b', NO_LEADER);
  await story.clock.advance(1000);
  t.strictSame(story.attempts.slice(2), ['a 0:0']);

  await story.deliver('a');
  t.strictSame(story.attempts.slice(3), ['b 0:2', 'c 0:4']);
});

test('a batch that overtakes another is sent again in the same epoch', async (t) => {
  const story = new Story();

  ['a', 'b'].forEach((id) => story.send(id));
  await story.deliver('b');
  await story.deliverTheRest();

  t.strictSame([story.attempts.at(-1), story.leader.written], ['b 0:2', ['a', 'b']]);
});

test('a refused batch fails alone, and those after it go on in a new epoch', async (t) => {
  const story = new Story();

  ['a', 'b', 'c', 'd'].forEach((id) => story.send(id, { isRefused: id === 'b' }));
  await story.deliverTheRest();
  story.send('e');
  await story.deliverTheRest();

  t.strictSame(story.results, { a: 0, b: 'RECORD_TOO_LARGE not-written', c: 1, d: 2, e: 3 });
  t.strictSame(story.attempts.slice(-3), ['c 1:0', 'd 1:2', 'e 1:4']);
});

test('a batch of unknown outcome is never numbered again', async (t) => {
  const story = new Story();

  ['a', 'b', 'c'].forEach((id) => story.send(id));
  await story.loseReply('a');
  await story.deliver('b');
  await story.fail('c', NO_LEADER);

  // The leader forgets the producer, so the retry of a later batch looks like a gap.
  await story.deliver('a');
  await story.loseReply('c');
  story.send('d');
  Object.assign(story.leader, { nextSequence: 0, remembered: [] });
  await story.deliverTheRest();

  t.strictSame(story.results, { a: 0, b: 1, c: 'SEQUENCE_GAP unknown', d: 3 });
  t.strictSame(story.leader.written, ['a', 'b', 'c', 'd']);
  t.strictSame(new Set(story.attempts.filter((attempt) => attempt.startsWith('c'))), new Set(['c 0:4']));
});

test('a refusal after an attempt of unknown outcome is itself of unknown outcome', async (t) => {
  const story = new Story();

  story.send('a');
  await story.loseReply('a');
  await story.fail('a', new TowpathError('TOPIC_NOT_FOUND', 'No such topic.'));

  t.strictSame(story.results, { a: 'TOPIC_NOT_FOUND unknown' });
});

test('a timeout is of unknown outcome only for a batch that may have been written', async (t) => {
  const story = new Story();

  story.send('flying', { timeoutMs: 50 });
  story.send('refused', { timeoutMs: 40 });
  await story.fail('refused', NO_LEADER);
  story.send('unsent', { timeoutMs: 40 });
  await story.clock.advance(50);

  t.strictSame(story.results, {
    flying: 'TIMED_OUT unknown',
    refused: 'TIMED_OUT not-written',
    unsent: 'TIMED_OUT not-written',
  });
});

test('a timeout names what the attempts failed on, and later batches still go through', async (t) => {
  const story = new Story();
  const sent = story.send('a', { timeoutMs: 3 });

  await story.fail('a', NO_LEADER);
  await t.rejects(story.clock.run(sent), { reason: 'TIMED_OUT', message: /has no leader/ });
  t.equal(story.clock.pendingCount, 0);

  story.send('b');
  await story.deliverTheRest();
  t.strictSame([story.attempts.at(-1), story.leader.written], ['b 1:0', ['b']]);
});

test('the window counts from the oldest unsettled batch, so the leader still remembers that one', async (t) => {
  const story = new Story();
  const ids = Array.from({ length: 40 }, (_, number) => `batch${number}`);

  ids.forEach((id) => story.send(id));

  const oldest = await story.take(ids[0]);

  story.leader.append(oldest.batch, oldest.sequence);
  await story.deliverTheRest();
  t.equal(story.attempts.length, MAX_BATCHES_IN_FLIGHT);

  oldest.reply.reject(CONNECTION_LOST);
  await story.deliverTheRest();
  t.strictSame([story.results[ids[0]], story.leader.written], [0, ids]);
});

test('an abort fails every batch with its own outcome, and sends no more', async (t) => {
  const story = new Story();

  ['a', 'b'].forEach((id) => story.send(id));
  await story.fail('b', NO_LEADER);
  story.sender.abort(new TowpathError('CLOSED', 'Closed.'));
  await story.fail('a', CONNECTION_LOST);

  t.strictSame(story.results, { a: 'CLOSED unknown', b: 'CLOSED not-written' });
  t.strictSame([story.attempts.length, story.clock.pendingCount], [2, 0]);
});

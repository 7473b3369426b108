// `producer.transaction`, against a simulated cluster.

import { test } from 'tap';
import { Deferred } from '../../src/base/deferred.js';
import { TowpathError } from '../../src/base/error.js';
import { leaderOf, numbers, SimCluster, watch } from '../sim/sim-cluster.js';
import { recordsOf, requestsTo, valuesIn } from './stories.js';

/** Begins a transaction that has written a value, and stays open until `end` is called. */
async function openTransaction(producer, topic, value) {
  const written = new Deferred();
  const gate = new Deferred();
  const ended = producer.transaction(async (tx) => {
    written.resolve(await tx.send(topic, { value }));
    await gate.promise;
  });

  await Promise.race([written.promise, ended]);

  return { end: () => (gate.resolve(), ended) };
}

/** Until the function that it returns is called, every node carries out commits, and their answers are lost. */
function loseCommitAnswers(cluster, count = Infinity) {
  let left = count;

  for (const id of cluster.ids) {
    const { api } = cluster.machine(id).process.node;
    const serve = api.commitTransaction.bind(api);

    api.commitTransaction = async (call, request) => {
      const response = await serve(call, request);

      if (left-- > 0) {
        throw new TowpathError('UNAVAILABLE', 'The answer was lost.', { outcome: 'unknown' });
      }

      return response;
    };
  }

  return () => (left = 0);
}

test('transactions', (t) =>
  SimCluster.run({ nodes: 3 }, async (cluster, client) => {
    let topicCount = 0;

    /** The markers follow a commit's answer. */
    const read = (topic) => cluster.sleep(200).then(() => valuesIn(client, topic));

    async function story(name, tell) {
      const topic = await client.admin.createTopic({ name: `topic-${topicCount++}` });

      await t.test(name, (t) => tell(t, topic.name));
    }

    await story('a return commits every send, awaited or not, and gives its value', async (t, topic) => {
      const producer = client.producer({ acks: 0, compression: 'gzip' });
      const long = 'b'.repeat(500);

      await client.admin.createTopic({ name: 'ledger', partitions: 2 });

      const value = await producer.transaction(async (tx) => {
        const { offset, durability } = await tx.send(topic, { value: 'a' });

        t.strictSame(await read(topic), []);
        void tx.send(topic, { value: long });
        void tx.sendBatch('ledger', recordsOf(['c', 'd']), { partition: 1 });

        return [offset, durability.holders];
      });

      t.strictSame(value, [0, 'majority']);
      t.strictSame(
        [await read(topic), await read('ledger')],
        [
          ['a', long],
          ['c', 'd'],
        ],
      );
    });

    await story(
      "a throw aborts, and leaves the producer's plain sends and next transaction alone",
      async (t, topic) => {
        const producer = client.producer();
        const thrown = new RangeError('No.');
        let unawaited;
        let plain;

        const aborted = producer.transaction(async (tx) => {
          await tx.send(topic, { value: 'stored' });
          plain = producer.send(topic, { value: 'plain' });
          unawaited = tx.send(topic, { value: 'on its way' });
          await new Promise((resolve) => process.nextTick(resolve));
          void tx.send(topic, { value: 'unsent' });
          throw thrown;
        });

        t.equal(await aborted.catch((error) => error), thrown);
        await t.rejects(unawaited, { reason: 'TRANSACTION_ABORTED' });
        await t.resolves(plain);
        await producer.transaction((tx) => tx.send(topic, { value: 'next' }));
        t.strictSame(await read(topic), ['plain', 'next']);
      },
    );

    await story(
      'an abort during the lookup of a topic loses no send of the next transaction',
      async (t, topic) => {
        const producer = client.producer();
        const slow = new Deferred();
        const { router } = client;
        const locate = router.locate.bind(router);

        router.locate = (name, ...rest) =>
          (name === topic ? slow.promise : Promise.resolve()).then(() => locate(name, ...rest));
        t.teardown(() => delete router.locate);

        await t.rejects(
          producer.transaction((tx) => {
            void tx.send(topic, { value: 'aborted' });
            throw new Error('No.');
          }),
        );
        await producer.transaction((tx) => {
          void tx.send(topic, { value: 'next' });
          slow.resolve();
        });
        t.strictSame(await read(topic), ['next']);
      },
    );

    await story('any send that fails aborts, even if it is caught or not awaited', async (t, topic) => {
      const producer = client.producer();

      await client.admin.createTopic({ name: 'prices', cleanup: 'compact' });

      for (const [fail, reason, message] of [
        [(tx) => void tx.send('absent', { value: 'x' }), 'TOPIC_NOT_FOUND', /absent/],
        [(tx) => tx.send('prices', { value: 'x' }).catch(() => {}), 'KEY_REQUIRED', /key/],
        [(tx) => void tx.sendBatch(topic, [{ value: 17 }]), 'INVALID_ARGUMENT', /string or bytes/],
        [(tx) => void tx.send(topic, { idempotencyKey: 'k' }), 'INVALID_ARGUMENT', /in a transaction cannot/],
        [
          (tx) => tx.sendBatch(topic, [{}, { deliverAt: new Date(2020, 0) }]),
          'INVALID_ARGUMENT',
          /in a transaction cannot/,
        ],
        [(tx) => tx.send(topic, 5).catch(() => tx.send(topic, {})), 'TRANSACTION_ABORTED', /failed.*invalid/],
      ]) {
        const work = (tx) => tx.send(topic, { value: 'aborted' }).then(() => fail(tx));

        await t.rejects(producer.transaction(work), { reason, message, outcome: 'not-written' });
      }

      await producer.transaction((tx) => tx.send(topic, { value: 'last' }));
      t.strictSame(await read(topic), ['last']);
    });

    await story(
      'they run one at a time, each with one call, and none takes a send after its end',
      async (t, topic) => {
        const producer = client.producer();
        const [inits, commits] = ['initTransactions', 'commitTransaction'].map((name) =>
          requestsTo(cluster, name),
        );
        const ended = await producer.transaction((tx) => tx);

        await Promise.all(
          ['a', 'b', 'c'].map((name) =>
            producer.transaction(async (tx) => {
              await tx.send(topic, { value: `${name}1` });
              await t.rejects(ended.send(topic, { value: 'late' }), { reason: 'CLOSED' });
              await tx.send(topic, { value: `${name}2` });
            }),
          ),
        );

        t.strictSame(await read(topic), ['a1', 'a2', 'b1', 'b2', 'c1', 'c2']);
        t.strictSame([inits.length, commits.length], [1, 3]);
      },
    );

    await story('one that is awaited inside another fails in time', async (t) => {
      const producer = client.producer({ transactionTimeoutMs: 1000 });

      await t.rejects(
        producer.transaction(() => producer.transaction(() => t.fail('it ran'))),
        { reason: 'TIMED_OUT', message: /inside another/ },
      );
      t.equal(await producer.transaction(() => 'free'), 'free');
    });

    await story('a later producer with the same id fences the earlier for good', async (t, topic) => {
      const [earlier, later] = [1, 2].map(() => client.producer({ transactionalId: 'outbox' }));
      const open = await openTransaction(earlier, topic, 'earlier');

      t.match((await client.admin.describeTopic(topic)).partitions, [
        { openTransaction: { transactionalId: 'outbox', firstOffset: 0, startTime: Date } },
      ]);

      await later.transaction((tx) => tx.send(topic, { value: 'later' }));
      await t.rejects(open.end(), { reason: 'PRODUCER_FENCED', outcome: 'not-written' });
      await t.rejects(
        earlier.transaction(() => t.fail('it ran')),
        { reason: 'PRODUCER_FENCED' },
      );
      await later.transaction((tx) => tx.send(topic, { value: 'still' }));
      t.strictSame(await read(topic), ['later', 'still']);
      t.equal((await client.admin.describeTopic(topic)).partitions[0].openTransaction, null);
    });

    await story('one that stays open for too long is aborted, and the next goes on', async (t, topic) => {
      const producer = client.producer({ transactionTimeoutMs: 1000 });
      const open = await openTransaction(producer, topic, 'slow');

      await producer.send(topic, { value: 'plain' });
      await cluster.until(async () => (await read(topic)).length > 0, 15_000, 500);
      await t.rejects(open.end(), { reason: 'TRANSACTION_ABORTED', outcome: 'not-written' });
      await producer.transaction((tx) => tx.send(topic, { value: 'next' }));
      t.strictSame(await read(topic), ['plain', 'next']);
    });

    await story(
      'a commit whose answer is lost is repeated, and says so if it stays unknown',
      async (t, topic) => {
        const producer = client.producer({ timeoutMs: 1000 });
        const write = (value) => producer.transaction((tx) => tx.send(topic, { value }));

        await write('first');
        loseCommitAnswers(cluster, 2);
        await write('repeated');

        const stop = loseCommitAnswers(cluster);

        await t.rejects(write('in doubt'), { reason: 'TIMED_OUT', outcome: 'unknown' });
        stop();
        await write('next');
        t.strictSame(await read(topic), ['first', 'repeated', 'in doubt', 'next']);
      },
    );

    await story('a commit sends the batch that waits behind two others at once', async (t, topic) => {
      const producer = client.producer();
      const large = { value: 'x'.repeat(200_000) };
      const attempts = [];

      await producer.transaction((tx) => tx.send(topic, { value: 'first' }));

      const { dispatcher } = producer.transactions.path;
      const append = dispatcher.append.bind(dispatcher);

      dispatcher.append = (...args) => (attempts.push(cluster.clock.monotonicMs()), append(...args));
      await producer.transaction((tx) => void tx.sendBatch(topic, [large, large, large]));
      t.strictSame(attempts, Array(3).fill(attempts[0]));
    });

    await story(
      'close waits for the transactions that were begun, and aborts one that it cuts short',
      async (t, topic) => {
        const [patient, hasty] = [client.producer(), client.producer()];
        const open = await openTransaction(patient, topic, 'open');
        const queued = patient.transaction((tx) => tx.send(topic, { value: 'queued' }));
        const closed = watch(patient.close());

        await t.rejects(
          patient.transaction(() => {}),
          { reason: 'CLOSED' },
        );
        await cluster.sleep(100);
        t.notOk(closed.isSettled);
        await Promise.all([open.end(), queued, closed.promise]);

        const cut = await openTransaction(hasty, topic, 'cut');

        await hasty.close({ timeoutMs: 10 });
        await t.rejects(cut.end(), { reason: 'CLOSED', outcome: 'not-written' });
        await client.producer().send(topic, { value: 'plain' });
        t.strictSame(await read(topic), ['open', 'queued', 'plain']);
      },
    );

    await story(
      'a client that closes aborts before it hangs up, and never what a successor has open',
      async (t, topic) => {
        const leaving = await cluster.connect();
        const successor = client.producer({ transactionalId: 'relay' });

        await openTransaction(leaving.producer(), topic, 'cut');
        await openTransaction(leaving.producer({ transactionalId: 'relay' }), topic, 'fenced');

        const open = await openTransaction(successor, topic, 'kept');

        await leaving.close({ signal: AbortSignal.abort() });
        await open.end();
        t.strictSame(await read(topic), ['kept']);
      },
    );

    await story('one goes on through added partitions and the death of a leader', async (t, topic) => {
      const values = numbers(9);

      await client.producer().transaction(async (tx) => {
        const send = (some) =>
          tx.sendBatch(
            topic,
            some.map((value) => ({ key: value, value })),
          );

        await send(values.slice(0, 3));
        await client.admin.alterTopic({ name: topic, partitions: 2 });
        await send(values.slice(3, 6));
        cluster.kill(await leaderOf(client, topic));
        await send(values.slice(6));
      });
      await cluster.until(async () => (await read(topic)).length >= values.length);
      t.strictSame((await read(topic)).toSorted(), values);
    });

    await t.test('options and work of the wrong kind are refused', async (t) => {
      t.throws(() => client.producer({ transactionalId: '' }), /1 to 1024 bytes/);
      t.throws(() => client.producer({ transactionTimeoutMs: 900_001 }), /from 1 to 900000/);
      await t.rejects(client.producer().transaction(), /work must be a function/);
    });
  }));

// What a small send costs the SDK, in timers, turns of the event loop, requests and probes.

import { promiseHooks } from 'node:v8';
import { test } from 'tap';
import { openClient } from '../../src/client/client.js';
import { LinkWatch, Ticker } from '../../src/client/connection/link-watch.js';
import { FakeClock } from '../sim/fake-clock.js';
import { FakeRandom } from '../sim/fake-random.js';

/** A producer whose node answers only when the test calls `answer`, and costs nothing itself. */
async function producerOn(partitionCount, options = {}) {
  const clock = new FakeClock();
  const requests = [];
  const leaders = Array.from({ length: partitionCount }, () => 1);
  let listener;

  const channel = {
    isBroken: false,
    unary: async () => ({
      nodeId: 1,
      clusterId: 'c',
      addresses: {},
      leaders,
      maxMessageBytes: 1000,
      takesCompression: true,
      featureLevel: 2,
    }),
    pipeline(_method, _signal, given) {
      listener = given;

      return (request) => requests.push(request);
    },
  };

  function answer({ requestId, batches }) {
    const results = batches.map(({ sequence }) => ({
      leader: 1,
      partitionCount,
      result: { case: 'appended', value: { baseOffset: sequence.firstSequence } },
    }));

    listener.onResponse({ requestId, results });
  }

  const client = await openClient({ clock, random: new FakeRandom(1), transport: () => channel }, {});
  const producer = client.producer(options);
  const first = producer.send('orders', {}, { partition: 0 });

  await clock.until(() => requests.length > 0);
  answer(requests.pop());
  await first;

  return { clock, producer, requests, answer };
}

test('a lone send leaves in its own turn, and costs one promise and no timer', async (t) => {
  const { clock, producer, requests, answer } = await producerOn(1);
  const timerCount = clock.pendingCount;
  let promiseCount = 0;
  const sends = [];

  await new Promise((resolve) =>
    setImmediate(() => {
      const stopCounting = promiseHooks.onInit(() => (promiseCount += 1));

      sends.push(producer.send('orders', { value: 'paid' }));
      process.nextTick(() => {
        const added = clock.pendingCount - timerCount;

        answer(requests.pop());
        stopCounting();
        resolve(t.equal(added, 0));
      });
    }),
  );

  t.equal(promiseCount, 1);
  t.match(await Promise.all(sends), [{ offset: 1 }]);
});

test('behind a request in flight, the sends of a whole turn share the next, which may be answered first', async (t) => {
  const { clock, producer, requests, answer } = await producerOn(4);
  const sends = [];

  for (const partition of [0, 1, 2, 3]) {
    sends.push(producer.send('orders', {}, { partition }));
    await new Promise((resolve) => process.nextTick(resolve));
  }

  await clock.advance(0);
  t.strictSame(
    requests.map(({ batches }) => batches.map(({ partition }) => partition)),
    [[0], [1, 2, 3]],
  );

  requests.toReversed().forEach(answer);
  t.match(await Promise.all(sends), [{ offset: 1 }, { offset: 0 }, { offset: 0 }, { offset: 0 }]);
});

test('a request holds no more batches than a node takes', async (t) => {
  const { clock, producer, requests } = await producerOn(5000);

  for (let partition = 0; partition < 5000; partition += 1) {
    void producer.send('orders', {}, { partition });
  }

  await clock.advance(0);
  t.strictSame(
    requests.map(({ batches }) => batches.length <= 4096),
    [true, true],
  );
});

test('a request holds no more scheduled records than a response has room for, however well they compress', async (t) => {
  const { clock, producer, requests } = await producerOn(4, { compression: 'gzip' });

  for (const partition of [0, 1, 2, 3]) {
    void producer.sendBatch('orders', Array(12_000).fill({ deliverAt: new Date(2020, 0) }), { partition });
  }

  await clock.advance(0);
  t.strictSame(
    requests.map(({ batches }) => batches.length),
    [2, 2],
  );
});

test('busy connections share one timer, and only one whose answer is late is probed', async (t) => {
  const clock = new FakeClock();
  const ticker = new Ticker(clock);
  const socket = { destroyed: false, bytesRead: 0, bytesWritten: 0 };
  const probed = new Set();
  const [prompt, late] = ['prompt', 'late'].map((name) => {
    const watch = new LinkWatch(clock, ticker, { probe: async () => probed.add(name).size > 0 });

    watch.attach(socket);
    watch.beginStream();
    watch.noteRequest();

    return watch;
  });

  for (let round = 0; round < 10; round += 1) {
    socket.bytesRead += 10_000;
    prompt.noteAnswers(1);
    prompt.noteRequest();
    late.noteRequest();
    await clock.advance(100);
  }

  t.strictSame([[...probed], clock.pendingCount], [['late'], 1]);
});

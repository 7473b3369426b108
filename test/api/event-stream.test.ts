// Server-sent events from a stand-in for the broker, for what a real one takes long to bring about.

import { once } from 'node:events';
import { create } from '@bufbuild/protobuf';
import { test } from 'tap';
import { HttpServer } from '../../src/api/http/server.js';
import { Traffic } from '../../src/api/traffic/traffic.js';
import { TowpathError } from '../../src/base/error.js';
import { MIB } from '../../src/base/units.js';
import { abortReason } from '../../src/base/wait.js';
import { RawReadResponseSchema } from '../../src/gen/towpath/internal/v1/raw_pb.js';
import { BatchWriter, MeasuredRecord } from '../../src/record/encode.js';
import { eventually } from '../e2e/process-cluster.js';
import { FakeClock } from '../sim/fake-clock.js';
import { FakeLogger } from '../sim/fake-logger.js';
import { openStream } from './event-client.js';

/** Each read opens one partition, and is then the test's to send on. */
async function serverWith(t) {
  const clock = new FakeClock();
  const reads = [];
  const failures = [];
  const api = {
    async read({ signal }, request, sink) {
      const send = (fields) => sink.send(create(RawReadResponseSchema, fields));
      const left = once(signal, 'abort');

      if (failures.length > 0) {
        throw failures.shift();
      }

      reads.push({ request, send, signal });
      await send({ opened: [{ topicId: 9 }] });
      await left;
      throw abortReason(signal);
    },
  };
  const options = { logger: new FakeLogger(), hostNames: 'any', traffic: new Traffic(clock) };
  const server = new HttpServer(Promise.resolve(api), options);
  const address = `127.0.0.1:${await server.listen('127.0.0.1:0')}`;

  t.teardown(() => server.close());

  return {
    clock,
    reads,
    failures,
    address,
    open: (headers?) => openStream(t, address, '/v1/topics/orders/messages', headers),
  };
}

test('a quiet stream has comments, and a client that leaves ends its read and its timer', async (t) => {
  const { clock, reads, open } = await serverWith(t);
  const stream = await open();

  await stream.next();
  await clock.advance(15_000);
  t.strictSame(await stream.next(), { comment: 'keep-alive' });
  await reads[0].send({ stale: true });
  await reads[0].send({ stale: false });
  t.strictSame([await stream.next(), await stream.next()], [{ comment: 'stale' }, { comment: 'fresh' }]);

  stream.close();
  await t.resolves(eventually(() => reads[0].signal.aborted && clock.pendingCount === 0));
});

test('a failure that may pass has a status for a new stream, and none for one that resumes', async (t) => {
  const { failures, open } = await serverWith(t);
  const { id } = await (await open()).next();
  const failure = new TowpathError('THROTTLED', 'Later.\ndata: 1', { retryAfterMs: 2500 });

  failures.push(failure, failure);
  t.match(await open(), { status: 429, headers: { 'retry-after': '3' } });

  const resumed = await open({ 'last-event-id': id });

  t.strictSame(await resumed.next(), { comment: 'THROTTLED "Later.\\ndata: 1"', retry: '2500' });
  t.equal(await resumed.next(), undefined);
});

test('the id of 1,024 partitions with a trillion messages each fits in a request', async (t) => {
  const { reads, open } = await serverWith(t);
  const stream = await open();
  const all = Array.from({ length: 1024 }, (_, partition) => ({ topicId: 9, partition }));
  const offsetOf = (partition) => 10n ** 12n + BigInt(partition);
  const passed = all.map((each) => ({
    ...each,
    nextOffset: offsetOf(each.partition),
    previousTerm: 40_000n,
  }));
  let id;

  void reads[0].send({ opened: all, passed });

  for (let count = 0; count < all.length + 2; count += 1) {
    ({ id } = await stream.next());
  }

  t.equal((await open({ 'last-event-id': id, cookie: 'x'.repeat(2048) })).status, 200);
  t.strictSame(
    reads[1].request.cursors.map(({ topicId, partition, from }) => [
      topicId,
      partition,
      from.at.value,
      from.previousTerm,
    ]),
    all.map(({ partition }) => [9, partition, offsetOf(partition), 40_000n]),
  );
});

test("a client that takes nothing holds its read back, and is dropped once the node's room runs short", async (t) => {
  const { clock, reads, open } = await serverWith(t);
  const writer = new BatchWriter(8 * MIB);
  let takenCount = 0;

  writer.add(new MeasuredRecord({ value: Buffer.alloc(7 * MIB) }));

  const batches = [{ batch: writer.finish() }];
  const send = () => void reads[0].send({ batches }).then(() => (takenCount += 1));

  await open();
  send();
  await clock.advance(60_000);
  t.strictSame([takenCount, reads[0].signal.aborted], [0, false]);

  Array.from({ length: 14 }, send);
  await eventually(() => clock.advance(10_000).then(() => reads[0].signal.aborted));
  await t.resolves(eventually(() => takenCount === 15));
});

test('streams leave connections for the health checks', async (t) => {
  const { address, open } = await serverWith(t);
  const streams = [];

  while (streams.length < 768) {
    streams.push(...(await Promise.all(Array.from({ length: 64 }, () => open()))));
  }

  t.ok(streams.every(({ status }) => status === 200));
  t.match(await open(), { status: 429, body: { reason: 'BUSY' } });
  t.equal((await fetch(`http://${address}/healthz`)).status, 200);
  streams[0].close();
  await t.resolves(eventually(async () => (await open()).status === 200));
});

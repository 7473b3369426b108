// The Produce stream, as a stock client sees it.

import { create } from '@bufbuild/protobuf';
import { WireType } from '@bufbuild/protobuf/wire';
import { status } from '@grpc/grpc-js';
import { test } from 'tap';
import { ProduceBatchSchema } from '../../src/gen/towpath/v1/broker_pb.js';
import { Outcome } from '../../src/gen/towpath/v1/error_pb.js';
import { brokerWith, countTo, failureOf, recordsOf } from './stock-client.js';

function batchOf(values, fields = {}) {
  return { topic: 'orders', batch: { records: recordsOf(values) }, ...fields };
}

function sequenced(values, firstSequence, epoch = 0) {
  return batchOf(values, { sequence: { producerId: 77n, epoch, firstSequence: BigInt(firstSequence) } });
}

/** A record that claims 100 bytes and has 2. A schema would not encode it, so it goes as an unknown field. */
function malformedBatch() {
  const bytes = [0x0a, 100, 0x12, 0];
  const data = Uint8Array.of(bytes.length, ...bytes);

  return Object.assign(create(ProduceBatchSchema, { topic: 'orders' }), {
    $unknown: [{ no: ProduceBatchSchema.field.batch.number, wireType: WireType.LengthDelimited, data }],
  });
}

/** For each batch, its base offset or the reason that it failed. */
function outcomesOf({ results }) {
  return results.map(({ result }) =>
    result.case === 'appended' ? Number(result.value.baseOffset) : result.value.reason,
  );
}

function exchange(producing, ...batches) {
  producing.stream.write({ batches });

  return producing.next();
}

/** Sends a request for each batch without waiting, half-closes, and returns the responses by request id. */
async function pipeline(producing, batches) {
  batches.forEach((batch, place) => producing.stream.write({ requestId: BigInt(place), batches: [batch] }));
  producing.stream.end();

  return (await producing.rest()).sort((left, right) => Number(left.requestId - right.requestId));
}

test('pipelined batches without sequences are appended in the order of the stream', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const values = countTo(300).map(String);

  const responses = await pipeline(
    client.produce(),
    values.map((value) => batchOf([value])),
  );

  t.strictSame(responses.flatMap(outcomesOf), countTo(300));
  t.strictSame(await client.storedValues('orders'), values);
});

test('pipelined batches with sequences are appended in the order of the stream', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const pairs = countTo(16).map((number) => [`${number}a`, `${number}b`]);

  const responses = await pipeline(
    client.produce(),
    pairs.map((pair, place) => sequenced(pair, 2 * place)),
  );

  t.strictSame(
    responses.flatMap(outcomesOf),
    countTo(16).map((place) => 2 * place),
  );
  t.strictSame(await client.storedValues('orders'), pairs.flat());
});

test('a request for many partitions gets a result and routing hints for each, in its order', async (t) => {
  const { client } = await brokerWith(t, { orders: { partitions: 3 }, audit: {} });

  const response = await exchange(
    client.produce(),
    batchOf(['a', 'b'], { partition: 2 }),
    batchOf(['c'], { topic: 'audit' }),
    batchOf(['d'], { partition: 2 }),
    batchOf(['e'], { partition: 1 }),
  );

  t.strictSame(outcomesOf(response), [0, 0, 2, 0]);
  t.strictSame(
    response.results.map(({ leader, partitionCount }) => `${leader} of ${partitionCount}`),
    ['1 of 3', '1 of 1', '1 of 3', '1 of 3'],
  );
  t.strictSame(await client.storedValues('orders', { partitions: [2] }), ['a', 'b', 'd']);
});

test('a retry on another stream gets the original result, and is stored once', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const first = client.produce();

  await client.publish('orders', ['other']);

  const original = await exchange(first, sequenced(['a', 'b'], 0));

  await exchange(first, sequenced(['c'], 2));

  const retry = await exchange(client.produce(), sequenced(['a', 'b'], 0));

  t.strictSame(outcomesOf(retry), [1]);
  t.strictSame(retry, original);
  t.strictSame(await client.storedValues('orders'), ['other', 'a', 'b', 'c']);
});

test('a retry that is pipelined right behind its original is stored once', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const batches = [sequenced(['a'], 0), sequenced(['a'], 0), sequenced(['b'], 1)];

  t.strictSame((await pipeline(client.produce(), batches)).flatMap(outcomesOf), [0, 0, 1]);
  t.strictSame(await client.storedValues('orders'), ['a', 'b']);
});

test('equal batches without sequences are both stored', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });

  t.strictSame(outcomesOf(await exchange(client.produce(), batchOf(['a']), batchOf(['a']))), [0, 1]);
});

test('a gap in the sequence is refused, and a new epoch goes on and shuts out the old', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const producing = client.produce();

  await exchange(producing, sequenced(['a'], 0));

  const { results } = await exchange(producing, sequenced(['skipped ahead'], 5));

  t.match(results[0].result.value, {
    code: status.FAILED_PRECONDITION,
    reason: 'SEQUENCE_GAP',
    message: /sequence 5 where 1 is next/,
    outcome: Outcome.NOT_WRITTEN,
  });
  t.strictSame(outcomesOf(await exchange(producing, sequenced(['b'], 0, 1))), [1]);
  t.strictSame(outcomesOf(await exchange(producing, sequenced(['late'], 1, 0))), ['SEQUENCE_FORGOTTEN']);
  t.strictSame(await client.storedValues('orders'), ['a', 'b']);
});

test('a bad batch is refused by itself, while its neighbours and the stream go on', async (t) => {
  const { client } = await brokerWith(t, { orders: { maxMessageBytes: 1024n } });
  const producing = client.produce();
  const oversized = ['small', 'x'.repeat(1025)];
  const cases = [
    [batchOf(['before']), 0],
    [malformedBatch(), 'MALFORMED_BATCH'],
    [batchOf([]), 'INVALID_ARGUMENT'],
    [batchOf(oversized), 'RECORD_TOO_LARGE'],
    [sequenced(oversized, 0), 'RECORD_TOO_LARGE'],
    [batchOf(['x'], { sequence: { producerId: 0n } }), 'INVALID_ARGUMENT'],
    [batchOf(['x'], { topic: 'missing' }), 'TOPIC_NOT_FOUND'],
    [batchOf(['x'], { partition: 1 }), 'PARTITION_NOT_FOUND'],
    [batchOf(['after']), 1],
  ];

  t.strictSame(
    outcomesOf(await exchange(producing, ...cases.map(([batch]) => batch))),
    cases.map(([, outcome]) => outcome),
  );
  t.strictSame(outcomesOf(await exchange(producing, batchOf(['later']))), [2]);
  t.strictSame(await client.storedValues('orders'), ['before', 'after', 'later']);
});

test('a request at acks 0 gets no response, and is stored', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const producing = client.produce();

  producing.stream.write({ requestId: 1n, acks: 0, batches: [batchOf(['unanswered'])] });
  producing.stream.end({ requestId: 2n, acks: 1, batches: [batchOf(['answered'])] });

  t.strictSame(
    (await producing.rest()).map(({ requestId }) => requestId),
    [2n],
  );
  t.strictSame(await client.storedValues('orders'), ['unanswered', 'answered']);
});

test('after a half-close, every request is answered and the stream ends well', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });

  for (const count of [0, 1, 50]) {
    const producing = client.produce();
    const responses = await pipeline(
      producing,
      countTo(count).map(() => batchOf(['x'])),
    );

    t.strictSame(
      [responses.map(({ requestId }) => Number(requestId)), (await producing.status).code],
      [countTo(count), status.OK],
    );
  }
});

test('a stream carries more than the broker holds in flight for it', async (t) => {
  const { client } = await brokerWith(t, { orders: { syncFlush: false } });
  const batch = batchOf([Buffer.alloc(1_000_000)]);

  const responses = await pipeline(
    client.produce(),
    countTo(40).map(() => batch),
  );

  t.strictSame(responses.flatMap(outcomesOf), countTo(40));
});

test('an undecodable request ends the stream, and leaves open what became of earlier ones', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const producing = client.produce();

  await exchange(producing, batchOf(['kept']));
  producing.stream.write(Buffer.from([0x1a, 0x7f]));

  t.match(failureOf(await producing.status), {
    code: status.INVALID_ARGUMENT,
    details: /cannot be decoded/,
    error: { outcome: Outcome.UNKNOWN },
  });
  t.strictSame(await client.storedValues('orders'), ['kept']);
});

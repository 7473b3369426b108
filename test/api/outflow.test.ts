// The node's budget for responses that clients have not taken, seen from the wire.

import { once } from 'node:events';
import { constants } from 'node:http2';
import { create, toBinary } from '@bufbuild/protobuf';
import { test } from 'tap';
import { MIB } from '../../src/base/units.js';
import {
  RawFetchResponseSchema,
  RawListDeadLettersResponseSchema,
} from '../../src/gen/towpath/internal/v1/raw_pb.js';
import { ExportRecordsResponseSchema } from '../../src/gen/towpath/v1/backup_pb.js';
import { ReadRequestSchema, SubscribeRequestSchema } from '../../src/gen/towpath/v1/broker_pb.js';
import { eventually } from '../e2e/process-cluster.js';
import { begin, call, framed, portsWith, roundTrips, sessionTo } from './bare-ports.js';
import { brokerWith, countTo } from './stock-client.js';

const DROPPED = `reset ${constants.NGHTTP2_ENHANCE_YOUR_CALM}`;
const NO_FIELDS = framed(Buffer.alloc(0));
const PAGE = Buffer.alloc(8 * MIB);

const PAGES = {
  Fetch: { fetch: async () => create(RawFetchResponseSchema, { batches: [{ batch: PAGE }] }) },
  '/towpath.v1.BackupService/ExportRecords': {
    exportRecords: async () => create(ExportRecordsResponseSchema, { batches: [{ batch: PAGE }] }),
  },
  '/towpath.v1.AdminService/ListDeadLetters': {
    listDeadLetters: async () =>
      create(RawListDeadLettersResponseSchema, { deadLetters: [{ record: PAGE }] }),
  },
};

for (const [path, api] of Object.entries(PAGES)) {
  test(`${path}: untaken pages are bounded, and stalled clients make way while a slow one goes on`, async (t) => {
    const { connect, checkPace } = await portsWith(t, api);
    const session = connect();
    const slowSession = connect();
    const slow = begin(slowSession, path);
    const stalled = countTo(31).map(() => begin(session, path));
    const outcomes = [];

    for (const { stream, outcome } of [slow, ...stalled]) {
      await once(stream.end(NO_FIELDS), 'response');
      void outcome.then((text) => outcomes.push(text));
    }

    await roundTrips([session], 3);
    t.equal(await call(session, path, NO_FIELDS), 'BUSY');

    // Each round takes what 5 Mbit/s moves between two checks.
    for (let checks = 0; checks < 11; checks += 1) {
      for (let takenBytes = 0; takenBytes < 300_000; await roundTrips([slowSession])) {
        takenBytes += slow.stream.read()?.length ?? 0;
      }

      checkPace();
    }

    t.equal(await call(session, path, NO_FIELDS), '0');
    t.strictSame(outcomes, Array(21).fill(DROPPED), 'no more are dropped than must be');

    slow.stream.resume();
    t.equal(await slow.outcome, '0');
  });
}

test('calls that share a busy connection get longer to take their turn, but not for ever', async (t) => {
  const { connect, checkPace } = await portsWith(t, PAGES.Fetch);
  const session = connect();
  const [moving, ...waiting] = countTo(14).map(() => begin(session, 'Fetch'));
  let dropCount = 0;

  async function runChecks(count) {
    for (const _ of countTo(count)) {
      moving.stream.read();
      await roundTrips([session], 3);
      checkPace();
    }

    await roundTrips([session], 3);
  }

  for (const { stream, outcome } of [moving, ...waiting]) {
    await once(stream.end(NO_FIELDS), 'response');
    void outcome.then((text) => (dropCount += Number(text === DROPPED)));
  }

  await runChecks(60);
  t.equal(dropCount, 0);
  await runChecks(1);
  t.equal(dropCount, 3);
});

test('readers and members of a large record wait for room, and get it when others leave', async (t) => {
  const { broker, client } = await brokerWith(t, { large: { maxMessageBytes: BigInt(8 * MIB) }, orders: {} });
  const read = framed(toBinary(ReadRequestSchema, create(ReadRequestSchema, { topic: 'large' })));
  const kind = { case: 'join', value: { topic: 'large', subscription: 'all', maxDeliveries: 1 } };
  const session = sessionTo(t, broker.address);

  function stall(method, request) {
    const { stream } = begin(session, method);

    stream.write(request, () => method === 'Read' && stream.end());

    return stream;
  }

  // Only a record fills a stream's buffer.
  const hasRecord = (stream) => stream.readableLength > 10_000;

  await client.call('createSubscription', { topic: 'large', name: 'all' });
  await client.publish('large', [Buffer.alloc(8 * MIB - 100)]);
  await client.publish('orders', ['small']);

  const readers = countTo(24).map(() => stall('Read', read));

  await eventually(() => readers.filter(hasRecord).length >= 17);

  const member = stall(
    'Subscribe',
    framed(toBinary(SubscribeRequestSchema, create(SubscribeRequestSchema, { kind }))),
  );

  await eventually(() => member.readableLength > 0);
  t.strictSame(await client.storedValues('orders'), ['small']);
  await roundTrips([session], 50);

  const waiting = [...readers, member].filter((stream) => !hasRecord(stream));

  t.equal(waiting.length, 8);
  readers.filter(hasRecord).forEach((stream) => stream.close(constants.NGHTTP2_CANCEL));
  await t.resolves(eventually(() => waiting.every(hasRecord)));
});

// The limits of docs/limits.md that are cheap to reach. The figures are the page's and not the source's constants, so
// that a change to one of those fails here.

import { connect } from 'node:net';
import { test } from 'tap';
import { parseAddress } from '../../src/base/address.js';
import { DAY_MS, GIB, HOUR_MS, KIB, MIB, MINUTE_MS } from '../../src/base/units.js';
import { startBroker } from '../../src/testing/index.js';
import { countTo } from '../api/stock-client.js';
import { needs } from '../e2e/outside-programs.js';
import { eventually, ProcessCluster } from '../e2e/process-cluster.js';
import { names, probe, Scene } from './scene.js';

const MANY_FILES = needs('a limit of 9,000 open files', 'ulimit -n 9000');
const MESSAGES_PATH = '/v1/topics/orders/messages';

/** Encoded requests: a topic's name as field 1, and for a Publish one empty record as field 2. */
const GET_TOPIC = '\x0a\x06orders';
const PUBLISH = `${GET_TOPIC}\x12\x00`;

const text = (length) => 'x'.repeat(length);

/** Each row has `most` or `least`, what a refusal says, and a request for a given figure. */
const LIMITS = {
  'topic name': { most: 249, says: /at most 249/, ask: (s, n) => s.topic({}, { name: text(n) }) },
  'topic description': { most: 1024, says: /1024 bytes/, ask: (s, n) => s.topic({ description: text(n) }) },
  'retention bytes': { least: KIB, says: /at least 1KiB/, ask: (s, n) => s.topic({ retentionBytes: n }) },
  'smallest segment': { least: KIB, says: /1KiB to 1GiB/, ask: (s, n) => s.topic({ segmentBytes: n }) },
  'largest segment': { most: GIB, says: /1KiB to 1GiB/, ask: (s, n) => s.topic({ segmentBytes: n }) },
  'sensitive fields': {
    most: 64,
    says: /at most 64 sensitive fields/,
    ask: (s, n) => s.topic({ sensitiveFields: { names: names(n) } }),
  },
  'bytes of sensitive fields': {
    most: 1024,
    says: /1024 bytes in all/,
    ask: (s, n) => s.topic({ sensitiveFields: { names: ['a', text(n - 1)] } }),
  },
  'subscription name': {
    most: 255,
    says: /at most 255/,
    ask: (s, n) => s.subscription({}, { name: text(n) }),
  },
  'shortest ack deadline': {
    least: 100,
    says: /100ms to 12h/,
    ask: (s, n) => s.subscription({ ackDeadlineMs: n }),
  },
  'longest ack deadline': {
    most: 12 * HOUR_MS,
    says: /100ms to 12h/,
    ask: (s, n) => s.subscription({ ackDeadlineMs: n }),
  },
  'retry delays': {
    most: 200,
    says: /at most 200 delays/,
    ask: (s, n) => s.subscription({ retry: { delaysMs: Array(n).fill(1000) } }),
  },
  'longest retry delay': {
    most: 7 * DAY_MS,
    says: /at most 7d/,
    ask: (s, n) => s.subscription({ retry: { delaysMs: [n] } }),
  },
  'push URL': {
    most: 2048,
    says: /at most 2048/,
    ask: (s, n) => s.subscription({ url: s.url.padEnd(n, 'x') }),
  },
  'shortest push timeout': {
    least: 100,
    says: /100ms to 5m/,
    ask: (s, n) => s.subscription({ url: s.url, pushTimeoutMs: n }),
  },
  'longest push timeout': {
    most: 5 * MINUTE_MS,
    says: /100ms to 5m/,
    ask: (s, n) => s.subscription({ url: s.url, pushTimeoutMs: n }),
  },
  'overlap of secrets': {
    most: 30 * DAY_MS,
    says: /at most 30d/,
    ask: (s, n) =>
      s.call('AdminService/RotateSubscriptionSecret', { topic: 'quiet', name: 'pushed', overlapMs: n }),
  },
  'filter tag': {
    most: 255,
    says: /at most 255 bytes/,
    ask: (s, n) => s.subscription({ filterTag: text(n) }),
  },
  "a member's deliveries": { most: 1024, says: /at most 1024/, ask: (s, n) => s.join({ maxDeliveries: n }) },
  "a delivery's messages": { most: 50_000, says: /at most 50000/, ask: (s, n) => s.join({ maxRecords: n }) },
  "a member's name": { most: 255, says: /at most 255 bytes/, ask: (s, n) => s.join({ memberName: text(n) }) },
  'batches in a Produce request': {
    most: 4096,
    says: /at most 4096 batches/,
    ask: (s, n) => s.produce(countTo(n).map(() => ({ topic: 'orders', batch: { records: [{}] } }))),
  },
  'gRPC request': {
    most: 16 * MIB,
    says: /larger than max/,
    ask: (s, n) => s.paddedGrpcCall('publish', PUBLISH, n),
  },
  'gRPC request without records': {
    most: 256 * KIB,
    says: /at most 256KiB/,
    ask: (s, n) => s.paddedGrpcCall('getTopic', GET_TOPIC, n),
  },
  "an application's name": {
    most: 64,
    says: /at most 64/,
    ask: (s, n) => s.create('AccessService/CreateApplication', { name: text(n) }),
  },
  'longest password': {
    most: 1024,
    says: /8 to 1024/,
    ask: (s, n) => s.create('AccessService/CreateUser', { password: text(n) }),
  },
  "a user's roles": {
    most: 32,
    says: /32 roles/,
    ask: (s, n) => s.create('AccessService/CreateUser', { password: text(8), roles: names(n) }),
  },
  "a grant's tags": {
    most: 32,
    says: /at most 32 publish tags/,
    ask: (s, n) =>
      s.call('AccessService/SetGrant', {
        grant: {
          topic: 'quiet',
          grantee: { role: 'name-0' },
          rights: { publish: true, publishTags: names(n) },
        },
      }),
  },
  'HTTP message': {
    most: 8 * MIB,
    says: /^413 .* at most 8MiB/,
    ask: (s, n) => s.post(MESSAGES_PATH, Buffer.alloc(n)),
  },
  'HTTP message of undeclared length': {
    most: 8 * MIB,
    says: /^413 .* at most 8MiB/,
    ask: (s, n) => s.post(MESSAGES_PATH, [Buffer.alloc(n)]),
  },
  'HTTP body of a Publish': {
    most: 16 * MIB,
    says: /^413 .* at most 16MiB/,
    ask: (s, n) => s.call('BrokerService/Publish', { topic: 'orders', records: [{}] }, n),
  },
  'HTTP body of another call': {
    most: 256 * KIB,
    says: /^413 .* at most 256KiB/,
    ask: (s, n) => s.call('AdminService/CreateTopic', { name: 'padded' }, n),
  },
  'JSON values': {
    most: 50_000,
    says: /^413 .* 50000 JSON values/,

    // The topic, the list of records, the record and its list of tags are values too.
    ask: (s, n) =>
      s.call('BrokerService/Publish', { topic: 'orders', records: [{ tags: Array(n - 4).fill('a') }] }),
  },
};

test('a request one past a limit is refused with that limit and stores nothing, and one at it is taken', async (t) => {
  const scene = await Scene.start(t);

  for (const [name, { most, least, says, ask }] of Object.entries(LIMITS)) {
    const before = await scene.stored();

    await t.rejects(
      ask(scene, most === undefined ? least - 1 : most + 1),
      { message: says },
      `${name}: past it`,
    );
    t.equal(await scene.stored(), before, `${name}: nothing is stored`);
    await t.resolves(ask(scene, most ?? least), `${name}: at it`);
  }
});

test('the HTTP port takes headers of 16 KiB, and 1,024 connections until one of them closes', async (t) => {
  const broker = await startBroker();
  const sockets = [];

  async function statusOf(headers = '') {
    const { socket, status } = await probe(broker.httpAddress, headers);

    sockets.push(socket);

    return status;
  }

  t.teardown(() => {
    sockets.forEach((socket) => socket.destroy());

    return broker.close();
  });

  const statuses = new Set();

  while (sockets.length < 1024) {
    statuses.add(await statusOf());
  }

  t.strictSame([...statuses], [200]);
  t.equal(await statusOf(), undefined);
  sockets.splice(0).forEach((socket) => socket.destroy());
  t.equal(await eventually(() => statusOf(`Filler: ${text(16 * KIB - 64)}\r\n`)), 200);
  t.equal(await eventually(() => statusOf(`Filler: ${text(16 * KIB)}\r\n`)), 431);
});

test('the client port takes 8,192 connections until one of them closes', MANY_FILES, async (t) => {
  const cluster = await ProcessCluster.start(t, { nodes: 1 });
  const sockets = [];

  // The server answers HTTP/2's preface with its settings.
  function isGreeted() {
    const socket = connect(parseAddress(cluster.address(1))).on('error', () => {});

    sockets.push(socket);
    socket.write('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n');

    return new Promise((resolve) =>
      socket.once('data', () => resolve(true)).once('close', () => resolve(false)),
    );
  }

  t.teardown(() => sockets.forEach((socket) => socket.destroy()));

  let greeted = 0;

  while (sockets.length < 8192) {
    greeted += (await Promise.all(countTo(128).map(isGreeted))).filter(Boolean).length;
  }

  t.equal(greeted, 8192);
  t.notOk(await isGreeted());
  await eventually(() => cluster.log(1).includes('The client port is full'));
  sockets[0].destroy();
  t.ok(await eventually(isGreeted));
});

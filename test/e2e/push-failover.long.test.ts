// Push from real brokers to real receivers on loopback, while both misbehave.

import { test } from 'tap';
import { startReceiver } from '../host/receivers.js';
import { eventually, ProcessCluster } from './process-cluster.js';
import { deadLettersOf, verifies } from './push-checks.js';

const KEYS = 12;
const WAVE = 120;
const WAVES = 4;

/** Enough that only a message which is always refused runs out of them. */
const RETRY = [10, 10, 20, 50, 100, 200, 400, 800];

const isPoison = (number) => number % 200 === 77;

/** Refuses poison for ever, and fails, resets or hangs the first request for some other messages. */
async function startMoodyReceiver(t, numberOf) {
  const seen = new Set();
  const accepted = new Set();
  const receiver = await startReceiver(t, (response, request) => {
    const number = numberOf(request.body.toString());
    const mood = seen.has(number) ? undefined : { 11: 'fail', 23: 'reset', 47: 'hang' }[number % 100];

    seen.add(number);
    Object.assign(request, { number, isAccepted: mood === undefined && !isPoison(number) });

    if (request.isAccepted) {
      accepted.add(number);
      response.end();
    } else if (mood === 'reset') {
      response.socket.resetAndDestroy();
    } else if (mood !== 'hang') {
      response.writeHead(500).end();
    }
  });

  return { ...receiver, accepted };
}

/** The messages that came before an earlier one of their lane was done with. A failover may repeat any. */
function overtakers(requests, laneOf) {
  const done = new Set();

  return requests
    .filter(({ number, isAccepted, headers }) => {
      const earlier = Array.from({ length: number }, (_, other) => other);

      // A kill may use up the last attempt before it is sent, so the one before counts too.
      if (isAccepted || Number(headers['towpath-attempt']) >= RETRY.length) {
        done.add(number);
      }

      return earlier.some((other) => laneOf(other) === laneOf(number) && !done.has(other));
    })
    .map(({ number }) => number);
}

test('each message is delivered or dead-lettered, in order and signed, while brokers are killed', async (t) => {
  const serveArguments = ['--push-allow', '127.0.0.1/32', '--push-allow', '::1/128'];
  const cluster = await ProcessCluster.start(t, { serveArguments });
  const client = await cluster.connect();
  const { admin } = client;
  const producer = client.producer({ acks: -1, timeoutMs: 60_000 });
  const partitions: number[] = [];

  await admin.createTopic({ name: 'orders', partitions: 3, replicas: 3 });

  async function subscribe(order, format, numberOf, laneOf) {
    const receiver = await startMoodyReceiver(t, numberOf);
    const settings = { url: receiver.url, order, format, retry: RETRY, pushTimeoutMs: 500 };
    const { secret } = await admin.createSubscription({ topic: 'orders', name: order, ...settings });

    return { name: order, receiver, secret, laneOf };
  }

  const fromJson = (body) => Number(JSON.parse(body).Message);
  const fromXml = (body) => Number(/<Message>(\d+)</.exec(body)?.[1]);
  const subscriptions = [
    await subscribe('key', 'simplified', Number, (number) => number % KEYS),
    await subscribe('partition', 'json', fromJson, (number) => partitions[number]),
    await subscribe('none', 'xml', fromXml, (number) => number),
  ];
  const [keyed, , unordered] = subscriptions;

  /** Resolves while the wave is being pushed. */
  async function sendWave() {
    const first = partitions.length;
    const numbers = Array.from({ length: WAVE }, (_, at) => first + at);
    const records = numbers.map((number) => ({ key: `customer-${number % KEYS}`, value: String(number) }));

    partitions.push(...(await producer.sendBatch('orders', records)).map(({ partition }) => partition));
    await keyed.receiver.until(() => numbers.some((number) => keyed.receiver.accepted.has(number)));
  }

  async function killLeaderOf(partition) {
    const id = await eventually(
      async () => (await admin.describeTopic('orders')).partitions[partition].leader,
    );

    await cluster.stop(id);

    return id;
  }

  await sendWave();

  const killed = await killLeaderOf(0);

  await sendWave();
  cluster.spawn(killed);

  const rotated = await admin.rotateSubscriptionSecret('orders', 'key');

  await cluster.whenHealthy();

  // One receiver is down for the start of a wave.
  unordered.receiver.close();
  await sendWave();
  await unordered.receiver.reopen();
  await killLeaderOf(1);
  await sendWave();

  const numbers = Array.from({ length: WAVES * WAVE }, (_, number) => number);

  for (const { name, receiver, secret, laneOf } of subscriptions) {
    const letters = await eventually(async () => {
      const found = await deadLettersOf(admin, name);
      const dead = new Set(found.map(({ value }) => Number(value)));

      return numbers.every((number) => receiver.accepted.has(number) || dead.has(number)) && found;
    });
    const ids = new Set(receiver.requests.map(({ number, headers }) => `${number} ${headers['webhook-id']}`));
    const seen = new Set(receiver.requests.map(({ number }) => number));

    // On a slow machine the receiver's outage can outlast the retries.
    const isExcused = ({ value, lastError }) =>
      receiver === unordered.receiver && !isPoison(Number(value)) && lastError.includes('ECONNREFUSED');

    t.strictSame(
      letters
        .filter((letter) => !isExcused(letter))
        .map(({ value, attempts }) => [Number(value), attempts])
        .sort(([a], [b]) => a - b),
      numbers.filter(isPoison).map((number) => [number, RETRY.length + 1]),
      `${name}: the poison, and nothing else, is dead-lettered once`,
    );
    t.strictSame(overtakers(receiver.requests, laneOf), [], `${name}: the order holds`);
    t.equal(ids.size, seen.size, `${name}: a message keeps its webhook id`);
    t.ok(
      receiver.requests.every((request) => verifies(secret, request)),
      `${name}: every signature verifies`,
    );
  }

  const lastWave = keyed.receiver.requests.filter(({ number }) => number >= (WAVES - 1) * WAVE);

  t.ok(
    lastWave.every((request) => verifies(rotated.secret, request)),
    'the new secret verifies as well',
  );
  t.notOk(verifies(rotated.secret, keyed.receiver.requests[0]));
});

// Real processes under load, killed at their busiest.

import { test } from 'tap';
import { guarded } from './guarded-cluster.js';
import { ProcessCluster } from './process-cluster.js';

const KEYS = 1000;
const CHUNK = 1000;
const CHUNKS_IN_FLIGHT = 16;

/** Sends numbered, keyed messages, and remembers where each was acknowledged. */
class Ledger {
  acknowledged = 0;
  readonly places: number[] = [];

  /** The longest time between two acknowledged chunks, each of which needs every partition. */
  longestGapMs = 0;
  private lastAckMs: number | undefined;

  constructor(private readonly producer) {}

  /** `onProgress` is called as acknowledgements come, while more is in flight. */
  async send(count, onProgress = () => {}) {
    const inFlight: Promise<void>[] = [];
    const first = this.places.length;

    this.places.length += count;
    this.lastAckMs = undefined;

    for (let start = first; start < first + count; start += CHUNK) {
      inFlight.push(this.sendChunk(start).then(onProgress));

      if (inFlight.length === CHUNKS_IN_FLIGHT) {
        await inFlight.shift();
      }
    }

    await Promise.all(inFlight);
  }

  /** What is wrong with one node's own replicas, against what was acknowledged. */
  async audit(client) {
    const lastOfKey = new Map();
    const faults = { missing: this.places.length, misplaced: 0, reordered: 0 };

    for await (const { messages } of client.read('orders', { local: true, stopAtEnd: true }).batches()) {
      for (const { key, value, partition, offset } of messages) {
        const number = Number(value);
        const isInPlace = this.places[number] === offset * 4 + partition && String(key) === keyOf(number);

        faults[isInPlace ? 'missing' : 'misplaced'] += isInPlace ? -1 : 1;
        faults.reordered += Number(number <= (lastOfKey.get(number % KEYS) ?? -1));
        lastOfKey.set(number % KEYS, number);
      }
    }

    return faults;
  }

  private async sendChunk(start) {
    const records = Array.from({ length: CHUNK }, (_, at) => ({
      key: keyOf(start + at),
      value: String(start + at),
    }));
    const results = await this.producer.sendBatch('orders', records);
    const nowMs = performance.now();

    results.forEach(({ partition, offset }, at) => (this.places[start + at] = offset * 4 + partition));
    this.acknowledged += CHUNK;
    this.longestGapMs = Math.max(this.longestGapMs, nowMs - (this.lastAckMs ?? nowMs));
    this.lastAckMs = nowMs;
  }
}

function keyOf(number) {
  return `customer-${number % KEYS}`;
}

/** A progress callback that runs each action once, when so many messages have been acknowledged. */
function script(ledger, actions) {
  return () => {
    if (actions.length > 0 && ledger.acknowledged >= actions[0][0]) {
      return actions.shift()[1]();
    }
  };
}

async function setUp(t, options = {}) {
  const cluster = await ProcessCluster.start(t, options);
  const client = await cluster.connect();

  await client.admin.createTopic({ name: 'orders', partitions: 3, replicas: 3, segmentBytes: 1024 * 1024 });

  return { cluster, client, ledger: new Ledger(client.producer({ acks: -1, timeoutMs: 60_000 })) };
}

async function auditEachNode(t, cluster, ledger) {
  await cluster.whenHealthy();

  for (const id of cluster.ids) {
    const faults = await ledger.audit(await cluster.connect([id]));

    t.same(faults, { missing: 0, misplaced: 0, reordered: 0 }, `node ${id} has each message once, in order`);
  }
}

async function surviveKills(t, options = {}) {
  const { cluster, client, ledger } = await setUp(t, options);
  const { leader } = (await client.admin.describeTopic('orders')).partitions[0];

  await ledger.send(
    1_000_000,
    script(ledger, [
      [300_000, () => cluster.stop(leader)],
      [600_000, () => cluster.spawn(leader)],
    ]),
  );
  t.comment(`the longest wait for an acknowledgement was ${Math.round(ledger.longestGapMs)} ms`);
  await auditEachNode(t, cluster, ledger);

  async function killAll() {
    await Promise.all(cluster.ids.map((id) => cluster.stop(id)));
    cluster.ids.forEach((id) => cluster.spawn(id));
  }

  await ledger.send(200_000, script(ledger, [[1_100_000, killAll]]));
  await auditEachNode(t, cluster, ledger);
}

test('a million keyed messages survive SIGKILL of a leader, and then of every node', (t) => surviveKills(t));

test('and so they do with TLS on every port, a cluster secret and access control', (t) =>
  surviveKills(t, guarded(t)));

test('six nodes in three zones lose a whole zone under load, and every partition goes on with nothing lost', async (t) => {
  const { cluster, client, ledger } = await setUp(t, { nodes: 6, zones: 'aabbcc' });
  const { leader } = (await client.admin.describeTopic('orders')).partitions[0];
  const zone = cluster.ids.filter((id) => Math.ceil(id / 2) === Math.ceil(leader / 2));

  await ledger.send(
    200_000,
    script(ledger, [[50_000, () => Promise.all(zone.map((id) => cluster.stop(id)))]]),
  );
  t.same(
    zone.map((id) => cluster.isRunning(id)),
    [false, false],
  );
  await client.admin.createTopic({ name: 'made-meanwhile' });
  t.same(await ledger.audit(await cluster.connect(cluster.ids.filter((id) => !zone.includes(id)))), {
    missing: 0,
    misplaced: 0,
    reordered: 0,
  });
});

test('SIGTERM hands over and exits 0, and a rolling restart costs a producer nothing', async (t) => {
  const { cluster, ledger } = await setUp(t);

  for (const id of cluster.ids) {
    let stopping: Promise<number | null> | undefined;

    await ledger.send(
      60_000,
      script(ledger, [[ledger.acknowledged + 10_000, () => void (stopping = cluster.stop(id, 'SIGTERM'))]]),
    );
    t.equal(await stopping, 0, `node ${id} exits 0`);
    t.notMatch(cluster.log(id), /torn tail|"level":(50|"error")/);
    cluster.spawn(id);
    await cluster.whenHealthy();
  }

  await auditEachNode(t, cluster, ledger);
});

// Three real nodes change their security one at a time, while the SDK writes to them.

import { join } from 'node:path';
import { test } from 'tap';
import { makeCertificate } from '../../bench/certificate.js';
import { connect } from '../../src/client/index.js';
import { AUTHORITY, CLUSTER_SECRET, PASSWORD } from './guarded-cluster.js';
import { eventually, ProcessCluster } from './process-cluster.js';

const OPTIONS = { timeout: 300_000 };
const WRITERS = 8;
const ADMIN = { token: `admin:${PASSWORD}`, tls: { ca: AUTHORITY.cert } };

/** Returns the arguments that give each flag its file. */
function filesFor(t) {
  const { cert, key } = makeCertificate('node', { issuer: AUTHORITY });
  const secrets = { old: CLUSTER_SECRET, new: 'the lock keeper is awake' };
  const folder = t.testdir({ ...secrets, password: PASSWORD, ca: AUTHORITY.cert, cert, key });

  return (files) => Object.entries(files).flatMap(([flag, name]) => [`--${flag}`, join(folder, name)]);
}

function phases(phase) {
  return ['--phase-in', `secret=${phase},tls=${phase}`, '--phase-in', `access-control=${phase}`];
}

/** Writes numbers without a pause, each once, by whichever client it has been given last. */
class Load {
  readonly acknowledged = [];
  readonly failures = [];
  private count = 0;
  private isOver = false;
  private readonly writers;

  constructor(
    t,
    public producer,
  ) {
    this.writers = Array.from({ length: WRITERS }, () => this.write());
    t.teardown(() => void (this.isOver = true));
  }

  async whenFurther() {
    const goal = this.count + 10 * WRITERS;

    await eventually(() => this.count > goal);
  }

  async check(t, client) {
    const stored = [];

    this.isOver = true;
    await Promise.all(this.writers);

    for await (const { value } of client.read('orders', { from: 'start', stopAtEnd: true })) {
      stored.push(Number(String(value)));
    }

    t.strictSame(this.failures.slice(0, 3), [], 'no write has failed');
    t.equal(ascending(stored).join(), ascending(this.acknowledged).join(), 'each is stored once');
    t.comment(`${stored.length} writes`);
  }

  private async write() {
    while (!this.isOver) {
      const number = (this.count += 1);

      await this.producer.send('orders', { key: String(number), value: String(number) }).then(
        () => this.acknowledged.push(number),
        (error) => this.failures.push(error.message),
      );
    }
  }
}

function ascending(numbers) {
  return numbers.toSorted((left, right) => left - right);
}

async function startLoaded(t, options) {
  const cluster = await ProcessCluster.start(t, options);
  const client = await cluster.connect();

  await client.admin.createTopic({ name: 'orders', partitions: 3, replicas: 3 });

  const load = new Load(t, client.producer());

  async function round(serveArguments, credentials?) {
    for (const id of cluster.ids) {
      await cluster.stop(id, 'SIGTERM');
      await load.whenFurther();
      cluster.spawn(id, undefined, serveArguments);
      await cluster.whenHealthy(credentials);
    }
  }

  /** Node 3 comes back in a way that the others must refuse. */
  async function checkShutOut(serveArguments, reason, credentials?) {
    await cluster.stop(3);

    const [first, third] = [1, 3].map((id) => cluster.log(id).length);

    cluster.spawn(3, undefined, serveArguments);
    await eventually(
      () => reason.test(cluster.log(1).slice(first)) && reason.test(cluster.log(3).slice(third)),
    );

    const { nodes } = await (await cluster.connect([1], credentials)).admin.describeCluster();

    t.notMatch(cluster.log(3).slice(third), 'Connected to a peer', `no link when ${reason.source}`);
    t.equal(nodes.find(({ id }) => id === 3).up, false);
  }

  return { cluster, client, load, round, checkShutOut };
}

function refusalsIn(cluster) {
  return cluster.ids.flatMap((id) => cluster.log(id).match(/.*A peer connection was refused.*/g) ?? []);
}

test('the secret is rotated under load, and no write fails', OPTIONS, async (t) => {
  const files = filesFor(t);
  const old = files({ 'cluster-secret-file': 'old' });
  const { cluster, client, load, round, checkShutOut } = await startLoaded(t, { serveArguments: old });

  await round(files({ 'cluster-secret-file': 'old', 'accept-cluster-secret-file': 'new' }));
  await round(files({ 'cluster-secret-file': 'new', 'accept-cluster-secret-file': 'old' }));
  await round(files({ 'cluster-secret-file': 'new' }));
  await load.check(t, client);

  t.strictSame(refusalsIn(cluster), []);
  t.equal(cluster.log(1).match(/accepts a second cluster secret/g).length, 2, 'it warns at each such start');
  await checkShutOut(old, /the cluster secrets differ/);
});

test('a secret, TLS and access control are turned on under load, and no write fails', OPTIONS, async (t) => {
  const guarded = filesFor(t)({
    'cluster-secret-file': 'new',
    'admin-password-file': 'password',
    'tls-cert': 'cert',
    'tls-key': 'key',
    'tls-ca': 'ca',
  });
  const { cluster, client, load, round, checkShutOut } = await startLoaded(t, {});
  const servers = cluster.ids.map((id) => cluster.address(id));

  await round([...guarded, ...phases('optional')]);

  const admin = await cluster.connect(cluster.ids, ADMIN);
  const { token } = await admin.access.createApplication({ name: 'shop' });

  await admin.access.setGrant({ topic: 'orders', application: 'shop', publish: true });
  load.producer = (await cluster.connect(cluster.ids, { ...ADMIN, token })).producer();
  await load.whenFurther();
  await client.close();

  await round([...guarded, ...phases('required')], ADMIN);
  await round(guarded, ADMIN);
  await load.check(t, admin);

  t.strictSame(refusalsIn(cluster), []);
  t.equal(cluster.log(1).match(/This node is phasing in/g).length, 6, 'it warns of each, at each such start');
  await t.rejects(connect({ servers, token: ADMIN.token }), { message: /If it serves TLS/ });
  await t.rejects(connect({ servers, tls: ADMIN.tls }), { reason: 'UNAUTHENTICATED' });

  await checkShutOut(
    [...guarded, ...phases('optional')],
    /node 1 has the cluster secret on and node 3 has it optional/,
    ADMIN,
  );
});

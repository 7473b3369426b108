// Clients that know nothing of routing, and the commands of examples/README.md, against three real processes.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { test } from 'tap';
import { documented, runDocumented } from '../examples/documented.js';
import { guarded, PASSWORD } from './guarded-cluster.js';
import { needs, outputOf, ROOT, run } from './outside-programs.js';
import { eventually, ProcessCluster } from './process-cluster.js';

const GRPCURL = needs('grpcurl', 'command -v grpcurl');
const PYTHON = needs(
  "protoc with its gRPC plugin, and Debian's Python with grpcio",
  'command -v protoc && command -v grpc_python_plugin && /usr/bin/python3 -c "import grpc, google.protobuf"',
);

/** What either example prints for a topic of one partition that was empty. */
const EXAMPLE_OUTPUT = `published partition=0 offset=0
published partition=0 offset=1
published partition=0 offset=2
read partition=0 offset=0 key=o-17 value=placed
read partition=0 offset=1 key=o-17 value=paid
read partition=0 offset=2 key=o-17 value=shipped
`;

/** The shell makes way for Python, so that a signal reaches it. */
function startPythonMember(t, address, cwd, variables = {}) {
  const child = spawn('bash', ['-c', `exec env ${documented('Python group member')}`], {
    cwd,
    env: { ...process.env, TOWPATH_SERVER: address, no_grpc_proxy: '127.0.0.1', ...variables },
  });
  const ended = Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);

  t.teardown(() => void child.kill('SIGKILL'));

  return async function interrupt() {
    child.kill('SIGINT');

    const [stdout, stderr, [code]] = await ended;

    return { code, stdout, stderr };
  };
}

/** Leaders are spread, so if the topic lands on the node, a stand-in takes that place until it has another. */
async function createAwayFrom(admin, nodeId, topic) {
  const parked = [];

  for (const name of ['parked-1', 'parked-2', 'parked-3']) {
    await admin.createTopic(topic);

    if ((await admin.describeTopic(topic.name)).partitions[0].replicas[0] !== nodeId) {
      break;
    }

    await admin.deleteTopic(topic.name);
    parked.push(await admin.createTopic({ ...topic, name }));
  }

  await Promise.all(parked.map(({ name }) => admin.deleteTopic(name)));
}

/** A node that leads nothing: it follows the metadata and `orders`, and has no replica of `elsewhere`. */
async function bystanderNode(t) {
  const cluster = await ProcessCluster.start(t, { nodes: 3 });
  const client = await cluster.connect();
  const { admin } = client;
  const { metadataLeader } = await admin.describeCluster();
  const nodeId = cluster.ids.findLast((id) => id !== metadataLeader);

  await createAwayFrom(admin, nodeId, { name: 'orders', replicas: 3 });
  await createAwayFrom(admin, nodeId, { name: 'elsewhere', replicas: 1 });

  async function assertLeadsNothing() {
    const now = await admin.describeCluster();
    const roleIn = async (topic) => {
      const [{ leader, replicas }] = (await admin.describeTopic(topic)).partitions;

      return { leads: leader === nodeId, holds: replicas.includes(nodeId) };
    };

    t.strictSame(
      {
        leadsMetadata: now.metadataLeader === nodeId,
        leaderCount: now.nodes.find(({ id }) => id === nodeId).leaderCount,
        orders: await roleIn('orders'),
        elsewhere: await roleIn('elsewhere'),
      },
      {
        leadsMetadata: false,
        leaderCount: 0,
        orders: { leads: false, holds: true },
        elsewhere: { leads: false, holds: false },
      },
      'the node leads nothing',
    );
  }

  async function storedValues(topic) {
    const values = [];

    for await (const { value } of client.read(topic, { stopAtEnd: true })) {
      values.push(String(value));
    }

    return values;
  }

  await assertLeadsNothing();

  return { address: cluster.address(nodeId), client, assertLeadsNothing, storedValues };
}

/** grpcurl prints each response as a JSON document that ends at the start of a line. */
async function grpcurlCall(address, method, request) {
  const output = await outputOf('grpcurl', ['-plaintext', '-d', JSON.stringify(request), address, method]);

  return output.split(/(?<=^\})\n(?=\{)/m).map((document) => JSON.parse(document));
}

function valuesIn(responses) {
  return responses
    .flatMap(({ batches = [] }) => batches)
    .flatMap(({ batch }) => batch.records.map(({ value }) => atob(value)));
}

test(
  'grpcurl finds the API by reflection, and uses it through a node that leads nothing',
  GRPCURL,
  async (t) => {
    const { address, assertLeadsNothing, storedValues } = await bystanderNode(t);
    const grpcurl = (...args) => outputOf('grpcurl', ['-plaintext', address, ...args]);
    const call = (method, request) => grpcurlCall(address, `towpath.v1.BrokerService/${method}`, request);

    t.strictSame((await grpcurl('list')).trim().split('\n'), [
      'grpc.health.v1.Health',
      'towpath.v1.AccessService',
      'towpath.v1.AdminService',
      'towpath.v1.BackupService',
      'towpath.v1.BrokerService',
      'towpath.v1.ImportService',
    ]);
    t.match(await grpcurl('describe', 'towpath.v1.BrokerService'), /rpc Read .* returns \( stream /);
    t.match(
      await grpcurl('describe', 'towpath.v1.PublishRequest'),
      'repeated .towpath.v1.Record records = 2;',
    );
    t.match(await grpcurl('describe', 'towpath.v1.UpdateTopicRequest'), 'google.protobuf.FieldMask');
    t.equal((await grpcurl('describe')).match(/ is a service:/g).length, 6);
    t.strictSame(await grpcurlCall(address, 'grpc.health.v1.Health/Check', {}), [{ status: 'SERVING' }]);

    for (const topic of ['orders', 'elsewhere']) {
      const values = ['placed', 'paid', 'shipped'];
      const records = values.map((value) => ({ key: btoa('o-17'), value: btoa(value) }));
      const [{ results }] = await call('Publish', { topic, records });

      t.strictSame(
        results.map(({ published }) => published.offset),
        ['0', '1', '2'],
      );
      t.strictSame(await storedValues(topic), values);
      t.strictSame(valuesIn(await call('Read', { topic, stop_at_end: true })), values);
      t.strictSame(valuesIn(await call('Fetch', { topic, from: { offset: 1 }, max_records: 1 })), ['paid']);
    }

    await t.rejects(call('Fetch', { topic: 'elsewhere', from: { offset: 9 } }), /OutOfRange.*from 0 to 3/s);

    t.match(await runDocumented('grpcurl', address), `"value": "${btoa('shipped')}"`);
    t.strictSame(await storedValues('orders'), ['placed', 'paid', 'shipped', 'paid']);
    await assertLeadsNothing();
  },
);

test('the Python examples work through a node that leads nothing', PYTHON, async (t) => {
  const { address, client, assertLeadsNothing, storedValues } = await bystanderNode(t);

  // A copy, so that the stubs are new and are not left in the repository.
  const cwd = mkdtempSync(join(tmpdir(), 'towpath-python-'));
  const script = 'examples/python/publish_and_read.py';
  const variables = { PYTHONPATH: 'examples/python/stubs' };
  const example = (topic) => run('/usr/bin/python3', [script, address, topic], { cwd, variables });

  t.teardown(() => rmSync(cwd, { recursive: true }));
  ['proto', script, 'examples/python/group_member.py', 'examples/python/connection.py'].forEach((path) =>
    cpSync(join(ROOT, path), join(cwd, path), { recursive: true }),
  );

  t.equal(await runDocumented('Python', address, cwd), EXAMPLE_OUTPUT);
  t.hasStrict(await example('elsewhere'), { code: 0, stdout: EXAMPLE_OUTPUT });
  t.strictSame(await storedValues('elsewhere'), ['placed', 'paid', 'shipped']);
  t.match(await example('bad name'), {
    code: 1,
    stderr: /^INVALID_NAME: .*"bad name".* Nothing was written\.$/m,
  });
  await assertLeadsNothing();

  await t.test('the group member acks, nacks what raises, and leaves on Ctrl-C', async (t) => {
    const { admin } = client;
    const describe = () => admin.describeSubscription('orders', 'billing');
    const caughtUp = () => eventually(async () => (await describe()).lag === 0);
    const interrupt = startPythonMember(t, address, cwd);

    await caughtUp();
    await admin.alterSubscription({ topic: 'orders', name: 'billing', retry: [1] });
    await client.producer().sendBatch('orders', [{ value: Buffer.of(0xff) }, { value: 'returned' }]);
    await caughtUp();

    const { code, stdout, stderr } = await interrupt();
    const { value: letter } = await admin.listDeadLetters('orders', 'billing').next();

    t.equal(code, 0);
    t.equal(
      stdout,
      ['placed', 'paid', 'shipped', 'returned'].map((value) => `handled value=${value} attempt=1\n`).join(''),
    );
    t.match(stderr, /^failed attempt=1: .*\nfailed attempt=2: .*\n$/);
    t.match(letter, { offset: 3, attempts: 2, lastError: /can't decode byte 0xff/ });
    await eventually(async () => (await describe()).members.length === 0);
  });

  await t.test('both take TLS and a token from the environment', async (t) => {
    const { folder, ...options } = guarded(t);
    const cluster = await ProcessCluster.start(t, { nodes: 1, ...options });
    const { admin } = await cluster.connect();
    const secure = { ...variables, TOWPATH_TLS_CA: join(folder, 'ca'), TOWPATH_TOKEN: `admin:${PASSWORD}` };
    const exampleWith = (changes) =>
      run('/usr/bin/python3', [script, cluster.address(1), 'orders'], {
        cwd,
        variables: { ...secure, ...changes },
      });

    t.hasStrict(await exampleWith({}), { code: 0, stdout: EXAMPLE_OUTPUT });
    t.match(await exampleWith({ TOWPATH_TOKEN: '' }), { code: 1, stderr: /^UNAUTHENTICATED: /m });
    t.match(await exampleWith({ TOWPATH_TLS_CA: '' }), { code: 1, stderr: /^UNAVAILABLE: /m });
    t.match(await exampleWith({ TOWPATH_TLS_CA: 'none.pem' }), {
      code: 1,
      stderr: /^TOWPATH_TLS_CA: cannot read/,
    });

    const interrupt = startPythonMember(t, cluster.address(1), cwd, secure);

    await eventually(async () => (await admin.describeSubscription('orders', 'billing')).lag === 0);
    t.match(await interrupt(), { code: 0, stdout: /^(handled value=\w+ attempt=1\n){3}$/ });
  });
});

// It imports `towpath`, and so needs `dist/`, which `npm test` builds.
test('the Node example publishes and reads through the package as it is exported', async (t) => {
  const cluster = await ProcessCluster.start(t, { nodes: 1 });
  const address = cluster.address(1);

  t.equal(await runDocumented('Node', address), EXAMPLE_OUTPUT);
  t.match(await run(process.execPath, ['examples/node/publish-and-read.js', address, 'bad name']), {
    code: 1,
    stderr: /^INVALID_NAME: /,
  });
});

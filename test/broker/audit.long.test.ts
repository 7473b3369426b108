// The audit log on real nodes whose fsyncs fail, or which die in the middle of a call.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, realpathSync, rmdirSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { test } from 'tap';
import { folderWith } from '../cli/cli-process.js';
import { needs } from '../e2e/outside-programs.js';
import { eventually, ProcessCluster } from '../e2e/process-cluster.js';
import { serve } from '../server/node-process.js';

const NEEDS_STRACE = needs('strace, and root', 'strace -V && test "$(id -u)" = 0');

/** Until the returned function is called, the node's syncs of its history fail, and so does opening that anew. */
async function failHistorySyncs(t, node, dataDir) {
  const folder = realpathSync(join(dataDir, 'history'));
  const paths = ['.', ...readdirSync(folder)].flatMap((name) => ['-P', join(folder, name)]);
  const fault = ['-e', 'trace=fsync,fdatasync', '-e', 'inject=fsync,fdatasync:error=EIO'];
  const tracer = spawn('strace', ['-f', '-o', '/dev/null', ...paths, ...fault, '-p', String(node.child.pid)]);

  t.teardown(() => void tracer.kill());
  await once(tracer.stderr, 'data');

  return () => tracer.kill() && once(tracer, 'exit');
}

async function changesIn(client, query = {}) {
  const { entries } = await client.access.listAuditEntries(query);

  return entries
    .map(({ action, detail, outcome }) => `${action} ${JSON.parse(detail).name} ${outcome}`)
    .toReversed();
}

test(
  'entries wait while fsyncs fail, health says so, and they are written afterwards',
  NEEDS_STRACE,
  async (t) => {
    const dataDir = join(folderWith(t), 'data');
    const node = await serve(t, dataDir);
    const { admin } = node.client;

    await admin.createTopic({ name: 'before', logging: true });

    const mend = await failHistorySyncs(t, node, dataDir);

    await admin.createTopic({ name: 'during' });
    await t.rejects(admin.createTopic({ name: 'before' }), { reason: 'TOPIC_EXISTS' });

    t.match((await admin.describeCluster()).problems, [{ kind: 'AUDIT_FAILING', node: 1 }]);
    t.match(await (await fetch(`http://${node.httpAddress}/metrics`)).text(), /^towpath_audit_failing 1$/m);

    await mend();
    await eventually(async () => (await admin.describeCluster()).healthy);
    await admin.createTopic({ name: 'after' });

    t.strictSame(await changesIn(node.client), [
      'CreateTopic before done',
      'CreateTopic during done',
      'CreateTopic after done',
    ]);
    t.notOk(existsSync(join(dataDir, 'audit-backlog')));

    await node.client.producer().send('before', { key: 'o-17' });
    await t.resolves(
      eventually(async () =>
        JSON.stringify(await admin.traceMessage('before', { key: 'o-17' })).includes('127.0.0.1:'),
      ),
      'trace events are stored again too',
    );
  },
);

test(
  'waiting entries outlive the node, and no change is made that could leave none',
  NEEDS_STRACE,
  async (t) => {
    const dataDir = join(folderWith(t), 'data');
    const first = await serve(t, dataDir);
    const obstacle = join(dataDir, 'audit-backlog.tmp');

    await first.client.admin.createTopic({ name: 'before' });
    await failHistorySyncs(t, first, dataDir);
    await first.client.admin.createTopic({ name: 'one' });
    await first.client.admin.createTopic({ name: 'two' });

    mkdirSync(obstacle);
    await t.rejects(first.client.admin.createTopic({ name: 'three' }, { timeoutMs: 1000 }), /audit log/);
    await first.stop('SIGKILL');
    rmdirSync(obstacle);

    const { client } = await serve(t, dataDir);

    t.strictSame(await changesIn(client), [
      'CreateTopic before done',
      'CreateTopic one done',
      'CreateTopic two done',
    ]);
    await t.rejects(client.admin.describeTopic('three'), { reason: 'TOPIC_NOT_FOUND' });
  },
);

test('a node that dies for good in the middle of a call leaves its entry with the others', async (t) => {
  const serveArguments = ['--push-allow', '127.0.0.0/8'];
  const cluster = await ProcessCluster.start(t, { serveArguments });
  const witness = await cluster.connect([3]);
  const call = (id, method, body) =>
    void fetch(`http://${cluster.httpAddress(id)}/towpath.v1.${method}`, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify(body),
    }).catch(() => {});
  const receiver = createServer().listen(0, '127.0.0.1');

  t.teardown(() => receiver.close().closeAllConnections());
  await once(receiver, 'listening');
  await witness.admin.createTopic({ name: 'orders' });
  await witness.admin.createSubscription({
    topic: 'orders',
    name: 'hook',
    url: `http://127.0.0.1:${receiver.address().port}/`,
  });

  // This call changes no metadata.
  call(1, 'AdminService/TestSubscription', { topic: 'orders', name: 'hook' });
  await once(receiver, 'request');
  await cluster.stop(1);

  t.match(await changesIn(witness, { outcome: 'unknown' }), ['TestSubscription hook unknown']);

  // This one waits a second for the frozen node, between its change and its answer.
  cluster.spawn(1);
  await cluster.whenHealthy();

  const { metadataLeader } = await witness.admin.describeCluster();
  const [frozen, victim] = metadataLeader === 1 ? [2, 1] : [1, 2];

  cluster.signal(frozen, 'SIGSTOP');
  call(victim, 'AccessService/CreateRole', { name: 'ops' });
  await eventually(() => witness.access.describeRole('ops'));
  await cluster.stop(victim);
  cluster.signal(frozen, 'SIGCONT');

  t.match((await changesIn(witness)).at(-1), /^CreateRole ops/);
});

// The snippets for Kafka's clients, run as they are shown, against real nodes.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { create } from '@bufbuild/protobuf';
import { test } from 'tap';
import { kafkaSnippetsOf } from '../../src/console/topics/kafka-snippets.js';
import { EndpointSchema } from '../../src/gen/towpath/v1/admin_pb.js';
import { partitionForKey } from '../../src/record/partitioner.js';
import { AUTHORITY, guarded } from '../e2e/guarded-cluster.js';
import { needs, outputOf, ROOT } from '../e2e/outside-programs.js';
import { eventually, ProcessCluster } from '../e2e/process-cluster.js';

/** With this many, librdkafka's default partitioner and Towpath's disagree about the snippets' key. */
const PARTITIONS = 3;

const RUNNERS = {
  kcat: { command: ['bash', '-c'], options: needs('kcat', 'command -v kcat') },
  kafkajs: { command: [process.execPath, '--input-type=module', '--eval'], options: {} },
  Python: {
    command: ['/usr/bin/python3', '-c'],
    options: needs("Python's confluent-kafka", '/usr/bin/python3 -c "import confluent_kafka"'),
  },
};

/** A snippet that reads runs until it is stopped. */
async function readOne([program, ...args]: string[], { cwd, variables }): Promise<string> {
  const child = spawn(program, args, { cwd, env: { ...process.env, ...variables } });
  const ended = once(child, 'close');
  let output = '';

  child.stdout.on('data', (chunk) => (output += chunk));
  child.stderr.on('data', (chunk) => (output += chunk));

  await eventually(() => output.includes('hello') || child.exitCode !== null).catch(() => {});
  child.kill('SIGKILL');
  await ended;

  return output;
}

for (const isGuarded of [false, true]) {
  test(`the snippets work ${isGuarded ? 'with' : 'without'} TLS and access control`, async (t) => {
    const guards = isGuarded ? guarded(t) : undefined;
    const cwd = guards?.folder ?? t.testdir();
    const cluster = await ProcessCluster.start(t, { ...guards, nodes: 1 });
    const { admin, access } = await cluster.connect();
    const { token } = await access.createApplication({ name: 'shop' });
    const [key, secret] = token.split(':');
    const variables = isGuarded ? { APP_KEY: key, APP_SECRET: secret } : {};
    const endpoints = [create(EndpointSchema, { address: cluster.address(1), tls: isGuarded })];

    writeFileSync(join(cwd, 'ca.pem'), AUTHORITY.cert);
    symlinkSync(join(ROOT, 'node_modules'), join(cwd, 'node_modules'));

    for (const [client, { command, options }] of Object.entries(RUNNERS)) {
      await t.test(client, options, async (t) => {
        const topic = `orders.${client.toLowerCase()}`;
        const snippets = kafkaSnippetsOf({ topic, endpoints, needsToken: isGuarded }).get(client);

        await admin.createTopic({ name: topic, partitions: PARTITIONS, application: 'shop' });
        await outputOf(command[0], [...command.slice(1), snippets.Publish], { cwd, variables });

        const { partitions } = await admin.describeTopic(topic);

        t.equal(
          partitions[partitionForKey('k-1', PARTITIONS)].endOffset,
          1,
          'the key has its usual partition',
        );
        t.match(await readOne([...command, snippets.Read], { cwd, variables }), '{"hello":"world"}');
      });
    }
  });
}

test('each of TLS and access control picks its part of the protocol', async (t) => {
  for (const [tls, needsToken, protocol] of [
    [true, false, 'SSL'],
    [false, true, 'SASL_PLAINTEXT'],
    [true, true, 'SASL_SSL'],
  ] as const) {
    const endpoints = [create(EndpointSchema, { address: 'broker.example.com:7400', tls })];
    const all = kafkaSnippetsOf({ topic: 'orders', endpoints, needsToken });

    for (const text of [all.get('kcat').Read, all.get('Java')['Save as client.properties']]) {
      t.match(text, new RegExp(`security.protocol=${protocol}\\b`));
      t.strictSame([text.includes('ca.pem'), text.includes('APP_SECRET')], [tls, needsToken]);
    }
  }
});

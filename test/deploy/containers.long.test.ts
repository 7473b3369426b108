// Builds the image and runs the compose file's services in namespaces, with no container engine.
// The steps share one cluster, and each begins where the last ended.

import { chownSync, existsSync, mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'tap';
import { needs, ROOT } from '../e2e/outside-programs.js';
import { eventually } from '../e2e/process-cluster.js';
import { buildImage, emptyImage, type Image } from './image.js';
import { Network } from './network.js';
import { COMPOSE, Project } from './project.js';
import { NAMESPACES, startIn, succeeded } from './sandbox.js';
import { Stack } from './stack.js';

const PROMETHEUS = needs('Prometheus', 'test -x /usr/bin/prometheus');
const KCAT = needs('kcat', 'test -x /usr/bin/kcat');
const NODES = ['towpath-1', 'towpath-2', 'towpath-3'];
const NOBODY = 65_534;

const FETCH = `
  const response = await fetch(process.argv[1], JSON.parse(process.argv[2]));

  console.log(JSON.stringify({ status: response.status, body: await response.text() }));
`;

/** An empty Locate request over gRPC. The addresses are plain text in the answer. */
const LOCATE = `
  const session = http2.connect('http://' + process.argv[1]);
  const headers = { 'content-type': 'application/grpc', authorization: 'Bearer ' + process.env.TOWPATH_TOKEN };
  const call = session.request({ ':method': 'POST', ':path': '/towpath.v1.BrokerService/Locate', ...headers });

  call.on('close', () => session.close()).end(Buffer.alloc(5)).pipe(process.stdout);
`;

/** This machine's Prometheus, with the user and the data folder of the official image. */
function prometheusImage(root: string): Image {
  const image = { ...emptyImage(root), user: `${NOBODY}:${NOBODY}`, entrypoint: ['prometheus'] };

  mkdirSync(join(root, 'prometheus'));
  chownSync(join(root, 'prometheus'), NOBODY, NOBODY);

  return image;
}

async function setUp(t) {
  const project = new Project();
  const network = await Network.create(project.path('hosts'));

  t.teardown(() => {
    network.close();
    rmSync(project.folder, { recursive: true });
  });

  await project.up();

  const model = await project.model('prometheus', 'bench');
  const { context, dockerfile } = model.services['towpath-1'].build;

  t.equal(context, project.folder, 'the image is built from the top of the checkout');

  const image = await buildImage(ROOT, dockerfile, project.path('build'));
  const prometheus = prometheusImage(project.path('prometheus'));
  const imageOf = (name: string) => (model.services[name].build ? image : prometheus);
  const stack = new Stack(model, imageOf, network, project.path('volumes'));

  // Teardowns run in reverse, so this comes before the network goes.
  t.teardown(() => stack.close());
  t.afterEach((step) => step.passing() || t.comment(stack.logs()));

  // The host has the published ports, and knows none of the containers' names.
  const token = `admin:${project.secret('admin-password')}`;
  const variables = { TOWPATH_SERVER: '127.0.0.1:7400,127.0.0.1:7410,127.0.0.1:7420', TOWPATH_TOKEN: token };
  const onHost = (...command: string[]) =>
    succeeded(startIn({ ...image, networkOf: network.hostPid, variables }, command));
  const host = {
    sh: (line: string) => onHost('sh', '-c', line),
    locate: (address: string) => onHost('node', '--eval', LOCATE, address),
    fetch: async (url: string, init = {}) =>
      JSON.parse(await onHost('node', '--input-type=module', '--eval', FETCH, url, JSON.stringify(init))),
  };

  // A container of the user's own, which has the nodes' names and none of the published ports.
  const { pid } = await network.plug('client', 40);
  const mounts = [{ source: network.hostsFile, target: '/etc/hosts' }];
  const container = {
    sh: (line: string) => succeeded(startIn({ ...image, networkOf: pid, mounts }, ['sh', '-c', line])),
  };

  return { stack, image, host, container, token };
}

test(
  'the compose file, on the image',
  { skip: NAMESPACES.skip || COMPOSE.skip || PROMETHEUS.skip },
  async (t) => {
    // As an engine's is, whatever the caller's.
    process.umask(0o022);

    const { stack, image, host, container, token } = await setUp(t);
    const consumeAll = async () =>
      (await host.sh('towpath consume orders --exit')).trim().split('\n').toSorted();

    await t.test('the image has the .proto files, and no source or build tools', async (t) => {
      const paths = ['proto/towpath/v1/broker.proto', 'src', 'node_modules/typescript', 'node_modules/vite'];

      t.strictSame(
        paths.filter((path) => existsSync(join(image.root, image.workingDir, path))),
        ['proto/towpath/v1/broker.proto'],
      );
    });

    await t.test('without secrets, the image does not serve and is not healthy', async (t) => {
      const node = startIn(image, [...image.entrypoint, ...image.command]);

      t.equal(await startIn(image, image.healthCheck).ended, 1);
      t.not(await node.ended, 0);
      t.match(node.stderr, 'no access control');
    });

    await t.test('a node that starts before the others have names is alive, but not ready', async (t) => {
      await stack.start('towpath-3', 13);
      await eventually(() => succeeded(stack.exec('towpath-3', image.healthCheck)));

      t.notOk(await stack.isHealthy('towpath-3'));
      t.equal(await succeeded(stack.exec('towpath-3', ['id', '-u'])), '1000\n');
    });

    await t.test('the nodes find each other by name, and become healthy', async (t) => {
      await stack.start('towpath-1', 11);
      await stack.start('towpath-2', 12);
      await stack.start('prometheus', 20);

      for (const name of NODES) {
        t.ok(await eventually(() => stack.isHealthy(name)), name);
      }
    });

    await t.test("the image has the Helm chart's probe, and all that it needs", async (t) => {
      const probe = [
        'node',
        'deploy/cluster-check.js',
        'http://127.0.0.1:7401',
        '/run/secrets/admin-password',
      ];

      t.equal(await eventually(() => succeeded(stack.exec('towpath-1', [...probe, 'caught-up']))), 'Yes.\n');
    });

    await t.test('the host writes and reads through any one published port, given a token', async (t) => {
      await host.sh('towpath topic create orders --partitions 3');
      await host.sh('echo first | towpath produce orders --server 127.0.0.1:7410');

      t.strictSame(await consumeAll(), ['first']);
      await t.rejects(host.sh('TOWPATH_TOKEN= towpath topic list'), /token/);
    });

    await t.test("a topic's endpoints are the containers' names, and then the published ports", async (t) => {
      const { body } = await host.fetch('http://127.0.0.1:7401/towpath.v1.AdminService/GetTopic', {
        method: 'POST',
        headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
        body: '{"name":"orders"}',
      });
      const { endpoints } = JSON.parse(body);

      t.strictSame(
        endpoints.map(({ address, url }) => `${address} ${url}`),
        [
          ...NODES.map((name) => `${name}:7400 http://${name}:7401`),
          ...[0, 1, 2].map((index) => `127.0.0.1:74${index}0 http://127.0.0.1:74${index}1`),
        ],
      );
    });

    await t.test(
      'kcat writes and reads from the host and from a container, each at its own addresses',
      KCAT,
      async (t) => {
        const [name, password] = token.split(':');
        const sasl = `-X security.protocol=SASL_PLAINTEXT -X sasl.mechanism=PLAIN -X sasl.username=${name} -X sasl.password=${password}`;
        const sides = [
          { side: 'host', shell: host, addresses: ['127.0.0.1:7400', '127.0.0.1:7410', '127.0.0.1:7420'] },
          { side: 'container', shell: container, addresses: NODES.map((node) => `${node}:7400`) },
        ].map((one) => ({ ...one, kcat: `timeout 60 kcat -b ${one.addresses[1]} ${sasl}` }));
        const written = sides.flatMap(({ side }) => [0, 1, 2].map((partition) => `${side}-${partition}`));

        await host.sh('towpath topic create events --partitions 3');

        for (const { side, shell, addresses, kcat } of sides) {
          const { brokers } = JSON.parse(await shell.sh(`${kcat} -L -J`));

          t.strictSame(brokers.map((broker) => broker.name).toSorted(), addresses);
          await shell.sh(`for p in 0 1 2; do echo ${side}-$p | ${kcat} -P -t events -p $p || exit; done`);
        }

        for (const { side, shell, kcat } of sides) {
          const read = await shell.sh(`${kcat} -G ${side} -X auto.offset.reset=earliest -e -q events`);

          t.strictSame(read.trim().split('\n').toSorted(), written.toSorted(), side);
        }
      },
    );

    await t.test("the host's gRPC clients are told the published ports too", async (t) => {
      t.strictSame((await host.locate('127.0.0.1:7420')).match(/(127\.0\.0\.1|towpath-\d):74\d\d/g), [
        '127.0.0.1:7400',
        '127.0.0.1:7410',
        '127.0.0.1:7420',
      ]);
    });

    await t.test('the host opens the console and signs in', async (t) => {
      const origin = 'http://localhost:7421';
      const headers = { origin, authorization: `Bearer ${token}` };

      t.match(await host.fetch(origin), { status: 200, body: /<script/ });
      t.match(await host.fetch(`${origin}/console/sign-in`, { method: 'POST', headers }), { status: 200 });
    });

    await t.test('the benchmark runs from another container, and takes arguments', async (t) => {
      const bench = await stack.start('bench', 21, ['--duration', '400ms', '--partitions', '3', '--json']);

      t.match(JSON.parse(await succeeded(bench)), { replicas: 3 });
    });

    await t.test('Prometheus scrapes every node with its token, and has the alerts', async (t) => {
      const ask = async (path: string) =>
        JSON.parse((await host.fetch(`http://127.0.0.1:9090${path}`)).body).data;
      const check = ['promtool', 'check', 'config', '/etc/prometheus/prometheus.yaml'];

      t.match(await succeeded(stack.exec('prometheus', check)), /SUCCESS: \d+ rules found/);
      await eventually(async () => (await ask('/api/v1/query?query=towpath_has_quorum')).result.length === 3);
      t.match(await ask('/api/v1/rules'), { groups: [{ rules: [{ name: 'TowpathNodeDown' }] }] });
      await stack.remove('prometheus', 'SIGTERM');
    });

    await t.test('a node that vanishes and comes back at another address is found again', async (t) => {
      await stack.remove('towpath-2', 'SIGKILL');
      await stack.start('towpath-2', 32);
      await host.sh('towpath cluster health --wait 1m && echo second | towpath produce orders');

      t.ok(await stack.isHealthy('towpath-2'));
    });

    await t.test(
      "stopped, and started in another order at each other's addresses, they have it all",
      async (t) => {
        t.strictSame(await Promise.all(NODES.map((name) => stack.remove(name, 'SIGTERM'))), [0, 0, 0]);

        await stack.start('towpath-2', 11);
        await stack.start('towpath-1', 13);
        await stack.start('towpath-3', 32);
        await host.sh('towpath cluster health --wait 1m');

        t.strictSame(await consumeAll(), ['first', 'second']);
      },
    );
  },
);

// The compose file, as Compose reads it and as the nodes would. None of this needs a container engine.

import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { test } from 'tap';
import { parseAddress } from '../../src/base/address.js';
import { loadConfig } from '../../src/server/config.js';
import { SETTING_NAMES, variableOf } from '../../src/server/config-settings.js';
import { needs, outputOf, ROOT } from './outside-programs.js';

const COMPOSE = needs('docker-compose', 'command -v docker-compose');

/** The variables that the last stage of a service's Dockerfile sets. */
function imageVariables({ context, dockerfile }) {
  const stages = readFileSync(resolve(context, dockerfile), 'utf8').split(/^FROM /m);
  const assignments = stages
    .at(-1)
    .replaceAll('\\\n', '')
    .split('\n')
    .filter((line) => line.startsWith('ENV '))
    .flatMap((line) => line.split(/\s+/).slice(1));

  return Object.fromEntries(assignments.map((assignment) => assignment.split('=')));
}

async function composedNodes() {
  const file = join(ROOT, 'deploy', 'compose.yaml');
  const { services } = JSON.parse(
    await outputOf('docker-compose', ['--file', file, 'config', '--format', 'json']),
  );

  return Promise.all(
    Object.entries(services).map(async ([name, service]) => {
      const variables = { ...imageVariables(service.build), ...service.environment };

      return { name, service, variables, config: await loadConfig({ flags: {}, variables }) };
    }),
  );
}

/** Where other containers reach a listener, which they can only if it is on every interface. */
function reachedAt(name, listen) {
  return listen.replace(/^0\.0\.0\.0:/, `${name}:`);
}

test(
  'the three services have settings that a node accepts, and none that it would ignore',
  COMPOSE,
  async (t) => {
    const nodes = await composedNodes();
    const known = SETTING_NAMES.map(variableOf);
    const given = nodes.flatMap(({ variables }) => Object.keys(variables));

    t.strictSame(
      nodes.map(({ config }) => config.nodeId),
      [1, 2, 3],
    );
    t.strictSame(
      given.filter((name) => name !== 'NODE_ENV' && !known.includes(name)),
      [],
    );
  },
);

test('the services agree on the cluster, and each listens where it is said to be', COMPOSE, async (t) => {
  const nodes = await composedNodes();
  const peers = nodes.map(({ name, config }) => [config.nodeId, reachedAt(name, config.peerListen)]);

  t.strictSame(
    nodes.map(({ config }) => [[...config.cluster], config.advertise]),
    nodes.map(({ name, config }) => [peers, reachedAt(name, config.listen)]),
  );
});

test('only the client ports are published, each apart and on loopback', COMPOSE, async (t) => {
  const nodes = await composedNodes();

  t.strictSame(
    nodes.map(({ service }) => service.ports.map((port) => [port.host_ip, port.target])),
    nodes.map(({ config }) => [['127.0.0.1', parseAddress(config.listen).port]]),
  );
  t.equal(new Set(nodes.map(({ service }) => service.ports[0].published)).size, 3);
});

test('each node keeps its data on a named volume of its own', COMPOSE, async (t) => {
  const nodes = await composedNodes();

  t.strictSame(
    nodes.map(({ service }) => service.volumes.map(({ type, target }) => [type, target])),
    nodes.map(({ config }) => [['volume', config.dataDir]]),
  );
  t.equal(new Set(nodes.flatMap(({ service }) => service.volumes[0].source ?? [])).size, 3);
});

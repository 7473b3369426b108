// What can be told of `up.sh` and the compose file without starting a service. containers.long.test.ts starts them.

import { readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'tap';
import { SETTING_NAMES, variableOf } from '../../src/server/config/settings.js';
import { ROOT } from '../e2e/outside-programs.js';
import { contextPaths } from './image.js';
import { COMPOSE, Project } from './project.js';

const SECRETS = ['admin-password', 'cluster-secret', 'metrics-token'];

function newProject(t): Project {
  const project = new Project();

  t.teardown(() => rmSync(project.folder, { recursive: true }));

  return project;
}

test('up.sh makes each secret once, where containers can read it and other users cannot', async (t) => {
  const project = newProject(t);
  const modeOf = (path: string) => statSync(project.path(path)).mode & 0o777;

  t.equal(await project.up(), 'compose --file deploy/compose.yaml up --build --wait');

  const secrets = SECRETS.map((name) => project.secret(name));

  t.equal(new Set(secrets.filter((secret) => /^[\da-f]{48}$/.test(secret))).size, 3);
  t.equal(modeOf('deploy/secrets'), 0o700);
  t.strictSame(
    SECRETS.map((name) => modeOf(`deploy/secrets/${name}`)),
    [0o644, 0o644, 0o644],
  );

  t.match(await project.up('--profile', 'prometheus'), '.yaml --profile prometheus up');
  t.strictSame(
    SECRETS.map((name) => project.secret(name)),
    secrets,
  );
});

test('the secrets reach neither Git nor an image', async (t) => {
  t.match(readFileSync(join(ROOT, '.gitignore'), 'utf8'), /^deploy\/secrets\/$/m);
  t.strictSame(
    contextPaths(ROOT).filter((path) => path.startsWith('deploy')),
    ['deploy/cluster-check.js', 'deploy/health-check.js'],
  );
});

test(
  'without a profile there are three nodes, which restart and keep their data apart',
  COMPOSE,
  async (t) => {
    const { services } = await newProject(t).model();
    const known = SETTING_NAMES.map(variableOf);

    t.strictSame(
      Object.entries(services).map(([name, { restart, volumes }]) => [name, restart, volumes[0].source]),
      [1, 2, 3].map((id) => [`towpath-${id}`, 'unless-stopped', `data-${id}`]),
    );
    t.strictSame(
      Object.values(services)
        .flatMap(({ environment }) => Object.keys(environment))
        .filter((name) => !known.includes(name)),
      [],
      'no variable would be ignored',
    );
  },
);

test('ports are published on loopback only, and the peer port not at all', COMPOSE, async (t) => {
  const { services } = await newProject(t).model('prometheus', 'bench');
  const ports = Object.values(services).flatMap((service) => service.ports ?? []);

  t.strictSame(new Set(ports.map((port) => port.host_ip)), new Set(['127.0.0.1']));
  t.strictSame(new Set(ports.map((port) => port.target)), new Set([7403, 7401, 9090]));
});

// Installs the package outside the checkout and uses each part of it: `npm run check:package` for the tarball, and
// `npm run check:package -- git` for the last commit as a git URL. It asks the npm registry for the dependencies,
// and so is not part of `npm test`.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { t as root } from 'tap';
import { outputOf, ROOT } from '../e2e/outside-programs.js';
import { eventually } from '../e2e/process-cluster.js';
import { OLD_TYPESCRIPT, testLoaders } from './loaders.js';

const IS_GIT = process.argv[2] === 'git';
const PATIENCE_MS = 300_000;

const LOAD_PROTOS = `
  const { loadSync } = require('@grpc/proto-loader');
  const folder = path.dirname(require.resolve('towpath/proto/towpath/v1/broker.proto'));
  const files = fs.readdirSync(folder).map((name) => 'towpath/v1/' + name);

  console.log(Object.keys(loadSync(files, { includeDirs: [path.join(folder, '../..')] })).join(' '));
`;

async function sourceIn(folder: string): Promise<string> {
  if (IS_GIT) {
    const commit = await outputOf('git', ['rev-parse', 'HEAD']);

    return `git+${pathToFileURL(ROOT).href.replace(/\/$/, '')}#${commit.trim()}`;
  }

  // `dist/` has just been built.
  await outputOf('npm', ['pack', '--ignore-scripts', '--pack-destination', folder]);

  return join(
    folder,
    readdirSync(folder).find((name) => name.endsWith('.tgz')),
  );
}

/** Resolves with the addresses that the node logs. */
function serve(t, program: string, cwd: string): Promise<{ address: string; httpAddress: string }> {
  const ports = ['--listen', '--http-listen', '--peer-listen'].flatMap((flag) => [flag, '127.0.0.1:0']);
  const node = spawn(program, ['serve', ...ports], { cwd, stdio: ['ignore', 'ignore', 'pipe'] });
  const ended = once(node, 'close');
  let log = '';

  node.stderr.on('data', (chunk) => (log += chunk));
  t.teardown(() => node.kill() && ended);

  return eventually(() => JSON.parse(/^.*"Listening".*$/m.exec(log)?.[0] ?? log), 20_000);
}

root.setTimeout(PATIENCE_MS);

root.test(`the package, installed from ${IS_GIT ? 'a git URL' : 'its tarball'}`, async (t) => {
  const cwd = mkdtempSync(join(tmpdir(), 'towpath-package-'));
  const towpath = join(cwd, 'node_modules/.bin/towpath');
  const node = (...args: string[]) => outputOf(process.execPath, args, { cwd });

  t.setTimeout(PATIENCE_MS);
  t.teardown(() => rmSync(cwd, { recursive: true }));
  writeFileSync(join(cwd, 'package.json'), '{ "private": true, "type": "module" }');

  const packages = [await sourceIn(cwd), '@types/node@20', OLD_TYPESCRIPT];

  await outputOf('npm', ['install', '--engine-strict', '--prefer-offline', '--no-audit', ...packages], {
    cwd,
  });

  await t.test('it holds the build, the manual, the public .proto files and the systemd unit', async (t) => {
    const list = (path: string) => readdirSync(join(cwd, 'node_modules/towpath', path)).toSorted();

    t.strictSame(
      list('.').filter((name) => name !== 'node_modules'),
      [
        'CHANGELOG.md',
        'CONTRIBUTING.md',
        'LICENSE',
        'README.md',
        'deploy',
        'dist',
        'docs',
        'examples',
        'package.json',
        'proto',
      ],
    );
    t.strictSame([list('deploy'), list('proto/towpath')], [['helm', 'prometheus', 'systemd'], ['v1']]);
    t.match(await node('--eval', LOAD_PROTOS), 'towpath.v1.BrokerService');
  });

  await t.test('each bundle has the notices of the libraries in it', async (t) => {
    const notices = (name) =>
      readFileSync(join(cwd, 'node_modules/towpath/dist', name, 'licenses.md'), 'utf8');

    t.match(notices('cli'), /Buf Technologies[^]*Google Inc[^]*Redistribution[^]*The Connect Authors/);
    t.match(notices('commonjs'), /fast-xml-builder[^]*Permission is hereby granted/);
    t.match(notices('console'), /Buf Technologies[^]*Google Inc[^]*Redistribution/);
  });

  await t.test('the CLI runs a node, which serves it and the console', async (t) => {
    const { address, httpAddress } = await serve(t, towpath, cwd);
    const page = await (await fetch(`http://${httpAddress}/`)).text();
    const assets = [...page.matchAll(/(?:src|href)="(\/[^"]+)"/g)].map(([, path]) => path);

    await outputOf(towpath, ['topic', 'create', 'orders', '--server', address], { cwd });

    t.match(await outputOf(towpath, ['topic', 'list', '--server', address], { cwd }), 'orders');
    t.ok(assets.some((path) => path.endsWith('.js')));

    for (const path of assets) {
      t.equal((await fetch(`http://${httpAddress}${path}`, { method: 'HEAD' })).status, 200, path);
    }
  });

  await testLoaders(t, cwd);
});

// The systemd unit, as systemd's own tools read it, and its settings, as a node does. No service is started.

import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseEnv } from 'node:util';
import { test } from 'tap';
import { loadConfig } from '../../src/server/config/config.js';
import { BIN, needs, ROOT, run } from '../e2e/outside-programs.js';

const SYSTEMD = needs('systemd 250 or later', 'systemd-analyze --help | grep -e --offline');

function original(name: string): string {
  return readFileSync(join(ROOT, 'deploy', 'systemd', name), 'utf8');
}

function newFolder(t): string {
  const folder = mkdtempSync(join(tmpdir(), 'towpath-systemd-'));

  t.teardown(() => rmSync(folder, { recursive: true }));

  return folder;
}

for (const name of ['towpath.service', 'towpath@.service']) {
  test(`systemd has no remark on ${name}, and rates its exposure at 2 of 10 or less`, SYSTEMD, async (t) => {
    const folder = newFolder(t);
    const unit = join(folder, name.replace('@', '@4'));

    // The program must exist, and need not be installed here.
    writeFileSync(join(folder, name), original(name).replace('ExecStart=towpath ', 'ExecStart=true '));

    const verified = await run('systemd-analyze', ['verify', '--recursive-errors=no', unit]);
    const rated = await run('systemd-analyze', ['security', '--offline=true', '--threshold=20', unit]);

    t.equal(verified.code, 0);
    t.notMatch(verified.stderr, 'towpath');
    t.equal(rated.code, 0, rated.stdout.trim().split('\n').at(-1));
  });
}

test('the template differs from the unit only in what names its node', async (t) => {
  const sharedLines = (name: string) =>
    original(name)
      .split('\n')
      .filter((line) => !/^(#|Description=|ExecStart=|EnvironmentFile=|StateDirectory=)/.test(line));

  t.strictSame(sharedLines('towpath@.service'), sharedLines('towpath.service'));
});

test('the unit and the image size the thread pool as the command does', async (t) => {
  const [, size] = /UV_THREADPOOL_SIZE \|\|= '(\d+)'/.exec(readFileSync(BIN, 'utf8'));

  t.match(original('towpath.service'), `\nEnvironment=UV_THREADPOOL_SIZE=${size}\n`);
  t.match(original('../Dockerfile'), `\nENV UV_THREADPOOL_SIZE=${size}\n`);
});

/** The sample settings, as `edit` leaves them. */
function loadSample(t, edit: (text: string) => string, sources = {}) {
  const folder = newFolder(t);
  const file = join(folder, 'towpath.yaml');

  writeFileSync(file, edit(original('towpath.yaml').replaceAll('/etc/towpath', folder)));
  writeFileSync(join(folder, 'admin-password'), 'a password for the test');
  writeFileSync(join(folder, 'cluster-secret'), 'a secret for the test');

  return loadConfig({ flags: {}, variables: {}, file, ...sources });
}

test('a node accepts the sample settings, with and without the lines for a cluster', async (t) => {
  t.match(await loadSample(t, (text) => text), { dataDir: '/var/lib/towpath', listen: '127.0.0.1:7400' });
  t.equal((await loadSample(t, (text) => text.replaceAll(/^#(?=\w)/gm, ''))).cluster?.size, 3);
});

test('an instance of the template has its own id, ports and writable folder, and shares the rest', async (t) => {
  const unit = original('towpath@.service').replaceAll('%i', '4');
  const [, nodeId, dataDir] = /--node-id (\S+) --data-dir (\S+)/.exec(unit);
  const variables = parseEnv(original('node.env'));
  const edit = (text: string) => text.replaceAll(/^#(?=cluster|join)/gm, '');

  t.match(await loadSample(t, edit, { flags: { nodeId, dataDir }, variables }), {
    nodeId: 4,
    dataDir: `/var/lib/${/^StateDirectory=(.+)$/m.exec(unit)[1]}`,
    listen: '0.0.0.0:7410',
    httpListen: '0.0.0.0:7411',
    peerListen: '0.0.0.0:7412',
    joinFounders: true,
  });
});

// The systemd unit, as systemd's own tools read it, and its settings, as a node does. No service is started.

import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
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

test('systemd has no remark on the unit, and rates its exposure at 2 of 10 or less', SYSTEMD, async (t) => {
  const unit = join(newFolder(t), 'towpath.service');

  // The program must exist, and need not be installed here.
  writeFileSync(unit, original('towpath.service').replace('ExecStart=towpath ', 'ExecStart=true '));

  const verified = await run('systemd-analyze', ['verify', '--recursive-errors=no', unit]);
  const rated = await run('systemd-analyze', ['security', '--offline=true', '--threshold=20', unit]);

  t.equal(verified.code, 0);
  t.notMatch(verified.stderr, 'towpath');
  t.equal(rated.code, 0, rated.stdout.trim().split('\n').at(-1));
});

test('the unit and the image size the thread pool as the command does', async (t) => {
  const [, size] = /UV_THREADPOOL_SIZE \|\|= '(\d+)'/.exec(readFileSync(BIN, 'utf8'));

  t.match(original('towpath.service'), `\nEnvironment=UV_THREADPOOL_SIZE=${size}\n`);
  t.match(original('../Dockerfile'), `\nENV UV_THREADPOOL_SIZE=${size}\n`);
});

test('a node accepts the sample settings, with and without the lines for a cluster', async (t) => {
  const folder = newFolder(t);
  const file = join(folder, 'towpath.yaml');
  const sample = original('towpath.yaml').replaceAll('/etc/towpath', folder);
  const load = (text: string) => {
    writeFileSync(file, text);

    return loadConfig({ flags: {}, variables: {}, file });
  };

  writeFileSync(join(folder, 'admin-password'), 'a password for the test');
  writeFileSync(join(folder, 'cluster-secret'), 'a secret for the test');

  t.match(await load(sample), { dataDir: '/var/lib/towpath', listen: '127.0.0.1:7400' });
  t.equal((await load(sample.replaceAll(/^#(?=\w)/gm, ''))).cluster?.size, 3);
});

// Profiles and sessions, in a folder of the test's own.

import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'tap';
import { ADMIN_PASSWORD, guardedBrokerWith } from './broker.js';
import { failsWith, folderWith, holdPort, run } from './cli-process.js';

function homeWith(t, files) {
  const folder = folderWith(t, files);

  return {
    folder,
    path: join(folder, 'profiles.json'),
    towpath: (line, { input, ...variables } = {}) =>
      run(t, line, { input, variables: { TOWPATH_CONFIG_DIR: folder, ...variables } }),
  };
}

test('login keeps a session and no password, through a change of password, until logout', async (t) => {
  const { address, client, connectAs } = await guardedBrokerWith(t);
  const { folder, path, towpath } = homeWith(t, { old: 'first-password\n' });
  const savedToken = () => JSON.parse(readFileSync(path, 'utf8')).profiles.default.token;

  await client.access.createUser({ name: 'ada', password: 'first-password' });
  failsWith(
    t,
    await towpath(`login ada -s ${address} --password-stdin`, { input: 'a-wrong-one' }),
    1,
    /wrong/,
  );
  t.strictSame(readdirSync(folder), ['old']);

  await towpath(`login ada -s ${address} --password-stdin`, { input: 'first-password\r\n' });
  t.equal(statSync(path).mode & 0o777, 0o600);
  t.notMatch(readFileSync(path, 'utf8'), /first-password/);

  const change = ['user', 'alter', 'ada', '--password-stdin'];

  failsWith(t, await towpath(change, { input: 'second-password' }), 2, /--old-password-file/);
  await towpath([...change, '--old-password-file', join(folder, 'old')], { input: 'second-password' });
  await t.resolves(connectAs('ada:second-password'));
  t.match((await towpath('whoami')).stdout, /^Name +ada\nKind +user/);

  const token = savedToken();

  t.has(await towpath('logout --json'), { code: 0, stdout: '{"profile":"default","signedOut":true}\n' });
  t.equal(savedToken(), undefined);
  await t.rejects(connectAs(token), { reason: 'UNAUTHENTICATED' });
});

test('flags beat variables, which beat the profile, whose token stays with its servers', async (t) => {
  const [ours, theirs] = [await guardedBrokerWith(t), await guardedBrokerWith(t)];
  const { token } = await ours.client.access.createApplication({ name: 'till' });
  const { towpath } = homeWith(t);
  const admin = `admin:${ADMIN_PASSWORD}`;
  const nameBy = async (line, variables) =>
    JSON.parse((await towpath(`whoami --json${line}`, variables)).stdout).name;

  await towpath(`profile add dead -s ${(await holdPort(t)).address}`);
  await towpath(`profile add ours -s ${ours.address}`, { TOWPATH_TOKEN: admin });

  t.equal(await nameBy(' --profile ours', { TOWPATH_PROFILE: 'dead' }), 'admin');
  t.equal(await nameBy('', { TOWPATH_PROFILE: 'ours', TOWPATH_TOKEN: token }), 'till');

  await towpath('profile use ours');
  t.equal(await nameBy(` --token ${token}`, { TOWPATH_TOKEN: admin }), 'till');

  // The other cluster would have taken the same password.
  failsWith(t, await towpath('whoami', { TOWPATH_SERVER: theirs.address }), 1, /no token was given/);
  failsWith(t, await towpath(`login admin -s ${theirs.address}`), 2, /Profile "ours" is for/);
  failsWith(t, await towpath('profile add ours'), 1, /--force/);

  await towpath('profile remove dead --yes');
  t.strictSame(JSON.parse((await towpath('profile list --json')).stdout), [
    { name: 'ours', current: true, servers: [ours.address], tls: false, hasCa: false, hasToken: true },
  ]);
  failsWith(t, await towpath('whoami --profile dead'), 1, /no profile "dead"/);
});

test('the file may come from any editor, and one that is broken is named but not shown', async (t) => {
  const saved = JSON.stringify(
    { profiles: { prod: { servers: ['mq.test:7400'], token: 'hunter22' } } },
    null,
    2,
  );
  const { path, towpath } = homeWith(t, { 'profiles.json': `\uFEFF${saved.replaceAll('\n', '\r\n')}\r\n` });

  t.match((await towpath('profile list')).stdout, /\nprod +no +mq.test:7400 +no +yes\n$/);

  for (const text of [saved.replace('"hunter22"', 'hunter22'), saved.replace(':7400', '')]) {
    writeFileSync(path, text);
    failsWith(t, await towpath('profile list'), 1, /^(?!.*hunter22).*profiles.json is broken/);
  }
});

test('without TOWPATH_CONFIG_DIR, the file is under XDG_CONFIG_HOME, or else the home', async (t) => {
  const { folder, towpath } = homeWith(t);
  const variables = { TOWPATH_CONFIG_DIR: '', HOME: folder, USERPROFILE: folder };

  await towpath('profile add a', { ...variables, XDG_CONFIG_HOME: join(folder, 'xdg') });
  await towpath('profile add a', { ...variables, XDG_CONFIG_HOME: '' });

  for (const parent of ['xdg', '.config']) {
    t.strictSame(readdirSync(join(folder, parent, 'towpath')), ['profiles.json']);
  }
});

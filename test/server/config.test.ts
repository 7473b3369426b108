// Settings from flags, variables and a file.

import { join } from 'node:path';
import { test } from 'tap';
import { loadConfig } from '../../src/server/config/config.js';

const CLUSTER = '1=127.0.0.1:7402,2=127.0.0.1:7412';
const FILE = 'node-id: 2\ndata-dir: /srv/écluse\ncluster:\n  1: 127.0.0.1:7402\n  2: 127.0.0.1:7412\n';

function fromFlags(flags) {
  return loadConfig({ flags, variables: {} });
}

function fromFile(t, content, sources = {}) {
  const file = join(t.testdir({ 'towpath.yaml': content }), 'towpath.yaml');

  return loadConfig({ flags: {}, variables: {}, file, ...sources });
}

test('with nothing given, a node is a cluster of one on loopback', async (t) => {
  t.strictSame(await fromFlags({}), {
    dataDir: './towpath-data',
    nodeId: 1,
    zone: undefined,
    machine: undefined,
    join: undefined,
    joinFounders: false,
    moveRate: 100 * 2 ** 20,
    listen: '127.0.0.1:7400',
    httpListen: '127.0.0.1:7401',
    peerListen: '127.0.0.1:7402',
    publicListen: undefined,
    kafka: true,
    autoCreateTopics: false,
    defaultPartitions: 1,
    cluster: undefined,
    advertise: undefined,
    advertiseHttp: undefined,
    advertisePeer: undefined,
    advertisePublic: undefined,
    advertisePublicHttp: undefined,
    metricsTokenFile: undefined,
    metricsToken: undefined,
    adminPasswordFile: undefined,
    adminPassword: undefined,
    clusterSecretFile: undefined,
    clusterSecret: undefined,
    acceptClusterSecretFile: undefined,
    acceptedClusterSecret: undefined,
    phaseIn: undefined,
    tlsCert: undefined,
    tlsKey: undefined,
    tlsCa: undefined,
    minFreeBytes: undefined,
    distrustUncleanStop: false,
    pushAllow: undefined,
    corsOrigin: undefined,
    smtpUrl: undefined,
    mailFrom: undefined,
    logLevel: 'info',
    insecure: false,
  });
});

test('a flag beats a variable, a variable beats the file, and an empty variable is not set', async (t) => {
  const config = await fromFile(t, 'node-id: 1\ndata-dir: from-file\nlog-level: WARN\n', {
    flags: { nodeId: '3' },
    variables: { TOWPATH_NODE_ID: '2', TOWPATH_DATA_DIR: 'from-variable', TOWPATH_LOG_LEVEL: '' },
  });

  t.has(config, { nodeId: 3, dataDir: 'from-variable', logLevel: 'warn' });
});

test('the floor of free space takes a unit, and distrust of unclean stops is a switch', async (t) => {
  t.has(await fromFile(t, 'min-free-bytes: 2GiB\ndistrust-unclean-stop: true\n'), {
    minFreeBytes: 2 ** 31,
    distrustUncleanStop: true,
  });
  await t.rejects(fromFlags({ minFreeBytes: '10%' }), /--min-free-bytes: "10%" is not a size/);
});

test('a file means the same however it was saved or spelled', async (t) => {
  const expected = await fromFlags({ nodeId: '2', dataDir: '/srv/écluse', cluster: CLUSTER });
  const spellings = {
    clean: FILE,
    'byte order mark': `\ufeff${FILE}`,
    'CR LF': FILE.replaceAll('\n', '\r\n'),
    CR: FILE.replaceAll('\n', '\r'),
    'blank lines and comments': `\n# Ours.\n---\n${FILE.replaceAll('\n', '  \n\n')}`,
    'UTF-16LE': Buffer.from(`\ufeff${FILE}`, 'utf16le'),
    'UTF-16BE': Buffer.from(`\ufeff${FILE}`, 'utf16le').swap16(),
    'other spellings of keys': FILE.replace('node-id', 'nodeId').replace('data-dir', 'data_dir'),
    'cluster as text': `node-id: "2"\ndata-dir: /srv/écluse\ncluster: ${CLUSTER}`,
    'cluster as a list': `node-id: 2\ndata-dir: /srv/écluse\ncluster: [${CLUSTER.replace(',', ', ')}]`,
  };

  for (const [name, content] of Object.entries(spellings)) {
    await t.test(name, async (t) => t.strictSame(await fromFile(t, content), expected));
  }
});

test('a file without settings gives the defaults', async (t) => {
  for (const [order, content] of ['', '\ufeff', '\r\n\r\n', '# Nothing yet.\n', '---\n'].entries()) {
    await t.test(`file ${order}`, async (t) => t.strictSame(await fromFile(t, content), await fromFlags({})));
  }
});

test('a directory whose name looks like a number keeps its spelling', async (t) => {
  t.equal((await fromFile(t, 'data-dir: 007')).dataDir, '007');
});

test('a fault in a file is named with its line', async (t) => {
  const faults = {
    'unknown key': ['node-id: 1\nlisen: x', /line 2: "lisen" is not a setting. Did you mean "listen"\?/],
    'bad value': ['\nnode-id: one', /line 2, node-id: "one" is not a node id/],
    'no value': ['data-dir:', /line 1: "data-dir" has no value/],
    'two spellings': ['node-id: 1\nnodeId: 2', /line 2: "node-id" is set twice/],
    'list for a value': ['listen: [a, b]', /line 1, listen: Write one value/],
    'bad switch': ['insecure: maybe', /insecure: Write true or false/],
    'bad syntax': ['node-id: 1\n\tlisten: x', /line \d: Cannot read the YAML/],
    'unknown alias': ['listen: *:7400', /Cannot read the YAML/],
    'two documents': ['node-id: 1\n---\nnode-id: 2', /more than one document/],
    'no mapping': ['node-id=1', /not a mapping/],
    'Latin-1': [Buffer.from(FILE, 'latin1'), /not UTF-8/],
    'UTF-16 without a mark': [Buffer.from('node-id: 1', 'utf16le'), /not UTF-8/],
  };

  for (const [name, [content, message]] of Object.entries(faults)) {
    await t.test(name, (t) => t.rejects(fromFile(t, content), { message }));
  }
});

test('a missing file is an error', async (t) => {
  const file = join(t.testdir(), 'absent.yaml');

  await t.rejects(loadConfig({ flags: {}, variables: {}, file }), /absent.yaml: Cannot read the config file/);
});

test('a bad value names the flag or the variable that gave it', async (t) => {
  await t.rejects(fromFlags({ httpListen: '7401' }), /--http-listen: "7401" is not an address/);
  await t.rejects(fromFlags({ nodeId: '0' }), /--node-id: "0" is not a node id/);
  await t.rejects(fromFlags({ advertise: '0.0.0.0:7400' }), /--advertise: Nothing can connect/);
  await t.rejects(fromFlags({ cluster: '127.0.0.1:7402' }), /--cluster: .* is not ID=HOST:PORT/);
  await t.rejects(fromFlags({ cluster: `${CLUSTER},2=127.0.0.1:7422` }), /repeats an id or an address/);
  await t.rejects(fromFlags({ cluster: `${CLUSTER},3=127.0.0.1:7412` }), /repeats an id or an address/);
  await t.rejects(
    loadConfig({ flags: {}, variables: { TOWPATH_LOG_LEVEL: 'loud' } }),
    /TOWPATH_LOG_LEVEL: "loud" is not a log level/,
  );
});

test('a node listens for peers at its own entry in the cluster, unless told otherwise', async (t) => {
  const flags = { nodeId: '2', cluster: CLUSTER };

  t.equal((await fromFlags(flags)).peerListen, '127.0.0.1:7412');
  t.equal((await fromFlags({ ...flags, peerListen: '127.0.0.1:9' })).peerListen, '127.0.0.1:9');
});

test('a node must be in its cluster, and able to hear the others', async (t) => {
  await t.rejects(
    fromFlags({ nodeId: '3', cluster: CLUSTER }),
    /Node 3 is not in --cluster, which lists 1, 2/,
  );
  await t.rejects(fromFlags({ cluster: '1=one.example:7402' }), /Set --peer-listen, such as 0.0.0.0:7402/);
});

test('with --join-founders a node need not be in --cluster, but must be given its id', async (t) => {
  const flags = { cluster: CLUSTER, joinFounders: true };

  t.equal((await fromFlags({ ...flags, nodeId: '2' })).peerListen, '127.0.0.1:7412');
  t.equal((await fromFlags({ ...flags, nodeId: '3' })).nodeId, 3);
  await t.rejects(fromFlags(flags), /--join-founders needs --node-id/);
  await t.rejects(fromFlags({ nodeId: '3', joinFounders: true }), /--join-founders needs --cluster/);
});

test('beyond loopback, access control and a cluster secret do in place of --insecure', async (t) => {
  const folder = t.testdir({ password: 'long enough\n', secret: 'long enough for a secret\n' });
  const listen = '0.0.0.0:7400';
  const adminPasswordFile = join(folder, 'password');
  const clusterSecretFile = join(folder, 'secret');

  await t.rejects(fromFlags({ listen }), /Give --admin-password-file and --cluster-secret-file,/);
  await t.rejects(
    fromFlags({ listen, adminPasswordFile }),
    /is no cluster secret:.*Give --cluster-secret-file,/s,
  );
  await t.rejects(
    fromFlags({ listen, clusterSecretFile }),
    /is no access control:.*Give --admin-password-file,/s,
  );
  t.has(await fromFlags({ listen, adminPasswordFile, clusterSecretFile }), {
    adminPassword: 'long enough',
    clusterSecret: 'long enough for a secret',
  });
});

test('the TLS settings go together', async (t) => {
  await t.rejects(fromFlags({ tlsCert: 'cert.pem' }), /--tls-cert and --tls-key go together/);
  await t.rejects(fromFlags({ tlsCa: 'ca.pem' }), /--tls-ca .* Give --tls-cert/);
});

test('listening beyond loopback needs --insecure', async (t) => {
  await t.rejects(
    fromFlags({ listen: '0.0.0.0:7400' }),
    /--listen 0.0.0.0:7400 is beyond loopback.*--insecure/s,
  );
  await t.rejects(fromFlags({ peerListen: '[::]:7402' }), /--peer-listen .* beyond loopback/);
  await t.rejects(fromFlags({ httpListen: '127.0.0.1.example:7401' }), /--http-listen .* beyond loopback/);
  await t.resolves(fromFlags({ listen: '0.0.0.0:7400', insecure: true }));
  await t.resolves(fromFlags({ listen: 'localhost:1', httpListen: '[::1]:2', peerListen: '127.9.9.9:3' }));
});

test('allowed ranges come as a list or with commas, and an address is a range of one', async (t) => {
  const pushAllow = ['10.0.0.0/8', '::1/128'];

  t.has(await fromFile(t, 'push-allow:\n  - 10.0.0.0/8\n  - ::1\n'), { pushAllow });
  t.has(await loadConfig({ flags: {}, variables: { TOWPATH_PUSH_ALLOW: '10.0.0.0/8, ::1' } }), { pushAllow });

  for (const range of ['10.0.0.0/33', '10/8', 'example.com', '010.0.0.1', '']) {
    await t.rejects(fromFlags({ pushAllow: range }), /--push-allow: .* is not an address range/);
  }
});

test("the mail settings are checked, and the relay's URL is never repeated", async (t) => {
  const mail = { smtpUrl: 'smtps://ana:hunter2@relay.test:465', mailFrom: 'Towpath <a@example.test>' };

  t.has(await fromFlags(mail), mail);
  await t.rejects(fromFlags({ mailFrom: 'nobody' }), /--mail-from: "nobody" is not a mail address/);

  for (const smtpUrl of [
    'http://a:hunter2@relay.test',
    'smtp://a:hunter2/@relay.test',
    'a:hunter2@relay.test',
  ]) {
    await t.rejects(fromFlags({ smtpUrl }), { message: /^--smtp-url: (?!.*hunter2)/ });
  }
});

test('a path that would make a folder which no one meant is refused', async (t) => {
  for (const [path, message] of [
    ['~/towpath', /data-dir.*only a shell expands/],
    ['“data”', /data-dir.*curly quote/],
    ['"C:\\towpath\\new"', /data-dir.*single quotes/],
  ]) {
    await t.rejects(async () => fromFile(t, `data-dir: ${path}\n`), { reason: 'INVALID_SETTING', message });
  }

  t.has(await fromFile(t, "data-dir: 'C:\\towpath\\new'\n"), { dataDir: 'C:\\towpath\\new' });
});

test('phases are read from a flag, a list or a mapping, and each needs its files', async (t) => {
  const tls = { tlsCert: 'cert.pem', tlsKey: 'key.pem' };
  const folder = t.testdir({ list: 'phase-in: [tls=required]\n', mapping: 'phase-in:\n  tls: Required\n' });

  t.strictSame((await fromFlags({ ...tls, phaseIn: ' TLS = optional,' })).phaseIn, { tls: 'optional' });

  for (const name of ['list', 'mapping']) {
    const { phaseIn } = await loadConfig({ flags: tls, variables: {}, file: join(folder, name) });

    t.strictSame(phaseIn, { tls: 'required' });
  }

  for (const [flags, message] of [
    [{ ...tls, phaseIn: 'tls' }, /^--phase-in: "tls" is not a phase.*=optional or =required/],
    [{ ...tls, phaseIn: 'ssl=optional' }, /one of secret, tls, access-control/],
    [{ ...tls, phaseIn: 'tls=optional,tls=required' }, /tls is given twice/],
    [{ ...tls, phaseIn: 'secret=required' }, /secret=required needs --cluster-secret-file/],
    [{ acceptClusterSecretFile: 'new' }, /Give the first in --cluster-secret-file/],
  ]) {
    await t.rejects(fromFlags(flags), { reason: 'INVALID_SETTING', message });
  }
});

test('a protection that is optional does not let a node listen beyond loopback', async (t) => {
  const file = join(t.testdir({ secret: 'the lock keeper is asleep' }), 'secret');
  const flags = { listen: '0.0.0.0:7400', adminPasswordFile: file, clusterSecretFile: file };

  for (const name of ['secret', 'access-control']) {
    await t.rejects(fromFlags({ ...flags, phaseIn: `${name}=optional` }), {
      message: new RegExp(`beyond loopback.*\nGive --phase-in ${name}=required`),
    });
    await t.resolves(fromFlags({ ...flags, phaseIn: `${name}=optional`, insecure: true }));
    await t.resolves(fromFlags({ ...flags, phaseIn: `${name}=required` }));
  }
});

test('web origins are put as browsers spell them, and anything else is an error that says why', async (t) => {
  const corsOrigin = ['https://shop.test', 'http://localhost:5173', 'https://xn--bcher-kva.test'];
  const typed = ['HTTPS://Shop.Test:443/', 'http://localhost:5173/', 'https://bücher.test'];

  t.has(await fromFile(t, `cors-origin: [${typed.join(', ')}]\n`), { corsOrigin });
  t.has(await loadConfig({ flags: {}, variables: { TOWPATH_CORS_ORIGIN: typed.join(', ') } }), {
    corsOrigin,
  });

  for (const [origin, message] of [
    ['*', /wildcard/],
    ['https://*.shop.test', /wildcard/],
    ['https://shop.test/app', /no path.* Write https:\/\/shop\.test\.$/],
    ['https://shop.test?a', /no path/],
    ['https://ann@shop.test', /no path/],
    ...['shop.test', 'localhost:5173', 'null', '', 'file:///a', 'https://a.test b.test'].map((each) => [
      each,
      /^--cors-origin: .* is not an origin\. Write http/,
    ]),
  ]) {
    await t.rejects(fromFlags({ corsOrigin: origin }), { message }, origin);
  }
});

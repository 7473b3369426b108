// TLS as the SDK and the command line meet it: what works, and what each mistake is called.

import { once } from 'node:events';
import { connect as connectTcp, createServer as createTcpServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { createServer } from 'node:tls';
import { test } from 'tap';
import { parseAddress } from '../../src/base/address.js';
import { connect } from '../../src/client/index.js';
import { brokerWith } from '../cli/broker.js';
import { failsWith, folderWith, run } from '../cli/cli-process.js';
import { makeCertificate } from '../../bench/certificate.js';

const AUTHORITY = makeCertificate('authority');

/** A TLS port in front of a broker, so that one broker serves for every certificate. */
async function frontOf(t, address, options = {}) {
  const { cert, key } = makeCertificate('node', { issuer: AUTHORITY, ...options });
  const server = createServer({ cert, key, ALPNProtocols: ['h2'] }, (socket) =>
    pipeline(socket, connectTcp(parseAddress(address)), socket, () => {}),
  );

  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => void server.close());

  return `127.0.0.1:${server.address().port}`;
}

test('each mistake with TLS is named, with its fix', async (t) => {
  const { address: plain } = await brokerWith(t);
  const secure = await frontOf(t, plain);
  const tls = { ca: Buffer.from(AUTHORITY.cert) };
  const cases = [
    [secure, false, /If it serves TLS, use the tls option/],
    [plain, tls, /does not serve TLS. Connect without it/],
    [secure, true, /is not trusted .* Give the CA/],
    [secure, { ca: makeCertificate('another').cert }, /is not trusted/],
    [await frontOf(t, plain, { host: 'mq.test' }), tls, /is for "DNS:mq.test", not for 127.0.0.1/],
    [await frontOf(t, plain, { until: '20210101000000Z' }), tls, /has expired/],
    [secure, { ca: 'ca.pem' }, /holds no certificate. Give the content/],
  ];

  for (const [server, option, message] of cases) {
    await t.rejects(connect({ servers: [server], tls: option, token: 'a:b' }), { message });
  }
});

test('a node that is frozen in the handshake holds up neither the token nor the end of the process', async (t) => {
  const frozen = createTcpServer((socket) => socket.resume());

  await once(frozen.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => void frozen.close());

  const servers = `127.0.0.1:${frozen.address().port},${await frontOf(t, (await brokerWith(t)).address)}`;
  const ca = join(folderWith(t, { 'ca.pem': AUTHORITY.cert }), 'ca.pem');

  t.has(await run(t, ['whoami', '-s', servers, '--tls-ca', ca, '--token', 'a:b']), { code: 0 });
});

test('the command line reaches an IP address with no warning, by flag, variable or profile', async (t) => {
  const secure = await frontOf(t, (await brokerWith(t)).address);
  const folder = folderWith(t, {
    'ca.pem': `\uFEFF${AUTHORITY.cert.replaceAll('\n', '\r\n')}${AUTHORITY.key}`,
  });
  const ca = join(folder, 'ca.pem');
  const towpath = (line, variables) =>
    run(t, line, { variables: { TOWPATH_CONFIG_DIR: folder, ...variables } });
  const quiet = { code: 0, stdout: '[]\n', stderr: '' };

  t.has(await towpath(['--tls-ca', ca, '-s', secure, 'topic', 'list', '--json']), quiet);
  failsWith(t, await towpath(`topic list -s ${secure} --tls`), 1, /not trusted/);
  failsWith(t, await towpath('topic list --tls-ca missing.pem'), 2, /Cannot read the CA file/);

  await towpath(`profile add secure -s ${secure}`, { TOWPATH_TLS_CA: ca });
  t.has(await towpath('topic list --json'), quiet);
});

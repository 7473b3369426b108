// Loading and reloading the TLS files.

import { createPrivateKey } from 'node:crypto';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'tap';
import { Certificates } from '../../src/host/certificates.js';
import { FakeLogger } from '../sim/fake-logger.js';
import { makeCertificate } from '../../bench/certificate.js';

const FIRST = makeCertificate('first');
const SECOND = makeCertificate('second');

function filesOf(t, { cert = FIRST.cert, key = FIRST.key, ca = FIRST.cert } = {}) {
  const folder = t.testdir({ cert, key, ca });

  return { cert: join(folder, 'cert'), key: join(folder, 'key'), ca: join(folder, 'ca') };
}

test('files that cannot be served are refused at the start, by flag and cause', async (t) => {
  const locked = { type: 'pkcs8', format: 'pem', cipher: 'aes-128-cbc', passphrase: 'open' } as const;
  const cases = [
    [{ key: SECOND.key }, /^--tls-key .*not the key of the first certificate/],
    [{ cert: FIRST.key, key: FIRST.cert }, /^--tls-cert .*holds no certificate/],
    [{ cert: FIRST.cert + SECOND.cert.slice(0, 200) }, /^--tls-cert .*cut short/],
    [{ key: FIRST.key.slice(0, 100) }, /^--tls-key .*no whole private key/],
    [{ key: createPrivateKey(FIRST.key).export(locked) }, /^--tls-key .*passphrase/],
    [{ ca: '' }, /^--tls-ca .*holds no certificate/],
  ];

  for (const [contents, message] of cases) {
    await t.rejects(Certificates.load(filesOf(t, contents), new FakeLogger()), { message });
  }
});

test('PEM is read as people save it: with a BOM, CR LF, notes, or all in one file', async (t) => {
  const both = `\ufeffsubject=first\n${FIRST.cert}${FIRST.key}\n`.replaceAll('\n', '\r\n');

  await t.resolves(
    Certificates.load(filesOf(t, { cert: both, key: Buffer.from(both, 'utf16le') }), new FakeLogger()),
  );
});

test('an expired certificate is served, with a warning', async (t) => {
  const logger = new FakeLogger();

  await Certificates.load(filesOf(t, makeCertificate('old', { until: '20200102000000Z' })), logger);
  t.match(logger.messagesAt('warn'), [/expired/]);
});

test('a half-replaced or missing pair keeps the old one, and is logged once', async (t) => {
  const paths = filesOf(t);
  const logger = new FakeLogger();
  const certificates = await Certificates.load(paths, logger);
  const served = [];
  const reloadTwice = () => Promise.all([certificates.reload(), certificates.reload()]);

  certificates.onChange(() => served.push(certificates.current.cert));
  await reloadTwice();
  writeFileSync(paths.cert, SECOND.cert);
  await reloadTwice();
  rmSync(paths.key);
  await reloadTwice();
  t.strictSame([certificates.current.cert, logger.messagesAt('warn').length], [FIRST.cert, 2]);

  writeFileSync(paths.key, SECOND.key);
  await reloadTwice();
  t.strictSame(served, [SECOND.cert]);
});

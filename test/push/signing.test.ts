// Signatures, as the Standard Webhooks library sees them.

import { Webhook } from 'standardwebhooks';
import { test } from 'tap';
import { formatSecret, signatureHeaders } from '../../src/push/signing.js';

const [OLD, NEW, OTHER] = [1, 2, 3].map((fill) => new Uint8Array(32).fill(fill));
const BODY = Buffer.from('not JSON: é 🚤\r\n');

function sign(secrets, timeMs = Date.now()) {
  return signatureHeaders({ id: '7-0-42-3', timeMs, secrets }, BODY);
}

function verify(secret, headers, body = BODY) {
  new Webhook(formatSecret(secret)).verify(body, headers, { jsonParse: false });
}

test('during a rotation either secret verifies, and no other', async (t) => {
  const headers = sign([NEW, OLD]);

  t.doesNotThrow(() => verify(NEW, headers));
  t.doesNotThrow(() => verify(OLD, headers));
  t.throws(() => verify(OTHER, headers), /No matching signature/);
});

test('a signature covers the body, the id and the time', async (t) => {
  const headers = sign([NEW]);
  const later = String(Number(headers['webhook-timestamp']) + 1);

  t.throws(() => verify(NEW, headers, Buffer.from('other')), /No matching signature/);
  t.throws(() => verify(NEW, { ...headers, 'webhook-id': 'other' }), /No matching signature/);
  t.throws(() => verify(NEW, { ...headers, 'webhook-timestamp': later }), /No matching signature/);
  t.throws(() => verify(NEW, sign([NEW], Date.now() - 3_600_000)), /too old/);
});

// Signs a push by Standard Webhooks (standardwebhooks.com): HMAC-SHA256 over `id.timestamp.body`.

import { hash } from 'node:crypto';
import { assert } from '../base/assert.js';
import { asBuffer } from '../base/bytes.js';
import { SECOND_MS } from '../base/units.js';

export interface Signing {
  /** The `webhook-id`. It is the same for every attempt, so that a receiver can tell a repeat. */
  readonly id: string;
  readonly timeMs: number;

  /** There are two secrets during a rotation, and a receiver needs either. */
  readonly secrets: readonly Uint8Array[];
}

/** The block size of SHA-256. Our secrets are shorter. */
const BLOCK_BYTES = 64;
const DIGEST_BYTES = 32;

/** RFC 2104 over the one-shot hash. `createHmac` makes a native object each time, which costs several times as much. */
function hmac(secret: Uint8Array, prefix: string, body: Uint8Array): string {
  const inner = Buffer.allocUnsafe(BLOCK_BYTES + Buffer.byteLength(prefix) + body.length);
  const outer = Buffer.allocUnsafe(BLOCK_BYTES + DIGEST_BYTES);

  assert(secret.length <= BLOCK_BYTES, 'a signing secret fits one block');

  for (let position = 0; position < BLOCK_BYTES; position += 1) {
    inner[position] = (secret[position] ?? 0) ^ 0x36;
    outer[position] = (secret[position] ?? 0) ^ 0x5c;
  }

  inner.set(body, BLOCK_BYTES + inner.write(prefix, BLOCK_BYTES));
  outer.write(hash('sha256', inner, 'binary'), BLOCK_BYTES, 'binary');

  return hash('sha256', outer, 'base64');
}

export function signatureHeaders({ id, timeMs, secrets }: Signing, body: Uint8Array): Record<string, string> {
  const timestamp = String(Math.floor(timeMs / SECOND_MS));
  const signatures = secrets.map((secret) => `v1,${hmac(secret, `${id}.${timestamp}.`, body)}`);

  return { 'webhook-id': id, 'webhook-timestamp': timestamp, 'webhook-signature': signatures.join(' ') };
}

/** A secret in the form that the Standard Webhooks libraries take. */
export function formatSecret(secret: Uint8Array): string {
  return `whsec_${asBuffer(secret).toString('base64')}`;
}

// Signs a push by Standard Webhooks (standardwebhooks.com): HMAC-SHA256 over `id.timestamp.body`.

import { createHmac } from 'node:crypto';
import { asBuffer } from '../base/bytes.js';
import { SECOND_MS } from '../base/units.js';

export interface Signing {
  /** The same for every attempt, so that a receiver can tell a repeat. */
  readonly id: string;
  readonly timeMs: number;

  /** More than one during a rotation. A receiver needs any one of them. */
  readonly secrets: readonly Uint8Array[];
}

export function signatureHeaders({ id, timeMs, secrets }: Signing, body: Uint8Array): Record<string, string> {
  const timestamp = String(Math.floor(timeMs / SECOND_MS));
  const signatures = secrets.map(
    (secret) =>
      `v1,${createHmac('sha256', secret).update(`${id}.${timestamp}.`).update(body).digest('base64')}`,
  );

  return { 'webhook-id': id, 'webhook-timestamp': timestamp, 'webhook-signature': signatures.join(' ') };
}

/** As the Standard Webhooks libraries take it. */
export function formatSecret(secret: Uint8Array): string {
  return `whsec_${asBuffer(secret).toString('base64')}`;
}

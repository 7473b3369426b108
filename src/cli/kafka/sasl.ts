// The client's side of SASL: PLAIN, and SCRAM of RFC 5802, in which the server proves itself too.

import { createHash, createHmac, pbkdf2, randomBytes } from 'node:crypto';
import { promisify } from 'node:util';
import { TowpathError } from '../../base/error.js';

export const MECHANISMS = ['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512'] as const;

/** Fewer would make the proof cheap to guess from, and Kafka allows no more than 16,384. */
const ITERATIONS = { least: 4096, most: 1_000_000 };

/** No channel binding, and no other user to act as. */
const HEADER = 'n,,';

export interface Credentials {
  readonly mechanism: (typeof MECHANISMS)[number];
  readonly username: string;
  readonly password: string;
}

function unproven(): TowpathError {
  return new TowpathError(
    'UNAUTHENTICATED',
    'The source did not prove that it knows the password, as SCRAM asks. Check --from.',
  );
}

/** `exchange` sends a token, and resolves with the server's. */
export async function signIn(
  { mechanism, username, password }: Credentials,
  exchange: (token: string) => Promise<string>,
): Promise<void> {
  if (mechanism === 'PLAIN') {
    await exchange(`\0${username}\0${password}`);

    return;
  }

  const hash = mechanism === 'SCRAM-SHA-256' ? 'sha256' : 'sha512';
  const hmac = (key: Uint8Array, text: string): Buffer => createHmac(hash, key).update(text).digest();
  const ownNonce = randomBytes(18).toString('hex');
  const first = `n=${username.replaceAll('=', '=3D').replaceAll(',', '=2C')},r=${ownNonce}`;
  const challenge = await exchange(HEADER + first);
  const [, nonce = '', salt = '', digits] = /^r=([^,]+),s=([^,]+),i=(\d+)/.exec(challenge) ?? [];
  const iterations = Number(digits);

  if (!nonce.startsWith(ownNonce) || iterations < ITERATIONS.least || iterations > ITERATIONS.most) {
    throw unproven();
  }

  const keyBytes = createHash(hash).digest().length;
  const salted = await promisify(pbkdf2)(password, Buffer.from(salt, 'base64'), iterations, keyBytes, hash);
  const clientKey = hmac(salted, 'Client Key');
  const final = `c=${btoa(HEADER)},r=${nonce}`;
  const transcript = [first, challenge, final].join();
  const mask = hmac(createHash(hash).update(clientKey).digest(), transcript);
  const proof = Buffer.from(clientKey.map((byte, place) => byte ^ (mask[place] as number)));
  const [verdict] = (await exchange(`${final},p=${proof.toString('base64')}`)).split(',');

  if (verdict !== `v=${hmac(hmac(salted, 'Server Key'), transcript).toString('base64')}`) {
    throw unproven();
  }
}

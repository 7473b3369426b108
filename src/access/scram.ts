// SCRAM, of RFC 5802, by which a client proves its secret without sending it. A verifier is what the metadata keeps of
// the secret: enough to check a proof and to answer it, and not enough to make one.

import { createHash, createHmac } from 'node:crypto';
import { create } from '@bufbuild/protobuf';
import { TowpathError } from '../base/error.js';
import { FeatureLevel } from '../base/feature-level.js';
import type { Passwords } from '../env/passwords.js';
import { type ScramVerifier, ScramVerifierSchema } from '../gen/towpath/internal/v1/access_pb.js';
import { isSameHash } from './secrets.js';

export type ScramHash = 'sha256' | 'sha512';

export type Salting = Pick<ScramVerifier, 'salt' | 'iterations'>;

/** A secret is random, so it needs no salt of its own. With the same one, a single proof can be tried on two secrets. */
export const SECRET_SALTING: Salting = { salt: Buffer.from('towpath-application'), iterations: 4096 };

/** The most that Kafka's own clients can be counted on to take. */
const PASSWORD_ITERATIONS = 16_384;
export const SALT_BYTES = 16;

const CLIENT_FIRST = /^([ny],(?:a=([^,]*))?,)(n=([^,]+),r=([^,]+)(?:,.*)?)$/s;
const CLIENT_FINAL = /^(c=([^,]*),r=([^,]+)(?:,.*)?),p=([^,]+)$/s;

function hmac(hash: ScramHash, key: Uint8Array, text: string): Buffer {
  return createHmac(hash, key).update(text).digest();
}

function malformed(): TowpathError {
  return new TowpathError('UNAUTHENTICATED', 'A message of the SCRAM exchange is malformed.');
}

export function passwordSalting(salt: Uint8Array): Salting {
  return { salt, iterations: PASSWORD_ITERATIONS };
}

/** Nothing below level 2, where a node of an older release could change the secret and leave its verifier. */
export async function storableVerifier(
  passwords: Passwords,
  { featureLevel }: { readonly featureLevel: number },
  secret: string,
  salting: Salting,
): Promise<ScramVerifier | undefined> {
  return featureLevel < FeatureLevel.two ? undefined : verifierOf(passwords, secret, salting);
}

export async function verifierOf(
  passwords: Passwords,
  secret: string,
  salting: Salting,
): Promise<ScramVerifier> {
  const { salt, iterations } = salting;
  const keysOf = async (hash: ScramHash): Promise<{ storedKey: Buffer; serverKey: Buffer }> => {
    const salted = await passwords.stretch(secret, salt, iterations, hash);
    const storedKey = createHash(hash)
      .update(hmac(hash, salted, 'Client Key'))
      .digest();

    return { storedKey, serverKey: hmac(hash, salted, 'Server Key') };
  };

  return create(ScramVerifierSchema, {
    salt,
    iterations,
    sha256: await keysOf('sha256'),
    sha512: await keysOf('sha512'),
  });
}

/** The server's side of one exchange. */
export class ScramExchange {
  readonly name: string;

  /** The server's last message, once a proof has held. */
  signature = '';

  private readonly header: string;
  private readonly nonce: string;

  /** The messages so far, as both sides sign them. */
  private transcript: string;

  constructor(
    private readonly hash: ScramHash,
    clientFirst: string,
    serverNonce: string,
  ) {
    const [, header, actsAs, bare, name, nonce] = CLIENT_FIRST.exec(clientFirst) ?? [];

    if (header === undefined || bare === undefined || name === undefined || (actsAs && actsAs !== name)) {
      throw malformed();
    }

    this.name = name.replaceAll('=2C', ',').replaceAll('=3D', '=');
    this.header = header;
    this.nonce = nonce + serverNonce;
    this.transcript = bare;
  }

  challenge({ salt, iterations }: Salting): string {
    const serverFirst = `r=${this.nonce},s=${Buffer.from(salt).toString('base64')},i=${iterations}`;

    this.transcript += `,${serverFirst}`;

    return serverFirst;
  }

  /** Whether the client's last message proves the secret of this verifier. */
  proves(clientFinal: string, verifier: ScramVerifier | undefined): boolean {
    const { hash } = this;
    const [, unproven, binding, nonce, proof] = CLIENT_FINAL.exec(clientFinal) ?? [];
    const keys = verifier?.[hash];

    // Before 2.6.1, librdkafka puts its own nonce in front once more.
    if (
      proof === undefined ||
      binding !== Buffer.from(this.header).toString('base64') ||
      !nonce?.endsWith(this.nonce)
    ) {
      throw malformed();
    }

    if (keys === undefined) {
      return false;
    }

    const signed = `${this.transcript},${unproven}`;
    const mask = hmac(hash, keys.storedKey, signed);
    const clientKey = Buffer.from(proof, 'base64').map((byte, place) => byte ^ (mask[place] ?? 0));
    const holds = isSameHash(createHash(hash).update(clientKey).digest(), keys.storedKey);

    this.signature = holds ? `v=${hmac(hash, keys.serverKey, signed).toString('base64')}` : this.signature;

    return holds;
  }
}

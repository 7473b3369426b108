// The secrets that the broker makes up, and their hashes.
//
//   application's token = tpk_KEY ":" tps_SECRET
//   user's token        = NAME ":" PASSWORD
//   session's token     = tpu_USER-ID "_" SECRET

import { createHash, timingSafeEqual } from 'node:crypto';
import { TowpathError } from '../base/error.js';
import { randomId } from '../base/ids.js';
import type { Random } from '../env/random.js';
import { KEY_PREFIX } from '../metadata/access/access-state.js';

const SECRET_BYTES = 32;
const MIN_PASSWORD_LENGTH = 8;
const MAX_PASSWORD_LENGTH = 1024;

export function newKey(random: Random): string {
  return KEY_PREFIX + randomId(random);
}

export function newSecret(random: Random): string {
  return `tps_${random.bytes(SECRET_BYTES).toString('hex')}`;
}

export function newSessionToken(random: Random, userId: number): string {
  return `tpu_${userId}_${random.bytes(SECRET_BYTES).toString('hex')}`;
}

/** Nothing unless it has the form of a session's token. */
export function userIdOf(sessionToken: string): number | undefined {
  const id = /^tpu_(\d{1,10})_/.exec(sessionToken)?.[1];

  return id === undefined ? undefined : Number(id);
}

export function hashOf(data: string | Uint8Array): Buffer {
  return createHash('sha256').update(data).digest();
}

export function isSameHash(left: Uint8Array, right: Uint8Array): boolean {
  return left.length === right.length && timingSafeEqual(left, right);
}

/** Keyboards differ in how they spell one accented letter. */
export function normalizePassword(password: string): string {
  return password.normalize('NFKC');
}

/** Returns a new password in its normal form, or throws. */
export function checkPassword(password: string): string {
  if (password.length < MIN_PASSWORD_LENGTH || password.length > MAX_PASSWORD_LENGTH) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `A password must have ${MIN_PASSWORD_LENGTH} to ${MAX_PASSWORD_LENGTH} characters. Choose another.`,
    );
  }

  return normalizePassword(password);
}

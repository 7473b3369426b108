// Password hashes by scrypt, on libuv's threads.
//
//   hash = "scrypt" $ N $ r $ p $ salt $ key        with salt and key in base64url

import { pbkdf2, randomBytes, scrypt, timingSafeEqual } from 'node:crypto';
import { promisify } from 'node:util';
import { Limiter } from '../base/scheduling.js';
import type { Passwords } from '../env/passwords.js';

/** N, r and p. One hash takes 32 MiB, and a few tenths of a second. */
const COSTS = [2 ** 15, 8, 3];
const SALT_BYTES = 16;
const KEY_BYTES = 32;
const DIGEST_BYTES = { sha256: 32, sha512: 64 };

export class ScryptPasswords implements Passwords {
  /** The same four threads do every fsync. */
  private readonly turns = new Limiter(1);

  async hash(password: string): Promise<string> {
    const salt = randomBytes(SALT_BYTES).toString('base64url');
    const key = await this.derive(password, salt, COSTS);

    return ['scrypt', ...COSTS, salt, key.toString('base64url')].join('$');
  }

  async verify(password: string, hash: string | undefined): Promise<boolean> {
    const fields = hash?.split('$') ?? ['', ...COSTS.map(String)];
    const [salt = '', key] = fields.slice(4);
    const derived = await this.derive(password, salt, fields.slice(1, 4).map(Number));

    return key !== undefined && timingSafeEqual(derived, Buffer.from(key, 'base64url'));
  }

  stretch(
    password: string,
    salt: Uint8Array,
    iterations: number,
    hash: 'sha256' | 'sha512',
  ): Promise<Buffer> {
    return this.turns.run(() => promisify(pbkdf2)(password, salt, iterations, DIGEST_BYTES[hash], hash));
  }

  private derive(password: string, salt: string, [N = 0, r = 0, p = 0]: readonly number[]): Promise<Buffer> {
    return this.turns.run(
      () =>
        new Promise((resolve, reject) =>
          scrypt(password, salt, KEY_BYTES, { N, r, p, maxmem: 256 * N * r }, (error, key) =>
            error ? reject(error) : resolve(key),
          ),
        ),
    );
  }
}

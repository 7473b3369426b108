// Password hashes that take no time and no entropy.

import { createHash, pbkdf2Sync } from 'node:crypto';
import type { Passwords } from '../../src/env/passwords.js';

const digest = (password: string): string => `fake$${createHash('sha256').update(password).digest('hex')}`;

export const fakePasswords: Passwords = {
  hash: async (password) => digest(password),
  verify: async (password, hash) => hash === digest(password),
  stretch: async (password, salt, _iterations, hash) =>
    pbkdf2Sync(password, salt, 1, hash === 'sha256' ? 32 : 64, hash),
};

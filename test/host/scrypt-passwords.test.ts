import { test } from 'tap';
import { ScryptPasswords } from '../../src/host/scrypt-passwords.js';

test('a hash is salted, and fits its password alone', async (t) => {
  const passwords = new ScryptPasswords();
  const hash = await passwords.hash('correct horse');

  t.match(hash, /^scrypt\$32768\$8\$3\$[\w-]{22}\$[\w-]{43}$/);
  t.not(await passwords.hash('correct horse'), hash);
  t.equal(await passwords.verify('correct horse', hash), true);
  t.equal(await passwords.verify('correct horsf', hash), false);
  t.equal(await passwords.verify('', undefined), false);
});

test('a stored hash is checked by the costs that it names', async (t) => {
  // The first 32 bytes of the second test vector of RFC 7914.
  const key = Buffer.from('fdbabe1c9d3472007856e7190d01e9fe7c6ad7cbc8237830e77376634b373162', 'hex');

  t.equal(
    await new ScryptPasswords().verify('password', `scrypt$1024$8$16$NaCl$${key.toString('base64url')}`),
    true,
  );
});

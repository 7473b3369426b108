// Passwords and secrets in files, as people save them.

import { join } from 'node:path';
import { test } from 'tap';
import { readSecretFile } from '../../src/server/config/secret-file.js';

const PASSWORD = 'écluse n° 7: ouverte';

function read(t, content, setting = 'adminPasswordFile') {
  return readSecretFile(setting, join(t.testdir({ secret: content }), 'secret'));
}

test('a password reads the same however it was saved', async (t) => {
  const utf16 = () => Buffer.from(`\ufeff${PASSWORD}\r\n`, 'utf16le');
  const texts = [PASSWORD, `${PASSWORD}\n`, `\ufeff${PASSWORD}\r\n\r\n`, `\n${PASSWORD} \r\n \n`];

  for (const content of [...texts, utf16(), utf16().swap16()]) {
    t.equal(await read(t, content), PASSWORD);
  }
});

test('a wrapped cluster secret reads the same with any line ends', async (t) => {
  t.equal(await read(t, 'aaaaaaaaaa\r\nbbbbbbbbbb\r\n', 'clusterSecretFile'), 'aaaaaaaaaa\nbbbbbbbbbb');
});

test('a file that will not do is refused by its cause, and is never shown', async (t) => {
  const cases = [
    ['\ufeff\r\n', /--admin-password-file .*secret: The file is empty/],
    ['hunter2\n', /The password is too short.*at least 8/],
    ['hunter2hunter2h', /--cluster-secret-file .*too short.*at least 16/, 'clusterSecretFile'],
    ['admin\nhunter2hunter2\n', /several lines/],
    [Buffer.from('hunter2hunter2', 'utf16le'), /not UTF-8/],
    [Buffer.from('hunter2hunter2é', 'latin1'), /not UTF-8/],
    ['hunter2'.repeat(1000), /more than 4 ?KiB/],
  ];

  for (const [content, cause, setting] of cases) {
    const { message } = await read(t, content, setting).catch((error) => error);

    t.match(message, cause);
    t.notMatch(message, /hunter/);
  }

  await t.rejects(readSecretFile('adminPasswordFile', join(t.testdir(), 'none')), /Cannot read.*ENOENT/);
});

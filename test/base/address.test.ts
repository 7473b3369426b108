// Reading and writing network addresses.

import { test } from 'tap';
import { formatAddress, parseAddress } from '../../src/base/address.js';

test('names, IPv4 and bracketed IPv6 are read, and written back the same', async (t) => {
  const texts = ['node-1.example:7400', '127.0.0.1:0', '[::1]:65535'];

  t.strictSame(texts.map(parseAddress), [
    { host: 'node-1.example', port: 7400 },
    { host: '127.0.0.1', port: 0 },
    { host: '::1', port: 65_535 },
  ]);
  t.strictSame(texts.map(parseAddress).map(formatAddress), texts);
});

test('anything else is refused, with the form to use', async (t) => {
  for (const text of ['', 'host', ':7400', 'host:', 'host:65536', 'host:-1', '::1:7400', 'http://host:1']) {
    t.throws(() => parseAddress(text), { reason: 'INVALID_ARGUMENT', message: /HOST:PORT/ }, text);
  }
});

// Reads the settings that say where a node may push, and how it sends mail.

import { isIP } from 'node:net';
import { quote, TowpathError } from '../../base/error.js';

export const LOOPBACK_RANGES: readonly string[] = ['127.0.0.0/8', '::1/128'];

function invalid(message: string): TowpathError {
  return new TowpathError('INVALID_SETTING', message);
}

/** An address alone is a range of one. */
export function parseRange(spelling: string): string {
  const [, address = '', prefix] = /^([^/%]+)(?:\/(\d{1,3}))?$/.exec(spelling.trim()) ?? [];
  const family = isIP(address);
  const addressBits = family === 4 ? 32 : 128;
  const bits = Number(prefix ?? addressBits);

  if (family === 0 || bits > addressBits) {
    throw invalid(`${quote(spelling)} is not an address range. Write, say, 10.0.0.0/8 or fd00::/8.`);
  }

  return `${address}/${bits}`;
}

/** The value may hold a password, so no error repeats it. */
export function parseSmtpUrl(spelling: string): string {
  const url = URL.parse(spelling.trim());
  const isRelay = url !== null && /^smtps?:$/.test(url.protocol) && url.hostname !== '' && url.port !== '0';

  if (!isRelay || url.pathname.length > 1 || url.search !== '' || url.hash !== '') {
    throw invalid(
      'It is not the URL of a mail relay. Write smtp://HOST:PORT or smtps://USER:PASSWORD@HOST:PORT, ' +
        'with punctuation in the user and password percent-encoded.',
    );
  }

  return url.href;
}

export function parseSender(spelling: string): string {
  const sender = spelling.trim();
  const address = /^[^<>\p{Cc}]*<(.*)>$/u.exec(sender)?.[1] ?? sender;

  if (!/^[^\s@<>,;]+@[^\s@<>,;]+$/.test(address)) {
    throw invalid(
      `${quote(spelling)} is not a mail address. Write, say, towpath@example.com or "Towpath <towpath@example.com>".`,
    );
  }

  return sender;
}

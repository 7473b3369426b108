// Which URLs a subscription may post to, and how much of one is shown.

import { invalidSetting } from '../../settings/invalid-setting.js';

const MAX_URL_LENGTH = 2048;
const MASK = '***';

/** Only the origin. A user name, a path and a query can each be the whole secret, and nothing tells which is. */
export function shownUrl(text: string): string {
  const url = URL.parse(text);

  if (url === null) {
    return text && MASK;
  }

  const hasCredentials = url.username + url.password !== '';
  const hasRest = url.pathname + url.search + url.hash !== '/';

  return hasCredentials || hasRest
    ? `${url.protocol}//${hasCredentials ? `${MASK}@` : ''}${url.host}/${hasRest ? MASK : ''}`
    : text;
}

/** The URL is not repeated, as it may hold a secret. */
export function checkUrl(text: string): void {
  const url = text.length <= MAX_URL_LENGTH && /^https?:\/\/\S+$/i.test(text) ? URL.parse(text) : null;

  // A bare "/" in a password makes the user name the host, and the real host part of the path.
  if (url === null || (url.port !== '' && url.username === '' && url.pathname.includes('@'))) {
    throw invalidSetting(
      `That is not a URL to post to. Give one such as https://example.com/hook, of at most ${MAX_URL_LENGTH} characters, ` +
        'and percent-encode any "/" or "@" that is not a separator.',
    );
  }

  if (
    [url.username, url.password].includes(MASK) ||
    url.pathname.startsWith(`/${MASK}`) ||
    url.search.includes(`=${MASK}`)
  ) {
    throw invalidSetting(`The URL has "${MASK}" where a part of it was hidden. Give the real one.`);
  }
}

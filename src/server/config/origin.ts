// A web origin as an operator writes it, in the one spelling that browsers send.

import { quote, TowpathError } from '../../base/error.js';

function invalid(spelling: string, rest: string): TowpathError {
  return new TowpathError('INVALID_SETTING', `${quote(spelling)} ${rest}`);
}

export function parseOrigin(spelling: string): string {
  const text = spelling.trim();
  const url = /^https?:\/\/\S+$/i.test(text) ? URL.parse(text) : null;

  if (text.includes('*')) {
    throw invalid(text, 'has a wildcard. Name each origin in full, such as https://app.example.com.');
  }

  if (url === null) {
    throw invalid(
      text,
      'is not an origin. Write http:// or https://, the host and any port, such as http://localhost:5173.',
    );
  }

  if (url.href !== `${url.origin}/`) {
    throw invalid(
      text,
      `is more than an origin, and browsers send no path, query or user. Write ${url.origin}.`,
    );
  }

  return url.origin;
}

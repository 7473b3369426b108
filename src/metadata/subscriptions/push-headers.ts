// The rules for the headers that a subscription adds to its posts. A fixed header's value is never shown, so it may go
// only to the URL that it was given with: otherwise whoever may change the URL could have it sent to themselves.

import { quote } from '../../base/error.js';
import { invalidSetting } from '../../settings/invalid-setting.js';
import { type FixedHeader, HIDDEN_VALUE } from '../../settings/push-headers.js';
import type { SubscriptionSettings } from '../../settings/subscription.js';

/** As the subject of `requireFeatureLevel`. A node of an earlier release would post without them, and show them. */
export const HEADERS_FEATURE = 'A subscription with headers';

export function hasHeaders({ headers, passHeaders }: SubscriptionSettings): boolean {
  return headers.length + passHeaders.length > 0;
}

export function checkHeaders(settings: SubscriptionSettings): void {
  const { url, passHeaders, headers } = settings;

  if (!hasHeaders(settings)) {
    return;
  }

  if (url === '') {
    throw invalidSetting('Headers are only for a subscription with a URL. Leave them out.');
  }

  const names = headers.map(({ name }) => name);
  const both = names.find((name) => passHeaders.includes(name));
  const { username, password } = new URL(url);

  if (both !== undefined) {
    throw invalidSetting(
      `A subscription's headers have ${quote(both)}, so it cannot be passed on too. Keep one.`,
    );
  }

  if (username + password !== '' && [...names, ...passHeaders].includes('authorization')) {
    throw invalidSetting(
      'The URL has credentials, which are sent in the header "authorization". Leave out either those or that header.',
    );
  }
}

/** Puts in the place of each hidden value the one that the header has now, if it has one. */
export function withKeptValues(headers: readonly FixedHeader[], kept: readonly FixedHeader[]): FixedHeader[] {
  return headers.map(
    (header) => (header.value === HIDDEN_VALUE && kept.find(({ name }) => name === header.name)) || header,
  );
}

/** The fixed headers that a subscription has after a call that gives these, or gives none. */
export function headersAfter(
  given: readonly FixedHeader[] | undefined,
  url: string,
  current: SubscriptionSettings | undefined,
): readonly FixedHeader[] {
  const kept = current?.headers ?? [];

  for (const { name } of given?.filter(({ value }) => value === HIDDEN_VALUE) ?? kept) {
    if (!kept.some((header) => header.name === name)) {
      throw invalidSetting(
        `A subscription's headers have "${HIDDEN_VALUE}" where the value of ${quote(name)} was hidden. Give the real one.`,
      );
    }

    if (url !== current?.url) {
      throw invalidSetting(
        `A subscription's headers go only to the URL that they were given with. ` +
          `With a new URL, give the value of ${quote(name)} again, or remove that header.`,
      );
    }
  }

  return given === undefined ? kept : withKeptValues(given, kept);
}

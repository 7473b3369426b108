// A push URL may be a secret, and a fixed header's value is one. A file names a variable in the place of either, and the
// API shows neither.

import { createHash, randomUUID } from 'node:crypto';
import { quote, TowpathError } from '../../base/error.js';
import type { Admin } from '../../client/index.js';
import { checkUrl, shownUrl, type Values } from '../../offline/catalog.js';
import { misspelled } from '../../settings/kinds.js';
import { FIXED_HEADERS, type FixedHeader, HIDDEN_VALUE } from '../../settings/push-headers.js';

export const REFERENCE = /^\$\{([A-Za-z_]\w*)\}$/;

/** It takes the place of the hidden parts in a rehearsal, and is never stored. */
const STAND_IN = randomUUID();

export function standInFor(shown: string): string {
  return shown.replaceAll('***', STAND_IN);
}

export function isSecret(url: string): boolean {
  return shownUrl(url) !== url;
}

export function headersOf(subscription: Values | undefined): readonly FixedHeader[] {
  return (subscription?.headers ?? []) as FixedHeader[];
}

function variableIn(written: string): string | undefined {
  return REFERENCE.exec(written)?.[1];
}

/** What an export writes for a URL, or for the header that is named. No two get the same one. */
export function referenceFor({ topic, name }: Values, header?: string): string {
  const parts = header === undefined ? [topic, name] : [topic, name, header];
  const path = parts.join('.');
  const isPlain = /^[a-z\d]+([.-][a-z\d]+)*$/.test(path) && !header?.includes('.');
  const suffix = isPlain
    ? ''
    : `___${createHash('sha256').update(parts.join(' ')).digest('hex').slice(0, 8)}`;
  const prefix = header === undefined ? 'PUSH_URL_' : 'PUSH_HEADER_';

  return `\${${prefix}${(path.replaceAll('.', '__').replaceAll('-', '_') + suffix).toUpperCase()}}`;
}

export function checkWrittenUrl(written: string): string {
  if (!REFERENCE.test(written) && (isSecret(written) || written.includes('${'))) {
    throw misspelled(
      "A URL's credentials, path and query may be secret, so they do not belong in the file. " +
        'Put the whole URL in an environment variable, and write ${ITS_NAME} here.',
    );
  }

  return written;
}

export function checkWrittenHeaders(written: readonly FixedHeader[]): readonly FixedHeader[] {
  if (written.some(({ value }) => !REFERENCE.test(value))) {
    throw misspelled(
      "A header's value is a secret, so it does not belong in the file. " +
        'Put the whole value in an environment variable, and write NAME=${THE_VARIABLE} here.',
    );
  }

  return written;
}

export function unsetVariablesOf(subscriptions: readonly Values[]): string[] {
  return subscriptions
    .flatMap((values) => [(values.url ?? '') as string, ...headersOf(values).map(({ value }) => value)])
    .flatMap((written) => variableIn(written) ?? [])
    .filter((variable) => !process.env[variable]?.trim());
}

/** The URL that a subscription's entry means. Its variable may be unset only where an export has named it. */
export function resolveUrl(given: Values, currentUrl: string): string {
  const written = given.url as string;
  const variable = variableIn(written);
  const url = variable === undefined ? written : process.env[variable]?.trim();

  if (url) {
    checkUrl(url);

    return url;
  }

  if (written === referenceFor(given) && isSecret(currentUrl)) {
    return currentUrl;
  }

  throw misspelled(`The environment variable ${variable} is not set. Set it to the subscription's URL.`);
}

/** The fixed headers that an entry means. One whose variable is unset, where an export has named it, keeps its value. */
export function resolveHeaders(given: Values, current: Values | undefined): FixedHeader[] {
  return headersOf(given).map(({ name, value: written }) => {
    const variable = variableIn(written) ?? '';
    const value = process.env[variable]?.trim();

    if (value) {
      return { name, value };
    }

    if (written === referenceFor(given, name) && headersOf(current).some((header) => header.name === name)) {
      return { name, value: HIDDEN_VALUE };
    }

    throw misspelled(
      `The environment variable ${variable} is not set. Set it to the value of the header ${quote(name)}.`,
    );
  });
}

/**
 * Which of its URL, its mail address and its fixed headers the subscription has already. Throws if the node would refuse them.
 *
 * Only a create tells either. With an expiry that has passed, which the broker looks at last, it can create nothing.
 */
export async function alreadySet(admin: Admin, values: Values): Promise<string[]> {
  const { topic = '', name = '', url, mail } = values;
  const target = (url ? { url } : { mail }) as { url?: string; mail?: string };
  const asked = { ...target, headers: FIXED_HEADERS.toSdk(headersOf(values)) };

  try {
    const wanted = { topic, name, ...asked, ifNotExists: true, expireTime: new Date(1) };
    const { differences } = await admin.createSubscription(wanted);

    return Object.keys(asked).filter((setting) => !differences.includes(setting));
  } catch (error) {
    const { reason, message } = TowpathError.from(error);

    // The subscription is not there yet, or its topic is not, or the grant for it.
    if (reason === 'TOPIC_NOT_FOUND' || reason === 'PERMISSION_DENIED' || message.startsWith('An expiry')) {
      return [];
    }

    throw error;
  }
}

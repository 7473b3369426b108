// A push URL may be a secret, so a file names a variable in its place, and the API does not show it.

import { createHash, randomUUID } from 'node:crypto';
import { TowpathError } from '../../base/error.js';
import type { Admin } from '../../client/index.js';
import { checkUrl, shownUrl, type Values } from '../../offline/catalog.js';
import { misspelled } from '../../settings/kinds.js';

export const REFERENCE = /^\$\{([A-Za-z_]\w*)\}$/;

/** It takes the place of the hidden parts in a rehearsal, and is never sent. */
const STAND_IN = randomUUID();

export function standInFor(shown: string): string {
  return shown.replaceAll('***', STAND_IN);
}

export function isSecret(url: string): boolean {
  return shownUrl(url) !== url;
}

/** What an export writes. No two subscriptions get the same one. */
export function referenceFor({ topic, name }: Values): string {
  const path = `${topic}.${name}`;
  const isPlain = /^[a-z\d]+([.-][a-z\d]+)*$/.test(path);
  const suffix = isPlain ? '' : `___${createHash('sha256').update(path).digest('hex').slice(0, 8)}`;

  return `\${PUSH_URL_${(path.replaceAll('.', '__').replaceAll('-', '_') + suffix).toUpperCase()}}`;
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

export function unsetVariablesOf(subscriptions: readonly Values[]): string[] {
  return subscriptions
    .flatMap(({ url = '' }) => REFERENCE.exec(url as string)?.[1] ?? [])
    .filter((variable) => !process.env[variable]?.trim());
}

/** The URL that a subscription's entry means. Its variable may be unset only where an export has named it. */
export function resolveUrl(given: Values, currentUrl: string): string {
  const written = given.url as string;
  const [, variable] = REFERENCE.exec(written) ?? [];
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

/**
 * Whether the subscription has this target already. Throws if the node would refuse it.
 *
 * Only a create tells either. With an expiry that has passed, which the broker looks at last, it can create nothing.
 */
export async function hasTarget(
  admin: Admin,
  { topic = '', name = '', url, mail }: Values,
): Promise<boolean> {
  const target = (url ? { url } : { mail }) as { url?: string; mail?: string };

  try {
    const wanted = { topic, name, ...target, ifNotExists: true, expireTime: new Date(1) };

    return (await admin.createSubscription(wanted)).differences.every((setting) => !(setting in target));
  } catch (error) {
    const { reason, message } = TowpathError.from(error);

    // The subscription is not there yet, or its topic is not, or the grant for it.
    if (reason === 'TOPIC_NOT_FOUND' || reason === 'PERMISSION_DENIED' || message.startsWith('An expiry')) {
      return false;
    }

    throw error;
  }
}

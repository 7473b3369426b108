// The rules for a tag that a filter or a grant names.

import { quote, TowpathError } from './error.js';

export const MAX_TAG_BYTES = 255;

/**
 * Tags match exactly, so a stray space that nobody can see would pass over every message. Those in `stored` are let
 * through, since they must not stand in the way of other changes.
 */
export function checkTrimmed(tags: readonly string[], stored: readonly string[]): void {
  const padded = tags.find((tag) => tag !== tag.trim() && !stored.includes(tag));

  if (padded !== undefined) {
    throw new TowpathError(
      'INVALID_SETTING',
      `The tag ${quote(padded)} begins or ends with white space, and so would not match ${quote(padded.trim())}. ` +
        'Remove the space.',
    );
  }
}

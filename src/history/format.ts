// The version of the layout of the history's database, which its three stores share.

import type { Level } from 'level';
import { TowpathError } from '../base/error.js';

const VERSION = 1;
const KEY = 'format';

/** Refuses a newer layout, and marks a new database. A full disk or damage, which the stores deal with, stops no start. */
export async function claimFormat(database: Level): Promise<void> {
  const found = await database.get(KEY).catch(() => undefined);

  if (Number(found) > VERSION) {
    throw new TowpathError(
      'CANNOT_START',
      `${database.location} is a history of format version ${found}, and this release reads up to version ${VERSION}. ` +
        'Run the newer release of Towpath that wrote it.',
    );
  }

  if (found === undefined) {
    await database.put(KEY, String(VERSION)).catch(() => {});
  }
}

// A topic takes either an import's writes or everyone else's. These are the two refusals.

import { quote, TowpathError } from './error.js';

export function importUnfinished(topic: string): TowpathError {
  return new TowpathError(
    'IMPORT_UNFINISHED',
    `Topic ${quote(topic)} is being imported, and takes no other writes. ` +
      'Finish with "towpath kafka import" without --follow, or with "towpath kafka open" if the source is gone.',
  );
}

export function notImporting(topic: string): TowpathError {
  return new TowpathError(
    'NOT_IMPORTING',
    `Topic ${quote(topic)} is not being imported: it is open to writers. See "towpath topic describe".`,
  );
}

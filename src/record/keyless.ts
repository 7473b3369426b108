// A compacted topic keeps records by their keys, and so refuses one that has none.

import { quote, TowpathError } from '../base/error.js';
import { keyOf } from './scan.js';
import { findRecords } from './select.js';

const MAX_REFUSED_RECORDS = 1000;

/** For a plain batch. */
export function checkKeys(topic: string, batch: Uint8Array): void {
  const keyless = findRecords(batch, (record) => keyOf(record) === undefined, MAX_REFUSED_RECORDS);

  if (keyless.length > 0) {
    throw new TowpathError(
      'KEY_REQUIRED',
      `Topic ${quote(topic)} is compacted by key, and the record has none. Give it a key.`,
      { refusedRecords: keyless.map(({ place }) => place) },
    );
  }
}

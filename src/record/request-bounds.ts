// Bounds the work of decoding a request, before it is decoded. A few megabytes of empty list items would otherwise
// become millions of objects, and stall the node for seconds.

import { TowpathError } from '../base/error.js';
import { formatSize, KIB } from '../base/units.js';
import { type Method, methods } from './methods.js';
import { WireReader } from './wire.js';

/** Above every limit on records or batches in a request, whose own errors say more. */
const MAX_FIELDS = 20_000;

/** A restore begins by naming each partition: 10,000 at most, and two for each subscription's dead letters. */
const MAX_BEGIN_RESTORE_FIELDS = 32_000;
export const MAX_PLAIN_REQUEST_BYTES = 256 * KIB;

/** In one `ImportRecords`, and so in one frame of a backup's file. */
export const MAX_IMPORT_BATCHES = 4096;

const BACKUP_PARTS = [
  methods.exportCatalog,
  methods.beginRestore,
  methods.importRecords,
  methods.importCursors,
];
const BULKY = new Set<unknown>([methods.publish, methods.produce, ...BACKUP_PARTS]);

/** Whether a method's requests carry records or parts of a backup, and so may be as large as any message. */
export function isBulky(method: Method<unknown, unknown>): boolean {
  return BULKY.has(method);
}

export function plainRequestTooLarge(): TowpathError {
  return new TowpathError(
    'INVALID_ARGUMENT',
    `A request without records can have at most ${formatSize(MAX_PLAIN_REQUEST_BYTES)}. Check its fields.`,
  );
}

export function checkRequestBounds(method: Method<unknown, unknown>, bytes: Uint8Array): void {
  if (!isBulky(method) && bytes.length > MAX_PLAIN_REQUEST_BYTES) {
    throw plainRequestTooLarge();
  }

  const maxFields = method === methods.beginRestore ? MAX_BEGIN_RESTORE_FIELDS : MAX_FIELDS;
  const reader = new WireReader(bytes);

  for (let fields = 1; reader.position < bytes.length; fields += 1) {
    if (fields > maxFields) {
      throw new TowpathError(
        'BATCH_TOO_LARGE',
        'The request has too many records or batches. Send fewer at a time.',
      );
    }

    reader.skipUnknown(reader.uint32(bytes.length), 0, bytes.length);
  }
}

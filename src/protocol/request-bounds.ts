// Bounds the work of decoding a request, before it is decoded. A few megabytes of empty list items would otherwise
// become millions of objects, and stall the node for seconds.

import type { DescMessage } from '@bufbuild/protobuf';
import { TowpathError } from '../base/error.js';
import { formatSize, KIB } from '../base/units.js';
import { type Method, methods } from './methods.js';
import { tagOf, WireReader, WireType } from '../record/wire.js';

/** Above every limit on records or batches in a request, whose own errors say more. */
const MAX_FIELDS = 20_000;

/** A restore begins by naming each partition: 10,000 at most, and two for each subscription's dead letters. */
const MAX_BEGIN_RESTORE_FIELDS = 32_000;

/** With those of the messages within it. A request without records is too short to have more. */
const MAX_NESTED_FIELDS = 250_000;
export const MAX_PLAIN_REQUEST_BYTES = 256 * KIB;

/** In one `ImportBatches` or `ImportRecords`, and so in one frame of a backup's file. */
export const MAX_IMPORT_BATCHES = 4096;

const BACKUP_PARTS = [
  methods.exportCatalog,
  methods.beginRestore,
  methods.importRecords,
  methods.importCursors,
];
const IMPORT_PARTS = [methods.importBatches, methods.importPositions];
const BULKY = new Set<unknown>([methods.publish, methods.produce, ...BACKUP_PARTS, ...IMPORT_PARTS]);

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
      throw tooManyFields();
    }

    reader.skipUnknown(reader.uint32(bytes.length), 0, bytes.length);
  }

  if (bytes.length > MAX_PLAIN_REQUEST_BYTES) {
    countFields(method.request.schema, new WireReader(bytes), bytes.length, 0);
  }
}

/** Returns the count with this message's fields added. Records are bytes to the schemas, and are not looked into. */
function countFields(schema: DescMessage, reader: WireReader, end: number, countBefore: number): number {
  let count = countBefore;

  while (reader.position < end) {
    const tag = reader.uint32(end);
    const inner = schema.fields.find(({ number }) => tag === tagOf(number, WireType.bytes))?.message;

    count += 1;

    if (count > MAX_NESTED_FIELDS) {
      throw tooManyFields();
    }

    if (inner === undefined) {
      reader.skipUnknown(tag, 0, end);
    } else {
      count = countFields(inner, reader, reader.contentEnd(end), count);
    }
  }

  return count;
}

function tooManyFields(): TowpathError {
  return new TowpathError(
    'BATCH_TOO_LARGE',
    'The request has too many records or batches. Send fewer at a time.',
  );
}

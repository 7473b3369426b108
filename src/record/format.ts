// The layout and limits of a batch. It is the protobuf message `towpath.v1.RecordBatch`:
//
//   batch   = ( 0a length record )*
//   record  = [ 0a length key ] [ 12 length value ] ( 1a length header )* ( 22 length tag )* [ 28 timestamp ]
//             [ 30 only-for ] [ 3a length origin ] [ 42 length idempotency-key ] [ 48 deliver-at ]
//   origin  = [ 0a length id ] [ 12 length topic ]
//   header  = [ 0a length name ] [ 12 length value ] [ 18 is-null ]
//
// We write fields in that order. Other encoders may use any order, repeat a field (the last one counts) and
// add fields that we do not know. Two batches laid end to end are one batch.

import { TowpathError } from '../base/error.js';
import { formatSize, MIB } from '../base/units.js';
import { tagOf, WireType } from './wire.js';

export const BATCH_RECORD = tagOf(1, WireType.bytes);
export const LAST_BATCH_FIELD = 1;

export const RECORD_KEY = tagOf(1, WireType.bytes);
export const RECORD_VALUE = tagOf(2, WireType.bytes);
export const RECORD_HEADER = tagOf(3, WireType.bytes);
export const RECORD_TAG = tagOf(4, WireType.bytes);
export const RECORD_TIMESTAMP = tagOf(5, WireType.varint);
export const RECORD_ONLY_FOR = tagOf(6, WireType.varint);
export const RECORD_ORIGIN = tagOf(7, WireType.bytes);

/** A record from before feature level 2 may have anything in the later ones. */
export const LAST_RECORD_FIELD = 7;

/** These two are directives: they say how to write the record, and the leader takes them out. */
export const RECORD_IDEMPOTENCY_KEY = tagOf(8, WireType.bytes);
export const RECORD_DELIVER_AT = tagOf(9, WireType.varint);

export function isDirective(tag: number): boolean {
  return tag >= tagOf(8, 0) && tag < tagOf(10, 0);
}

export const ORIGIN_ID = tagOf(1, WireType.bytes);
export const ORIGIN_TOPIC = tagOf(2, WireType.bytes);
export const LAST_ORIGIN_FIELD = 2;

export const HEADER_NAME = tagOf(1, WireType.bytes);
export const HEADER_VALUE = tagOf(2, WireType.bytes);
export const HEADER_IS_NULL = tagOf(3, WireType.varint);

/** A stored header may have anything as its field 3, from before that had a meaning. */
export const LAST_HEADER_FIELD = 3;

/** Stands for a header's null value, which Kafka's producers can write. It is empty, and is told by `===`. */
export const NULL_HEADER_VALUE: Buffer = Buffer.alloc(0);

/** The largest record that any topic can take. */
export const MAX_RECORD_BYTES = 8 * MIB;

/** The largest record, with room for its framing. */
export const MAX_BATCH_BYTES = MAX_RECORD_BYTES + MIB;

/** Framing and unknown fields past this count towards a record's size, so that its dead letter fits a batch too. */
export const MAX_FREE_FRAMING_BYTES = MIB / 2;

/** The largest gRPC message that the broker or the SDK takes. */
export const MAX_GRPC_MESSAGE_BYTES = 16 * MIB;

export const MAX_IDEMPOTENCY_KEY_BYTES = 256;

export function recordTooLarge(recordBytes: number, maxMessageBytes: number): TowpathError {
  return new TowpathError(
    'RECORD_TOO_LARGE',
    `A record of ${recordBytes} bytes is over the topic's limit of ${formatSize(maxMessageBytes)}. ` +
      "Send less, or raise the topic's max-message-bytes.",
  );
}

// Spells a batch's messages as `messageToJson` does, one at a time and a large one in pieces. A record's JSON can be many
// times its size and it can have millions of headers, so neither its text nor its objects are ever held whole.

import { isUtf8 } from 'node:buffer';
import { StringDecoder } from 'node:string_decoder';
import { asBuffer } from '../../base/bytes.js';
import { KIB } from '../../base/units.js';
import type { RawDeliveredBatch } from '../../gen/towpath/internal/v1/raw_pb.js';
import { messageMakerOf, messageToJson } from '../../protocol/message-json.js';
import { decodeInSteps, decodeOne, type Header, type RecordFields } from '../../record/decode.js';
import { NULL_HEADER_VALUE } from '../../record/format.js';
import { nextRecord } from '../../record/scan.js';
import { WireReader } from '../../record/wire.js';

/** A record up to this size is spelled in one go. It is a multiple of three, so that the base64 of slices can be joined. */
const SLICE_BYTES = 24 * KIB;

/** A write is made of about this much text, or of so many pieces, whichever comes first. */
const CHUNK_CHARACTERS = 64 * KIB;
const CHUNK_PIECES = 20_000;

const NO_CONTENT = { key: undefined, value: undefined, headers: [], tags: [] };
const NO_CONTENT_JSON = '"key":null,"value":null,"headers":[],"tags":[]';

/** An empty piece stands for a step of work. */
type Pieces = Generator<string, void>;

function* stringPieces(bytes: Buffer, encoding: 'utf8' | 'base64'): Pieces {
  const decoder = new StringDecoder(encoding);

  yield '"';

  for (let start = 0; start < bytes.length; start += SLICE_BYTES) {
    yield JSON.stringify(decoder.write(bytes.subarray(start, start + SLICE_BYTES))).slice(1, -1);
  }

  yield `${decoder.end()}"`;
}

function* dataPieces(name: 'key' | 'value', data: Buffer | undefined): Pieces {
  const isText = data === undefined || isUtf8(data);

  yield isText ? `"${name}":` : `"${name}Base64":`;
  yield* data === undefined ? ['null'] : stringPieces(data, isText ? 'utf8' : 'base64');
}

function* headerPieces([name, data]: Header): Pieces {
  yield '[';
  yield* stringPieces(Buffer.from(name), 'utf8');

  if (data === NULL_HEADER_VALUE) {
    yield ',null]';
  } else if (isUtf8(data)) {
    yield ',';
    yield* stringPieces(data, 'utf8');
    yield ']';
  } else {
    yield ',{"base64":';
    yield* stringPieces(data, 'base64');
    yield '}]';
  }
}

function* listPieces(record: Buffer, itemOf: (step: RecordFields) => Iterable<string> | undefined): Pieces {
  let separator = '';

  for (const step of decodeInSteps(record)) {
    const item = itemOf(step);

    if (item === undefined) {
      yield '';
    } else {
      yield separator;
      yield* item;
      separator = ',';
    }
  }
}

function* largePieces(record: Buffer, spell: (fields: RecordFields) => string): Pieces {
  let fields: RecordFields = { ...NO_CONTENT, timestampMs: undefined };

  for (fields of decodeInSteps(record)) {
    yield '';
  }

  const [before = '', after = ''] = spell({ ...fields, ...NO_CONTENT }).split(NO_CONTENT_JSON);

  yield before;
  yield* dataPieces('key', fields.key);
  yield ',';
  yield* dataPieces('value', fields.value);
  yield ',"headers":[';
  yield* listPieces(record, ({ headers: [header] }) => header && headerPieces(header));
  yield '],"tags":[';
  yield* listPieces(record, ({ tags: [tag] }) => (tag === undefined ? undefined : [JSON.stringify(tag)]));
  yield `]${after}`;
}

export function* messagePiecesOf(
  batch: RawDeliveredBatch,

  /** Called once for each message. What it returns comes before the message's own members, and ends with a comma. */
  firstMembers: () => string = () => '',
): Generator<{ offset: number; pieces: Iterable<string> }> {
  const bytes = asBuffer(batch.batch);
  const reader = new WireReader(bytes);
  const make = messageMakerOf(batch);

  for (let place = 0, end = nextRecord(reader); end !== undefined; place += 1, end = nextRecord(reader)) {
    const record = bytes.subarray(reader.position, end);
    const opening = `{${firstMembers()}`;
    const spell = (fields: RecordFields): string => opening + messageToJson(make(fields, place)).slice(1);

    reader.position = end;
    yield {
      offset: Number(batch.offsets[place] ?? Number(batch.baseOffset) + place),
      pieces: record.length > SLICE_BYTES ? largePieces(record, spell) : [spell(decodeOne(record))],
    };
  }
}

/** JSON leaves these as they are, and some readers of lines, such as Python's, take them for a line's end. */
export function bytesOf(text: string): Buffer {
  return Buffer.from(
    text.replaceAll(
      /[\u0085\u2028\u2029]/g,
      (end) => `\\u${end.charCodeAt(0).toString(16).padStart(4, '0')}`,
    ),
  );
}

export function* chunksOf(pieces: Iterable<string>): Generator<Uint8Array> {
  let text = '';
  let count = 0;

  for (const piece of pieces) {
    text += piece;
    count += 1;

    if (text.length >= CHUNK_CHARACTERS || count === CHUNK_PIECES) {
      yield bytesOf(text);
      text = '';
      count = 0;
    }
  }

  yield bytesOf(text);
}

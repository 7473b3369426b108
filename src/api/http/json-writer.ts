// Spells an encoded response as protobuf's JSON, a piece at a time. It builds no object for a record and never holds
// the whole text, which can be over ten times as large. The library would do both, in one turn of the event loop.
//
// Zeroes and empty lists are written out, since a script has no schema to take them from.

import { StringDecoder } from 'node:string_decoder';
import { type DescField, type DescMessage, ScalarType } from '@bufbuild/protobuf';
import { FeatureSet_FieldPresence } from '@bufbuild/protobuf/wkt';
import { assert } from '../../base/assert.js';
import { asBuffer } from '../../base/bytes.js';
import { KIB } from '../../base/units.js';
import { WireReader, WireType } from '../../record/wire.js';

const PIECE_CHARACTERS = 128 * KIB;

/** After so many steps a piece is given out, even an empty one, so that other work can run. */
const STEPS_PER_PIECE = 50_000;

/** A multiple of three, so that the base64 of the slices can be joined. */
const SLICE_BYTES = 48 * KIB;

/** Read as any scalar, this is its zero. */
const ZERO = Buffer.alloc(8);

/** It yields whenever a piece is due. */
type Steps = Generator<void, void>;

/** Where in its message a field's first tag is, and its last value. */
interface Place {
  readonly firstTag: number;
  lastValue: number;
  isRepeated: boolean;
}

class Source extends WireReader {
  constructor(override readonly bytes: Buffer) {
    super(bytes);
  }

  get isDone(): boolean {
    return this.position >= this.bytes.length;
  }

  tag(): number {
    return this.uint32(this.bytes.length);
  }

  skip(tag: number): void {
    this.skipUnknown(tag, 0, this.bytes.length);
  }

  content(): Buffer {
    const end = this.contentEnd(this.bytes.length);
    const content = this.bytes.subarray(this.position, end);

    this.position = end;

    return content;
  }

  varint(): bigint {
    let value = 0n;

    for (let shift = 0n, byte = 0x80; byte >= 0x80; shift += 7n) {
      byte = this.bytes[this.position++] as number;
      value |= BigInt(byte & 0x7f) << shift;
    }

    return value;
  }

  fixed64(): bigint {
    this.position += 8;

    return this.bytes.readBigUInt64LE(this.position - 8);
  }

  double(): number {
    this.position += 8;

    return this.bytes.readDoubleLE(this.position - 8);
  }
}

function isNumeric({ message, scalar }: DescField): boolean {
  return message === undefined && scalar !== ScalarType.STRING && scalar !== ScalarType.BYTES;
}

function numberText(field: DescField, source: Source): string {
  switch (field.scalar) {
    case ScalarType.BOOL:
      return String(source.varint() !== 0n);
    case ScalarType.UINT32:
      return String(source.varint());
    case ScalarType.UINT64:
      return `"${source.varint()}"`;
    case ScalarType.INT64:
      return `"${BigInt.asIntN(64, source.varint())}"`;
    case ScalarType.DOUBLE: {
      const number = source.double();

      return Number.isFinite(number) ? String(number) : `"${number}"`;
    }
    default: {
      assert(
        field.enum !== undefined || field.scalar === ScalarType.INT32,
        'responses have no other numbers',
      );

      const number = Number(BigInt.asIntN(32, source.varint()));

      return JSON.stringify(field.enum?.value[number]?.name ?? number);
    }
  }
}

/** The maps in responses give a string for a node's id or an offset for a producer's, and the node's encoder writes both. */
function entryText(entry: Source): string {
  const key = entry.tag() % 8 === WireType.fixed64 ? entry.fixed64() : entry.varint();
  const value = entry.tag() % 8 === WireType.bytes ? entry.content() : entry.varint();

  return `"${key}":${JSON.stringify(value.toString())}`;
}

class JsonWriter {
  private text = '';
  private stepCount = 0;

  takePiece(): Buffer {
    const piece = Buffer.from(this.text);

    this.text = '';
    this.stepCount = 0;

    return piece;
  }

  *message(schema: DescMessage, bytes: Buffer): Steps {
    const source = new Source(bytes);
    const places: (Place | undefined)[] = [];
    let separator = '';

    while (!source.isDone) {
      const firstTag = source.position;
      const tag = source.tag();
      const index = schema.fields.findIndex(({ number }) => number === tag >>> 3);

      if (index >= 0) {
        const place = (places[index] ??= { firstTag, lastValue: 0, isRepeated: false });

        place.lastValue = source.position;
        place.isRepeated = place.firstTag < firstTag;
      }

      source.skip(tag);

      if (this.step()) {
        yield;
      }
    }

    this.text += '{';

    for (let index = 0; index < schema.fields.length; index += 1) {
      const field = schema.fields[index] as DescField;

      if (places[index] !== undefined || field.presence === FeatureSet_FieldPresence.IMPLICIT) {
        this.text += `${separator}"${field.jsonName}":`;
        separator = ',';
        yield* this.field(field, source, places[index]);
      }
    }

    this.text += '}';
  }

  private field(field: DescField, source: Source, place: Place | undefined): Steps {
    if (field.fieldKind === 'list' || field.fieldKind === 'map') {
      return this.items(field, source, place);
    }

    if (field.fieldKind === 'message' && place?.isRepeated) {
      return this.merged(field, source, place);
    }

    source.position = place?.lastValue ?? 0;

    return this.value(field, place ? source : new Source(ZERO));
  }

  private *items(field: DescField, source: Source, place: Place | undefined): Steps {
    let separator = '';

    this.text += field.fieldKind === 'map' ? '{' : '[';

    for (source.position = place?.firstTag ?? 0; source.position < (place?.lastValue ?? 0);) {
      const tag = source.tag();

      if (tag >>> 3 !== field.number) {
        source.skip(tag);
      } else if (field.fieldKind === 'map') {
        this.text += separator + entryText(new Source(source.content()));
        separator = ',';
      } else {
        const isPacked = isNumeric(field) && tag % 8 === WireType.bytes;
        const values = isPacked ? new Source(source.content()) : source;

        do {
          this.text += separator;
          separator = ',';
          yield* this.value(field, values);
        } while (isPacked && !values.isDone);
      }

      if (this.step()) {
        yield;
      }
    }

    this.text += field.fieldKind === 'map' ? '}' : ']';
  }

  /** A producer may give a message several times, and it is then all of them laid end to end. */
  private *merged(field: DescField & { fieldKind: 'message' }, source: Source, place: Place): Steps {
    const joined = Buffer.allocUnsafe(source.bytes.length);
    let length = 0;

    for (source.position = place.firstTag; source.position < place.lastValue;) {
      const tag = source.tag();

      if (tag >>> 3 === field.number) {
        length += source.content().copy(joined, length);
      } else {
        source.skip(tag);
      }

      if (this.step()) {
        yield;
      }
    }

    yield* this.message(field.message, joined.subarray(0, length));
  }

  private *value(field: DescField, source: Source): Steps {
    if (field.message !== undefined) {
      yield* this.message(field.message, source.content());
    } else if (isNumeric(field)) {
      this.text += numberText(field, source);
    } else {
      const content = source.content();
      const decoder = field.scalar === ScalarType.STRING && content.length > 0 && new StringDecoder();

      this.text += '"';

      for (let start = 0; start < content.length; start += SLICE_BYTES) {
        const slice = content.subarray(start, start + SLICE_BYTES);

        this.text += decoder ? JSON.stringify(decoder.write(slice)).slice(1, -1) : slice.toString('base64');

        if (this.step()) {
          yield;
        }
      }

      this.text += '"';
    }

    if (this.step()) {
      yield;
    }
  }

  /** Returns whether a piece is due. */
  private step(): boolean {
    this.stepCount += 1;

    return this.stepCount >= STEPS_PER_PIECE || this.text.length >= PIECE_CHARACTERS;
  }
}

/** The bytes must be a well-formed message. Some pieces may be empty. */
export function* jsonPiecesOf(schema: DescMessage, bytes: Uint8Array): Generator<Buffer> {
  const writer = new JsonWriter();

  for (const _ of writer.message(schema, asBuffer(bytes))) {
    yield writer.takePiece();
  }

  yield writer.takePiece();
}

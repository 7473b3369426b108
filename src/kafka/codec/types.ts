// The types that Kafka's messages are declared with. A message is declared once, with the versions of each field, and
// that one declaration reads and writes it in all of them.

import { readInt64, writeInt64 } from '../../record/kafka/format.js';
import { badRequest, type Reader, type Writer } from './bytes.js';

const MAX_STRING_BYTES = 32_767;
const UUID_BYTES = 16;

export interface Type<Read, Written = Read> {
  read(this: void, reader: Reader): Read;
  write(this: void, writer: Writer, value: Written): void;

  /** What is read in a version that lacks the field, and is written for a field that is left out. */
  readonly fallback: Read;

  /** Default: all. */
  readonly firstVersion?: number;
  readonly lastVersion?: number;

  /** Set for a field that follows the others by this number, in flexible versions, and only if it is given. */
  readonly tag?: number;
}

type AnyType = Type<unknown, never>;

export type ReadOf<Of extends AnyType> = ReturnType<Of['read']>;
export type WrittenOf<Of extends AnyType> = Parameters<Of['write']>[1];

function integer(bytes: 1 | 2 | 4): Type<number> {
  return {
    fallback: 0,
    read: (reader) => reader.bytes.readIntBE(reader.take(bytes), bytes),
    write(writer, value) {
      const position = writer.reserve(bytes);

      writer.bytes.writeIntBE(value, position, bytes);
    },
  };
}

export const int8 = integer(1);
export const int16 = integer(2);
export const int32 = integer(4);

/** Exact for safe integers. One beyond them is read as the nearest that is safe. */
export const int64: Type<number> = {
  fallback: 0,
  read: (reader) =>
    Math.min(
      Math.max(readInt64(reader.bytes, reader.take(8)), Number.MIN_SAFE_INTEGER),
      Number.MAX_SAFE_INTEGER,
    ),
  write(writer, value) {
    const position = writer.reserve(8);

    writeInt64(writer.bytes, value, position);
  },
};

/** For an id that need not be a safe integer. It is unsigned here, and has the same bits. */
export const bigInt64: Type<bigint> = {
  fallback: 2n ** 64n - 1n,
  read: (reader) => reader.bytes.readBigUInt64BE(reader.take(8)),
  write(writer, value) {
    const position = writer.reserve(8);

    writer.bytes.writeBigUInt64BE(value, position);
  },
};

export const bool: Type<boolean> = {
  fallback: false,
  read: (reader) => int8.read(reader) !== 0,
  write: (writer, value) => int8.write(writer, Number(value)),
};

/** In hexadecimal. */
export const uuid: Type<string> = {
  fallback: '0'.repeat(2 * UUID_BYTES),
  read(reader) {
    const start = reader.take(UUID_BYTES);

    return reader.bytes.toString('hex', start, start + UUID_BYTES);
  },
  write: (writer, value) => void writer.copy(Buffer.from(value, 'hex')),
};

export const nullableString: Type<string | null> = {
  fallback: null,
  read(reader) {
    const length = reader.length(2);

    if (length > MAX_STRING_BYTES) {
      throw badRequest(`A string has ${length} bytes, and can have ${MAX_STRING_BYTES}.`);
    }

    const start = length === -1 ? undefined : reader.take(length);

    return start === undefined ? null : reader.bytes.toString(undefined, start, start + length);
  },
  write(writer, value) {
    // Bytes that were not UTF-8 have grown in the reading.
    const length = value === null ? -1 : Math.min(Buffer.byteLength(value), MAX_STRING_BYTES);

    writer.length(length, 2);

    if (value !== null) {
      const position = writer.reserve(length);

      writer.bytes.fill(0, position + writer.bytes.write(value, position, length), position + length);
    }
  },
};

/** What is read is a view of the message. */
export const nullableBytes: Type<Buffer | null, Uint8Array | null> = {
  fallback: null,
  read(reader) {
    const length = reader.length(4);
    const start = length === -1 ? undefined : reader.take(length);

    return start === undefined ? null : reader.bytes.subarray(start, start + length);
  },
  write(writer, value) {
    writer.length(value?.length ?? -1, 4);
    writer.copy(value ?? NO_BYTES);
  },
};

const NO_BYTES = Buffer.alloc(0);

export function nullableArray<Read, Written>(
  item: Type<Read, Written>,
): Type<Read[] | null, readonly Written[] | null> {
  return {
    fallback: null,
    read(reader) {
      const count = reader.count();
      const items: Read[] = [];

      while (items.length < count) {
        items.push(item.read(reader));
      }

      return count === -1 ? null : items;
    },
    write(writer, values) {
      writer.length(values?.length ?? -1, 4);
      values?.forEach((value) => item.write(writer, value));
    },
  };
}

/** A null where none belongs is read as empty. */
function required<Read, Written>(type: Type<Read | null, Written | null>, empty: Read): Type<Read, Written> {
  return { fallback: empty, read: (reader) => type.read(reader) ?? empty, write: type.write };
}

export const string = required<string, string>(nullableString, '');
export const bytes = required<Buffer, Uint8Array>(nullableBytes, NO_BYTES);

export function array<Read, Written>(item: Type<Read, Written>): Type<readonly Read[], readonly Written[]> {
  return required<readonly Read[], readonly Written[]>(nullableArray(item), []);
}

/** Before that version, null is written as empty. */
export function stringNullableSince(version: number): Type<string | null> {
  return {
    ...nullableString,
    write: (writer, value) => nullableString.write(writer, value ?? (writer.version < version ? '' : null)),
  };
}

export function since<Read, Written>(firstVersion: number, type: Type<Read, Written>): Type<Read, Written> {
  return { ...type, firstVersion };
}

export function upTo<Read, Written>(lastVersion: number, type: Type<Read, Written>): Type<Read, Written> {
  return { ...type, lastVersion };
}

export function tagged<Read, Written>(tag: number, type: Type<Read, Written>): Type<Read, Written> {
  return { ...type, tag };
}

export function orElse<Read, Written>(type: Type<Read, Written>, fallback: Read): Type<Read, Written> {
  return { ...type, fallback };
}

/** Kafka's word for "unknown" or "none" in a number. */
export const int32OrNone = orElse(int32, -1);
export const int64OrNone = orElse(int64, -1);

/** The operations that a client may do on something, which are told only if it asks. */
export const operations = orElse(int32, -(2 ** 31));

export type Struct<Fields extends Record<string, AnyType>> = Type<
  { readonly [Name in keyof Fields]: ReadOf<Fields[Name]> },
  { readonly [Name in keyof Fields]?: WrittenOf<Fields[Name]> | undefined }
>;

interface TaggedField extends Pick<Type<unknown>, 'read' | 'write'> {
  readonly name: string;
  readonly tag: number;
}

function readTagged(reader: Reader, fields: readonly TaggedField[], value: Record<string, unknown>): void {
  reader.taggedFields((tag) => {
    const field = fields.find((each) => each.tag === tag);

    if (field !== undefined) {
      value[field.name] = field.read(reader);
    }
  });
}

function writeTagged(writer: Writer, fields: readonly TaggedField[], value: Record<string, unknown>): void {
  writer.taggedFields(
    fields
      .filter(({ name }) => value[name] !== undefined)
      .map(({ name, tag, write }) => ({ tag, write: (content) => write(content, value[name]) })),
  );
}

/** The fields are in their order on the wire. */
export function struct<Fields extends Record<string, AnyType>>(fields: Fields): Struct<Fields> {
  const all = Object.entries(fields).map(([name, type]) => ({
    name,
    read: type.read,
    write: type.write as Type<unknown>['write'],
    fallback: type.fallback,
    firstVersion: type.firstVersion ?? 0,
    lastVersion: type.lastVersion ?? Infinity,
    tag: type.tag ?? -1,
  }));
  const list = all.filter(({ tag }) => tag === -1);
  const extras = all.filter(({ tag }) => tag !== -1);
  const fallback = Object.fromEntries(
    all.map((field) => [field.name, field.fallback]),
  ) as Struct<Fields>['fallback'];

  return {
    fallback,
    read(reader) {
      const value: Record<string, unknown> = { ...fallback };

      for (const { name, read, firstVersion, lastVersion } of list) {
        if (reader.version >= firstVersion && reader.version <= lastVersion) {
          value[name] = read(reader);
        }
      }

      if (extras.length === 0) {
        reader.skipTaggedFields();
      } else {
        readTagged(reader, extras, value);
      }

      return value as Struct<Fields>['fallback'];
    },
    write(writer, value) {
      for (const field of list) {
        if (writer.version >= field.firstVersion && writer.version <= field.lastVersion) {
          const given = value[field.name];

          field.write(writer, given === undefined ? field.fallback : given);
        }
      }

      return extras.length === 0 ? writer.noTaggedFields() : writeTagged(writer, extras, value);
    },
  };
}

/** An array of structures. */
export function rows<Fields extends Record<string, AnyType>>(
  fields: Fields,
): Type<readonly ReadOf<Struct<Fields>>[], readonly WrittenOf<Struct<Fields>>[]> {
  return array(struct(fields));
}

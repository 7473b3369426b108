// The bytes of one Kafka message, being read or written in one version. In a flexible version, lengths are varints
// that count from 1, and each structure ends with tagged fields.

import { TowpathError } from '../../base/error.js';
import { varintLength, writeVarint } from '../../record/wire.js';

/** Over all the arrays of a request. It is enough for a topic and a partition for each that a cluster can have. */
const MAX_ITEMS = 32_768;

export interface Dialect {
  readonly version: number;
  readonly isFlexible: boolean;
}

export function badRequest(cause: string): TowpathError {
  return new TowpathError('INVALID_ARGUMENT', cause);
}

export class Reader implements Dialect {
  version = 0;
  isFlexible = false;
  private position = 0;
  private itemCount = 0;

  constructor(
    readonly bytes: Buffer,
    private readonly maxItems = MAX_ITEMS,
  ) {}

  /** Passes so many bytes, and returns where they begin. */
  take(length: number): number {
    if (length < 0 || length > this.bytes.length - this.position) {
      throw badRequest(
        `A field of ${length} bytes at byte ${this.position} runs past the end of its message.`,
      );
    }

    return (this.position += length) - length;
  }

  /** -1 for null. */
  length(fixedBytes: 2 | 4): number {
    return this.isFlexible ? this.varint() - 1 : this.bytes.readIntBE(this.take(fixedBytes), fixedBytes);
  }

  /** -1 for null. */
  count(): number {
    const count = this.length(4);

    this.countItems(Math.max(count, 0));

    if (count < -1) {
      throw badRequest(`An array before byte ${this.position} has ${count} items.`);
    }

    return count;
  }

  skipTaggedFields(): void {
    this.taggedFields();
  }

  /** Offers each to `read`, which may read as much of it as it knows. */
  taggedFields(read?: (tag: number) => void): void {
    const count = this.isFlexible ? this.varint() : 0;

    this.countItems(count);

    for (let left = count; left > 0; left -= 1) {
      const tag = this.varint();
      const length = this.varint();
      const end = this.position + length;

      read?.(tag);
      this.take(end - this.position);
    }
  }

  private countItems(count: number): void {
    this.itemCount += count;

    if (this.itemCount > this.maxItems) {
      throw badRequest(
        `The arrays of a request can have ${this.maxItems} items in all, and these claim more.`,
      );
    }
  }

  private varint(): number {
    for (let value = 0, scale = 1; scale <= 2 ** 28; scale *= 0x80) {
      const byte = this.bytes[this.take(1)] as number;

      value += (byte & 0x7f) * scale;

      if (byte < 0x80) {
        return value;
      }
    }

    throw badRequest(`A number before byte ${this.position} is too long.`);
  }
}

export class Writer implements Dialect {
  version = 0;
  isFlexible = false;

  /** It is replaced as it grows, so read it after `reserve`. */
  bytes = Buffer.allocUnsafe(256);
  private position = 0;

  /** Makes room for so many bytes, and returns where they go. */
  reserve(length: number): number {
    this.expect(length);

    return (this.position += length) - length;
  }

  /** Saves copies when much is about to be written. */
  expect(length: number): void {
    if (this.position + length > this.bytes.length) {
      const grown = Buffer.allocUnsafe(Math.max(this.position + length + 256, 2 * this.bytes.length));

      this.bytes.copy(grown, 0, 0, this.position);
      this.bytes = grown;
    }
  }

  /** -1 for null. */
  length(length: number, fixedBytes: 2 | 4): void {
    if (this.isFlexible) {
      return this.varint(length + 1);
    }

    const position = this.reserve(fixedBytes);

    this.bytes.writeIntBE(length, position, fixedBytes);
  }

  /** Returns where they begin. */
  copy(bytes: Uint8Array): number {
    const position = this.reserve(bytes.length);

    this.bytes.set(bytes, position);

    return position;
  }

  noTaggedFields(): void {
    if (this.isFlexible) {
      this.varint(0);
    }
  }

  /** In order of their tags. A version that is not flexible has none. */
  taggedFields(fields: readonly { readonly tag: number; write(writer: Writer): void }[]): void {
    if (!this.isFlexible) {
      return;
    }

    this.varint(fields.length);

    for (const field of fields) {
      const content = Object.assign(new Writer(), { version: this.version, isFlexible: true });

      field.write(content);
      this.varint(field.tag);
      this.varint(content.position);
      this.copy(content.finish());
    }
  }

  finish(): Buffer {
    return this.bytes.subarray(0, this.position);
  }

  private varint(value: number): void {
    const position = this.reserve(varintLength(value));

    writeVarint(this.bytes, position, value);
  }
}

// Writes a protobuf message from its last field to its first. A nested message is then whole before its length is
// needed, so nothing is measured beforehand or copied for each level.

import { assert } from '../base/assert.js';
import { tagOf, varintLength, WireType, writeVarint } from './wire.js';

const LARGEST_SAFE = BigInt(Number.MAX_SAFE_INTEGER);

/** The most that a field takes beside the content of its text or bytes. Field numbers are below 16. */
export const MAX_FIELD_BYTES = 11;

export class BackwardWriter {
  /** Where the field that was written last begins. */
  position: number;
  private readonly buffer: Buffer;

  constructor(maxBytes: number) {
    this.buffer = Buffer.allocUnsafe(maxBytes);
    this.position = maxBytes;
  }

  uint32(field: number, value: number): void {
    this.varint(value);
    this.tag(field, WireType.varint);
  }

  /** Signed or not. */
  int64(field: number, value: bigint): void {
    this.varint64(value);
    this.tag(field, WireType.varint);
  }

  packed(field: number, values: readonly bigint[]): void {
    const end = this.position;

    values.toReversed().forEach((value) => this.varint64(value));
    this.enclose(field, end);
  }

  fixed64(field: number, value: bigint): void {
    this.buffer.writeBigUInt64LE(value, this.take(8));
    this.tag(field, WireType.fixed64);
  }

  text(field: number, value: string): void {
    const end = this.position;

    this.buffer.write(value, this.take(Buffer.byteLength(value)));
    this.enclose(field, end);
  }

  bytes(field: number, value: Uint8Array): void {
    const end = this.position;

    this.encoded(value);
    this.enclose(field, end);
  }

  /** Whole fields, as another encoder wrote them. */
  encoded(fields: Uint8Array): void {
    this.buffer.set(fields, this.take(fields.length));
  }

  /** Makes one field of all that has been written since `position` was `end`. */
  enclose(field: number, end: number): void {
    this.varint(end - this.position);
    this.tag(field, WireType.bytes);
  }

  finish(): Buffer {
    return this.buffer.subarray(this.position);
  }

  private tag(field: number, wireType: number): void {
    this.buffer[this.take(1)] = tagOf(field, wireType);
  }

  private varint(value: number): void {
    writeVarint(this.buffer, this.take(varintLength(value)), value);
  }

  private varint64(value: bigint): void {
    if (value >= 0n && value <= LARGEST_SAFE) {
      return this.varint(Number(value));
    }

    const digits: number[] = [];

    for (let rest = BigInt.asUintN(64, value); rest > 0n; rest /= 0x80n) {
      digits.push(Number(rest % 0x80n) + (rest >= 0x80n ? 0x80 : 0));
    }

    this.buffer.set(digits, this.take(digits.length));
  }

  private take(length: number): number {
    assert(length <= this.position, 'a message is within the size that was allowed for it');

    return (this.position -= length);
  }
}

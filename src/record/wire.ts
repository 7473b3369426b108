// Protobuf's wire format, as far as the batch codec needs it.

import { TowpathError } from '../base/error.js';

export const WireType = { varint: 0, fixed64: 1, bytes: 2, fixed32: 5 } as const;

export function tagOf(field: number, wireType: number): number {
  return field * 8 + wireType;
}

export function malformed(cause: string): TowpathError {
  return new TowpathError(
    'MALFORMED_BATCH',
    `The batch is malformed: ${cause}. Encode it as a towpath.v1.RecordBatch.`,
  );
}

export function varintLength(value: number): number {
  let length = 1;

  for (let rest = value; rest >= 0x80; rest = Math.floor(rest / 0x80)) {
    length += 1;
  }

  return length;
}

/** Writes a safe integer that is not negative, and returns the position after it. */
export function writeVarint(target: Uint8Array, position: number, value: number): number {
  let next = position;
  let rest = value;

  while (rest >= 0x80) {
    target[next++] = 0x80 + (rest % 0x80);
    rest = Math.floor(rest / 0x80);
  }

  target[next] = rest;

  return next + 1;
}

/** The bytes that a length-delimited field with a one-byte tag takes in all. */
export function fieldLength(contentLength: number): number {
  return 1 + varintLength(contentLength) + contentLength;
}

/** Writes a length-delimited field's one-byte tag and its length, and returns where its content goes. */
export function writeFieldStart(target: Uint8Array, position: number, tag: number, length: number): number {
  target[position] = tag;

  return writeVarint(target, position + 1, length);
}

/** Walks untrusted bytes. Every method takes the end of the enclosing message, and never passes it. */
export class WireReader {
  position = 0;

  constructor(readonly bytes: Uint8Array) {}

  /** A tag or a length: at most five bytes and 32 bits. */
  uint32(end: number): number {
    let value = 0;

    for (let scale = 1; scale <= 2 ** 28 && this.position < end; scale *= 0x80) {
      const byte = this.bytes[this.position++] as number;

      if (byte < 0x80) {
        value += byte * scale;

        if (value >= 2 ** 32) {
          break;
        }

        return value;
      }

      value += (byte - 0x80) * scale;
    }

    throw malformed(`a number at byte ${this.position} is cut short or too long`);
  }

  /** Exact for safe integers. */
  int64(end: number): number {
    const start = this.position;
    let value = 0;

    for (let scale = 1; this.position < Math.min(end, start + 10); scale *= 0x80) {
      const byte = this.bytes[this.position++] as number;

      value += (byte % 0x80) * scale;

      if (byte < 0x80) {
        return Number.isSafeInteger(value) ? value : this.wideInt64(start);
      }
    }

    throw malformed(`a number at byte ${start} is cut short or too long`);
  }

  /** Reads a length, and returns where the content that follows it ends. */
  contentEnd(end: number): number {
    const length = this.uint32(end);

    return this.checked(this.position + length, end);
  }

  /** Passes over a field that a newer schema added. Those up to `lastKnownField` have the wrong type. */
  skipUnknown(tag: number, lastKnownField: number, end: number): void {
    const field = Math.floor(tag / 8);

    switch (field > lastKnownField ? tag % 8 : undefined) {
      case WireType.varint:
        this.int64(end);
        break;
      case WireType.fixed64:
        this.position = this.checked(this.position + 8, end);
        break;
      case WireType.bytes:
        this.position = this.contentEnd(end);
        break;
      case WireType.fixed32:
        this.position = this.checked(this.position + 4, end);
        break;
      default:
        throw malformed(`field ${field} before byte ${this.position} cannot have wire type ${tag % 8}`);
    }
  }

  private checked(position: number, end: number): number {
    if (position > end) {
      throw malformed(`a field at byte ${this.position} runs past the end of its message`);
    }

    return position;
  }

  private wideInt64(start: number): number {
    let value = 0n;

    for (let position = this.position - 1; position >= start; position -= 1) {
      value = value * 0x80n + BigInt((this.bytes[position] as number) % 0x80);
    }

    if (value >= 2n ** 64n) {
      throw malformed(`a number at byte ${start} has more than 64 bits`);
    }

    return Number(BigInt.asIntN(64, value));
  }
}

// Masks the bytes of one value, of a record or of a header.

import { isUtf8 } from 'node:buffer';
import { applyEdits } from './edits.js';
import { Layer } from './layer.js';
import type { Names } from './names.js';
import { type Refusal, REFUSALS } from './refusals.js';
import { maskText } from './text.js';

/** The same bytes if there was nothing to mask. */
export type Masked = Buffer | string | Refusal;

/** Protobuf and UTF-16 can be valid UTF-8. Text has none of these; it may have colour codes and separators. */
// oxlint-disable-next-line no-control-regex
const BINARY_CONTROL = /[\x00-\x08\x0e-\x19]/;

const UTF16_SAMPLE_BYTES = 64;

export function isRefusal(masked: Masked): masked is Refusal {
  return typeof masked === 'object' && 'cause' in masked;
}

export function maskValue(bytes: Buffer, names: Names): Masked {
  const text = textOf(bytes);

  return text === undefined ? refusalOfBinary(bytes) : (maskedText(text, names) ?? bytes);
}

/** Headers often carry a few raw bytes, such as a trace id, so those pass unless they hold a listed name. */
export function maskHeaderValue(bytes: Buffer, names: Names): Masked {
  const text = textOf(bytes);

  if (text !== undefined) {
    return maskedText(text, names) ?? bytes;
  }

  // Node reads UTF-16 in one byte order only.
  const swapped = Buffer.from(bytes.subarray(0, bytes.length - (bytes.length % 2))).swap16();
  const readings = [bytes.toString(), bytes.toString('utf16le'), swapped.toString('utf16le')];

  return readings.some((reading) => names.areIn(reading)) ? refusalOfBinary(bytes) : bytes;
}

function textOf(bytes: Buffer): string | undefined {
  const text = bytes.toString();

  // Decoding marks every fault with U+FFFD, so that most values need no second pass.
  return BINARY_CONTROL.test(text) || (text.includes('\ufffd') && !isUtf8(bytes)) ? undefined : text;
}

function maskedText(text: string, names: Names): string | Refusal | undefined {
  const layer = new Layer(text, names, maskText);

  if (!layer.isSuspect(0, text.length)) {
    return undefined;
  }

  const edits = layer.inspect();

  return layer.refusal ?? (edits.length === 0 ? undefined : applyEdits(text, edits));
}

/** Only chooses the words. UTF-16 has a byte order mark, or else a small number in every other byte. */
function refusalOfBinary(bytes: Buffer): Refusal {
  const sampleLength = Math.min(bytes.length, UTF16_SAMPLE_BYTES);
  const hasMark = sampleLength >= 2 && [0xfffe, 0xfeff].includes(bytes.readUInt16BE(0));
  let balance = 0;

  for (let position = 0; position + 1 < sampleLength; position += 2) {
    balance += Number((bytes[position] as number) < 9) - Number((bytes[position + 1] as number) < 9);
  }

  return hasMark || Math.abs(balance) > Math.max(sampleLength / 3, 1) ? REFUSALS.utf16 : REFUSALS.binary;
}

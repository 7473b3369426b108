// Masks the bytes of one value, of a record or of a header.

import { isUtf8 } from 'node:buffer';
import { holdsLabel } from './labels.js';
import { type Edit, Layer } from './layer.js';
import type { Names, Scope } from './names.js';
import { type Refusal, REFUSALS } from './refusals.js';
import { scanText } from './text.js';

/** The same bytes if there was nothing to mask. */
export type Masked = Buffer | string | Refusal;

/** Protobuf and UTF-16 can be valid UTF-8. Text has none of these; it may have colour codes and separators. */
// oxlint-disable-next-line no-control-regex
const BINARY_CONTROL = /[\x00-\x08\x0e-\x19]/;

export function isRefusal(masked: Masked): masked is Refusal {
  return typeof masked === 'object' && 'cause' in masked;
}

export function maskValue(bytes: Buffer, names: Names): Masked {
  const text = textOf(bytes);

  return text === undefined ? REFUSALS.binary : (maskedText(text, names, names.top) ?? bytes);
}

/** Headers often carry a few raw bytes, such as a trace id, so those pass unless they hold a listed name. */
export function maskHeaderValue(bytes: Buffer, names: Names, scope: Scope): Masked {
  const text = textOf(bytes);

  if (text !== undefined) {
    return maskedText(text, names, scope) ?? bytes;
  }

  // Node reads UTF-16 in one byte order only.
  const swapped = Buffer.from(bytes.subarray(0, bytes.length - (bytes.length % 2))).swap16();
  const readings = [bytes.toString(), bytes.toString('utf16le'), swapped.toString('utf16le')];

  return readings.some((reading) => holdsLabel(reading, names)) ? REFUSALS.binary : bytes;
}

function textOf(bytes: Buffer): string | undefined {
  const text = bytes.toString();

  // Decoding marks every fault with U+FFFD, so that most values need no second pass.
  return BINARY_CONTROL.test(text) || (text.includes('\ufffd') && !isUtf8(bytes)) ? undefined : text;
}

/** Nothing if there is nothing to mask. */
export function maskedText(text: string, names: Names, scope: Scope): string | Refusal | undefined {
  const layer = new Layer(text, names, scanText, scope);
  const edits = layer.inspect();

  return layer.refusal ?? (edits.length === 0 ? undefined : applyEdits(text, edits));
}

function applyEdits(text: string, edits: readonly Edit[]): string {
  let result = '';
  let position = 0;

  for (const { start, end, replacement } of edits) {
    result += text.slice(position, start) + replacement;
    position = end;
  }

  return result + text.slice(position);
}

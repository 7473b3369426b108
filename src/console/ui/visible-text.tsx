// Text from outside, with a mark in place of each character that would be unseen or would reorder its neighbours.

import type { VNode } from 'preact';
import { hexOf, textOf } from '../data/payload.js';
import { None } from './page.js';

const UNSEEN = /([\p{Cc}\p{Cf}\p{Zl}\p{Zp}])/u;
const UNSEEN_IN_BLOCK = /((?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}])/u;
const SHORT_NAMES: Readonly<Record<string, string>> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };
const MAX_INLINE_BYTES = 64;

function nameOf(character: string): string {
  return (
    SHORT_NAMES[character] ?? `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')}`
  );
}

/** In a `block`, line feeds and tabs stay as they are. */
export function VisibleText({ text, block }: { text: string; block?: boolean }): VNode {
  const parts = text.split(block ? UNSEEN_IN_BLOCK : UNSEEN);

  return (
    <>{parts.map((part, place) => (place % 2 === 0 ? part : <span class="control">{nameOf(part)}</span>))}</>
  );
}

/** A key or a header's value, on one line: as text if it is UTF-8, or else in hex. */
export function InlineBytes({ bytes }: { bytes: Uint8Array | undefined }): VNode {
  if (bytes === undefined || bytes.length === 0) {
    return <None>{bytes ? 'empty' : '–'}</None>;
  }

  const text = textOf(bytes);

  return (
    <span class="mono">
      {text === undefined ? (
        <>
          <span class="control">hex</span> {hexOf(bytes.subarray(0, MAX_INLINE_BYTES))}
          {bytes.length > MAX_INLINE_BYTES && ' …'}
        </>
      ) : (
        <VisibleText text={text} />
      )}
    </span>
  );
}

/** A message's key in a table, cut short if it is long. */
export function KeyCell({ bytes }: { bytes: Uint8Array | undefined }): VNode {
  return (
    <div class="clip">
      <InlineBytes bytes={bytes} />
    </div>
  );
}

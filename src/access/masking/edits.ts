// Scanners never build text. They list what to replace, so that all else stays as it was sent.

export const MASK = '***';

/** Positions count UTF-16 units of the text that was scanned. */
export interface Edit {
  readonly start: number;
  readonly end: number;
  readonly replacement: string;
}

/** The edits are in order and do not overlap. */
export function applyEdits(text: string, edits: readonly Edit[]): string {
  let result = '';
  let position = 0;

  for (const { start, end, replacement } of edits) {
    result += text.slice(position, start) + replacement;
    position = end;
  }

  return result + text.slice(position);
}

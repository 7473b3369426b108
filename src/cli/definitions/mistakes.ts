// What is wrong with a file, gathered so that it is all told at once.

import { closest } from 'fastest-levenshtein';
import { quote, TowpathError } from '../../base/error.js';
import { countOf, printNote } from '../terminal/output.js';

const MAX_SHOWN = 100;

export function didYouMean(name: string, names: readonly string[]): string {
  return names.length === 0
    ? ''
    : ` Did you mean ${quote(closest(name.slice(0, 300).toLowerCase(), names))}?`;
}

export class Mistakes {
  private readonly found = new Map<string, number>();

  constructor(private readonly source: string) {}

  add(line: number, message: string): void {
    this.found.set(`${this.source}:${line}: ${message}`, line);
  }

  throwIfAny(): void {
    const messages = [...this.found].sort(([, left], [, right]) => left - right).map(([message]) => message);

    if (messages.length > 0) {
      const shown = messages.length > MAX_SHOWN ? ` The first ${MAX_SHOWN} are shown.` : '';

      messages.slice(0, MAX_SHOWN).forEach(printNote);

      throw new TowpathError(
        'INVALID_ARGUMENT',
        `${this.source} has ${countOf(messages.length, 'mistake')}, so nothing was changed.${shown}`,
      );
    }
  }
}

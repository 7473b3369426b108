// How a command shows its result: as JSON, or for people.

import { printJson, printLine, printNote } from './output.js';
import { formatTable, type Row } from './table.js';

export interface ListLayout<Item> {
  readonly heading: Row;
  cellsOf(this: void, item: Item): Row;

  /** Said in place of a table with no rows. */
  readonly ifEmpty: string;
}

/** For a change, of which people need no more than a sentence. */
export async function report(json: boolean, document: unknown, sentence: string): Promise<void> {
  if (json) {
    await printJson(document);
  } else {
    printNote(sentence);
  }
}

export async function printList<Item>(
  json: boolean,
  items: readonly Item[],
  { heading, cellsOf, ifEmpty }: ListLayout<Item>,
): Promise<void> {
  if (json || items.length === 0) {
    await report(json, items, ifEmpty);
  } else {
    await printLine(formatTable([heading, ...items.map(cellsOf)]));
  }
}

/** For one thing. Each row is a label and a value. */
export function printFacts(json: boolean, document: unknown, facts: readonly Row[]): Promise<void> {
  return json ? printJson(document) : printLine(formatTable(facts));
}

export function formatNames(names: readonly string[]): string {
  return names.join(',') || '-';
}

/** Follows the sentence which says that something was there already. */
export function formatDifferences(settings: readonly string[]): string {
  return settings.length === 0 ? '' : ` It differs from what was asked for in: ${settings.join(', ')}.`;
}

export function formatTime(time: Date | null): string {
  return time?.toISOString() ?? '-';
}

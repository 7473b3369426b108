// Finds the planted bugs that no longer fit the code.

import { existsSync, readFileSync } from 'node:fs';
import { applyEdit, BUGS, type Edit } from './bugs.js';

function check(edit: Edit): void {
  // The compiler leaves the output of a moved file behind, where a pattern would go on matching.
  if (!existsSync(new URL(`../../../src/${edit.file}.ts`, import.meta.url))) {
    throw new Error(`src/${edit.file}.ts does not exist.`);
  }

  applyEdit(readFileSync(new URL(`../../src/${edit.file}.js`, import.meta.url), 'utf8'), edit);
}

/** Gives a line for each edit whose pattern is not in its compiled file exactly once. */
export function misplacedEdits(): string[] {
  const lines: string[] = [];

  for (const [bug, edits] of Object.entries(BUGS)) {
    for (const edit of edits) {
      try {
        check(edit);
      } catch (error) {
        lines.push(`${bug}: ${error.message}`);
      }
    }
  }

  return lines;
}

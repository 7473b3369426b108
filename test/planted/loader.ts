// Module hooks that plant one bug as the compiled source is loaded.

import { applyEdit, BUGS, type Edit } from './bugs.js';

let edits: readonly Edit[] = [];

export function initialize(bug: string): void {
  edits = BUGS[bug];
}

export async function load(url: string, context, next) {
  const loaded = await next(url, context);
  const own = edits.filter(({ file }) => url.endsWith(`/src/${file}.js`));

  return own.length === 0 ? loaded : { ...loaded, source: own.reduce(applyEdit, String(loaded.source)) };
}

// The table of docs/errors.md, as it follows from the reasons in src/base/error.ts and the comment above each.

import { type Reason, TowpathError } from '../../src/base/error.js';
import { pageWith, tableOf } from './generated-parts.js';
import { sourceOf } from './markdown.js';

export const ERRORS_PAGE = 'docs/errors.md';

const DECLARATION = /^(?: {2}\/\*\* (.*) \*\/\n)? {2}([A-Z_]+): \{ code/gm;

/** A comment names a page as `docs/quotas.md`, which becomes a link with the page's title. */
function withLinks(comment: string): string {
  return comment.replaceAll(/docs\/([\w-]+\.md)(#[\w-]+)?/g, (_, file, anchor = '') => {
    const [, title] = /^# (.*)/.exec(sourceOf(`docs/${file}`));

    return `[${title}](${file}${anchor})`;
  });
}

function rowOf([, meaning, reason]: string[]): (string | number)[] {
  if (meaning === undefined) {
    throw new Error(`Give ${reason} a doc comment of one line in src/base/error.ts, for the manual.`);
  }

  const { code, retryable } = new TowpathError(reason as Reason, '');

  return [`\`${reason}\``, code, retryable ? 'yes' : '', withLinks(meaning)];
}

export function errorsPage(): Promise<string> {
  const declarations = [...sourceOf('src/base/error.ts').matchAll(DECLARATION)];
  const rows = declarations.toSorted((one, other) => (one[2] < other[2] ? -1 : 1)).map(rowOf);

  return pageWith(ERRORS_PAGE, { reasons: tableOf(['Reason', 'Code', 'Retryable', 'Meaning'], rows) });
}

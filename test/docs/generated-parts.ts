// Writes the generated parts of a page. Each stands between `<!-- generated: NAME -->` and `<!-- end -->`, and the rest
// of the page is written by hand.

import { join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { ROOT } from '../e2e/outside-programs.js';
import { sourceOf } from './markdown.js';

/** Help is written for a terminal. Its quoted words, flags, variables and placeholders become code, and the rest stays text. */
export function markdownOf(help: string): string {
  return help.replaceAll(
    /"([^"]+)"|((?<![\w-])--?[a-zA-Z][\w-]*|TOWPATH_\w+)|[\\*_<[`]/g,
    (match, quoted, name) => ((quoted ?? name) ? `\`${quoted ?? name}\`` : `\\${match}`),
  );
}

export function tableOf(heading: string[], rows: (string | number)[][]): string {
  return [heading, heading.map(() => '-'), ...rows]
    .map((cells) => `| ${cells.map((cell) => String(cell).replaceAll('|', '\\|')).join(' | ')} |`)
    .join('\n');
}

/** The page with those parts made anew. */
export async function pageWith(page: string, parts: Record<string, string>): Promise<string> {
  let text = sourceOf(page);

  for (const [name, part] of Object.entries(parts)) {
    const opening = `<!-- generated: ${name} -->`;
    const place = new RegExp(`${opening}.*?<!-- end -->`, 's');

    if (!place.test(text)) {
      throw new Error(`${page} lacks ${opening}, or the <!-- end --> after it.`);
    }

    text = text.replace(place, () => `${opening}\n\n${part}\n\n<!-- end -->`);
  }

  return format(text, { ...(await resolveConfig(join(ROOT, page))), parser: 'markdown' });
}

// Reads the repository's Markdown, with the parser that formats it.

import { readdirSync, readFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { parsers } from 'prettier/plugins/markdown';
import { ROOT } from '../e2e/outside-programs.js';

const NOT_WRITTEN_HERE = /^(\..*|node_modules|build|dist)$/;

/** Every Markdown file, by its path from the top of the repository. */
export function pagesIn(folder = ''): string[] {
  return readdirSync(join(ROOT, folder), { withFileTypes: true })
    .filter(({ name }) => !NOT_WRITTEN_HERE.test(name))
    .flatMap((entry) => {
      const path = posix.join(folder, entry.name);

      return entry.isDirectory() ? pagesIn(path) : [path];
    })
    .filter((path) => path.endsWith('.md'));
}

/** A node of the syntax tree and all below it, in reading order. */
export function flatten(node) {
  return [node, ...(node.children ?? []).flatMap(flatten)];
}

export function sourceOf(page: string): string {
  return readFileSync(join(ROOT, page), 'utf8');
}

export async function nodesOf(page: string) {
  return flatten(await parsers.markdown.parse(sourceOf(page), {} as never));
}

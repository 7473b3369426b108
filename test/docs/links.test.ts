import { existsSync } from 'node:fs';
import { join, posix } from 'node:path';
import { test } from 'tap';
import { ROOT } from '../e2e/outside-programs.js';
import { flatten, nodesOf, pagesIn, sourceOf } from './markdown.js';

const PAGES = new Map(await Promise.all(pagesIn().map(async (page) => [page, await nodesOf(page)] as const)));

/** GitHub's rule. */
function anchorOf(heading) {
  return flatten(heading)
    .map((node) => node.value ?? '')
    .join('')
    .toLowerCase()
    .replaceAll(/[^\p{L}\p{N} _-]/gu, '')
    .replaceAll(' ', '-');
}

function relativeLinks(page, nodes) {
  return nodes
    .filter(({ url }) => url !== undefined && !URL.canParse(url))
    .map(({ url, position }) => {
      const [path, anchor] = url.split('#');
      const target = path === '' ? page : posix.join(posix.dirname(page), path);

      return { target, anchor, place: `${page}:${position.start.line}: ${url}` };
    });
}

function resolves({ target, anchor }) {
  if (anchor === undefined) {
    return existsSync(join(ROOT, target));
  }

  return PAGES.get(target)?.some((node) => node.type === 'heading' && anchorOf(node) === anchor);
}

test('every relative link leads to a file, and to a heading if it names one', async (t) => {
  const links = [...PAGES].flatMap(([page, nodes]) => relativeLinks(page, nodes));

  t.ok(links.some(({ anchor }) => anchor !== undefined));
  t.strictSame(
    links.filter((link) => !resolves(link)).map(({ place }) => place),
    [],
  );
});

test("the manual's index lists every page once", async (t) => {
  const index = 'docs/README.md';
  const pages = pagesIn('docs').filter((page) => page !== index);
  const rows = PAGES.get(index).filter(({ type }) => type === 'tableRow');
  const listed: string[] = rows.flatMap((row) =>
    relativeLinks(index, flatten(row.children[0])).map(({ target }) => target),
  );

  t.strictSame(
    listed.toSorted(),
    [...pages, 'CHANGELOG.md', 'CONTRIBUTING.md', 'examples/README.md'].toSorted(),
  );
});

test("the README's rates are those of the performance page", async (t) => {
  const ratesIn = (page) => sourceOf(page).match(/\d+(,\d{3})+/g);
  const measured = ratesIn('docs/performance.md');

  t.strictSame(
    ratesIn('README.md').filter((rate) => !measured.includes(rate)),
    [],
  );
});

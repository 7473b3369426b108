import { test } from 'tap';
import { GENERATED_DOCS } from './generate.js';
import { markdownOf, pageWith, tableOf } from './generated-parts.js';
import { sourceOf } from './markdown.js';

for (const [path, make] of Object.entries(GENERATED_DOCS)) {
  test(`${path} is as its declarations say`, async (t) => {
    t.equal(sourceOf(path), await make(), 'run node build/test/docs/generate.js');
  });
}

test('a page that has lost the place of a generated part does not pass for current', async (t) => {
  await t.rejects(pageWith('docs/errors.md', { absent: '' }), /docs\/errors.md lacks <!-- generated: absent/);
});

test('help stays text in a page, and its flags and quoted words become code', async (t) => {
  t.equal(
    markdownOf('like --no-wait or -n, but "a*b" is <well-known> or *'),
    'like `--no-wait` or `-n`, but `a*b` is \\<well-known> or \\*',
  );
  t.equal(tableOf(['Takes'], [['start|end']]), '| Takes |\n| - |\n| start\\|end |');
});

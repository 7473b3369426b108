// Follows the README and Getting started from top to bottom, against real processes.
//
// - An `sh` block is run. It must print the `text` block that follows it, or nothing if none does.
// - A `js` block that opens with `// NAME.js` is saved under that name. Any other is run, like an `sh` block.
// - A link to loopback must open the console.
// - Any other block fails the test.
//
// `npm test` is the one line that is not run, since this is part of it. Commands that a sentence only mentions are not
// run either; test/package/ installs the package.

import { test } from 'tap';
import { needs } from '../e2e/outside-programs.js';
import { nodesOf } from './markdown.js';
import { Reader } from './reader.js';

/** Leaves out what differs from run to run: times, process ids, temporary folders and the widths of columns. */
function steady(output) {
  return output
    .replaceAll(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, 'TIME')
    .replaceAll(/(?<=:\d+ +)\d+$/gm, 'PID')
    .replaceAll(/\S+\/towpath-dev-\w+/g, 'FOLDER')
    .replaceAll(/\b[0-9a-f]{12}_/g, 'NONCE_')
    .replaceAll(/ +/g, ' ')
    .trim();
}

/** Resolves with what the block prints, apart from a node's log. */
async function follow(reader, { lang, value }) {
  if (lang === 'js') {
    const name = /^\/\/ (\S+\.js)\n/.exec(value)?.[1];

    reader.save(name ?? 'snippet.js', value);

    return name === undefined ? reader.type('node snippet.js') : '';
  }

  if (lang !== 'sh') {
    throw new Error(`There is no rule for this block:\n${value}`);
  }

  const script = value.replace(/^npm test( +#.*)?$/m, '').trim();

  if (/^npm start( +#.*)?$/.test(script)) {
    await reader.npmStart();

    return '';
  }

  return script === 'npx towpath dev' ? reader.towpathDev() : reader.type(script);
}

const PAGES = { 'README.md': needs('kcat', 'command -v kcat'), 'docs/getting-started.md': {} };

for (const [page, options] of Object.entries(PAGES)) {
  test(`${page} works as it is written`, options, async (t) => {
    const reader = new Reader();
    const steps = (await nodesOf(page)).filter(
      ({ type, url }) => type === 'code' || url?.startsWith('http://127.0.0.1'),
    );

    t.teardown(() => reader.close());
    t.ok(steps.some(({ lang }) => lang === 'text'));

    while (steps.length > 0) {
      const step = steps.shift();
      const place = `${page}:${step.position.start.line}`;

      if (step.type === 'link') {
        t.match(await reader.open(step.url), /<title>Towpath/, place);
      } else {
        const shown = steps[0]?.lang === 'text' ? steps.shift().value : '';

        t.equal(steady(await follow(reader, step)), steady(shown), place);
      }
    }
  });
}

// Brings every generated page and file up to date. After a build: node build/test/docs/generate.js

import { writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { ROOT } from '../e2e/outside-programs.js';
import { surface } from '../surface/surface.js';
import { CLI_PAGE, cliPage } from './cli-page.js';
import { definitionsSchema, SCHEMA_FILE } from './definitions-schema.js';
import { ERRORS_PAGE, errorsPage } from './errors-page.js';
import { sourceOf } from './markdown.js';
import { METRICS_PAGE, metricsPage } from './metrics-page.js';
import { SDK_PAGE, sdkPage } from './sdk-page.js';
import { SETTINGS_PAGE, settingsPage } from './settings-page.js';

const NAMES_FILE = 'test/surface/names.txt';

/** What each file should hold, by its path from the top of the repository. */
export const GENERATED_DOCS: Record<string, () => Promise<string>> = {
  [CLI_PAGE]: cliPage,
  [SETTINGS_PAGE]: settingsPage,
  [ERRORS_PAGE]: errorsPage,
  [METRICS_PAGE]: metricsPage,
  [SDK_PAGE]: sdkPage,
  [relative(ROOT, SCHEMA_FILE)]: definitionsSchema,
};

/** It only adds names, so that the test of the surface still fails for one that is gone. */
async function names(): Promise<string> {
  const listed = sourceOf(NAMES_FILE).trim().split(/\r?\n/);
  const added = (await surface()).filter((name) => !listed.includes(name));

  return `${[...listed, ...added].toSorted().join('\n')}\n`;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  for (const [path, make] of Object.entries({ ...GENERATED_DOCS, [NAMES_FILE]: names })) {
    const text = await make();

    if (text !== sourceOf(path)) {
      writeFileSync(join(ROOT, path), text);
      console.log(`Wrote ${path}`);
    }
  }
}

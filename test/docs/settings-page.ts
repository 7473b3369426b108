// The tables of docs/settings.md, as they follow from src/settings/. `node build/test/docs/settings-page.js` rewrites them.

import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { format, resolveConfig } from 'prettier';
import { OWNERSHIP_SETTINGS } from '../../src/settings/ownership.js';
import { SUBSCRIPTION_SETTINGS } from '../../src/settings/subscription.js';
import { capitalize, type NamedSetting } from '../../src/settings/table.js';
import { TOPIC_SETTINGS } from '../../src/settings/topic.js';
import { ROOT } from '../e2e/outside-programs.js';
import { sourceOf } from './markdown.js';

export const SETTINGS_PAGE = 'docs/settings.md';

function rowOf(setting: NamedSetting): string {
  const { name, flag, help, range, onlyFor, defaultNote } = setting;
  const usual = String(setting.default);
  const meaning = capitalize(help).replaceAll(/"([^"]+)"|(--[\w-]+)/g, '`$1$2`');
  const cells = [
    `\`${name}\``,
    flag ? `\`--${flag}\`` : '',
    defaultNote ?? (usual === '' ? 'none' : `\`${usual}\``),
    range?.replaceAll('"', '`') ?? '',
    onlyFor ? `${meaning}. For ${onlyFor.join(' and ')}` : meaning,
  ];

  return `| ${cells.join(' | ')} |\n`;
}

/** The page with each of its tables made anew. */
export async function settingsPage(): Promise<string> {
  const tables = [TOPIC_SETTINGS, OWNERSHIP_SETTINGS, SUBSCRIPTION_SETTINGS].map(
    ({ settings }) =>
      `| Setting | Flag | Default | Takes | Meaning |\n|-|-|-|-|-|\n${settings.map(rowOf).join('')}`,
  );
  const page = sourceOf(SETTINGS_PAGE).replaceAll(/^\| Setting .*\n(\|.*\n)+/gm, () => tables.shift());

  return format(page + tables.join('\n'), {
    ...(await resolveConfig(join(ROOT, SETTINGS_PAGE))),
    parser: 'markdown',
  });
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  writeFileSync(join(ROOT, SETTINGS_PAGE), await settingsPage());
}

// The tables of docs/settings.md, as they follow from src/settings/ and src/server/config/settings.ts.

import {
  flagOf,
  type Setting,
  SETTING_NAMES,
  type SettingName,
  SETTINGS,
} from '../../src/server/config/settings.js';
import { OWNERSHIP_SETTINGS } from '../../src/settings/ownership.js';
import { QUOTA_SETTINGS } from '../../src/settings/quota.js';
import { SUBSCRIPTION_SETTINGS } from '../../src/settings/subscription.js';
import { capitalize, type NamedSetting, type SettingTable } from '../../src/settings/table.js';
import { TOPIC_SETTINGS } from '../../src/settings/topic.js';
import { markdownOf, pageWith, tableOf } from './generated-parts.js';

export const SETTINGS_PAGE = 'docs/settings.md';

function rowOf(setting: NamedSetting): string[] {
  const { name, flag, help, range = '', onlyFor, defaultNote } = setting;
  const usual = String(setting.default);
  const meaning = capitalize(markdownOf(help));

  return [
    `\`${name}\``,
    flag ? `\`--${flag}\`` : '',
    defaultNote ?? (usual === '' ? 'none' : `\`${usual}\``),
    markdownOf(range),
    onlyFor ? `${meaning}. Only for type ${onlyFor.join(' or ')}` : meaning,
  ];
}

function settingsTable({ settings }: SettingTable): string {
  return tableOf(['Setting', 'Flag', 'Default', 'Takes', 'Meaning'], settings.map(rowOf));
}

/** A switch shows no default, since its help says what its flag does. */
function nodeRowOf(name: SettingName): string[] {
  const { placeholder, help, default: usual }: Setting = SETTINGS[name];

  return [
    `\`${flagOf(name)}${placeholder ? ` <${placeholder}>` : ''}\``,
    placeholder && usual ? `\`${usual}\`` : '',
    capitalize(markdownOf(help)),
  ];
}

export function settingsPage(): Promise<string> {
  return pageWith(SETTINGS_PAGE, {
    topics: settingsTable(TOPIC_SETTINGS),
    owners: settingsTable(OWNERSHIP_SETTINGS),
    subscriptions: settingsTable(SUBSCRIPTION_SETTINGS),
    quotas: settingsTable(QUOTA_SETTINGS),
    nodes: tableOf(['Flag', 'Default', 'Meaning'], SETTING_NAMES.map(nodeRowOf)),
  });
}

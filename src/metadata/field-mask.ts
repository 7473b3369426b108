// How an update request changes a set of settings.

import type { DescMessage } from '@bufbuild/protobuf';
import type { FieldMask } from '@bufbuild/protobuf/wkt';
import { quote } from '../base/error.js';
import { invalidSetting } from '../settings/invalid-setting.js';

/** Without a mask, the settings that were given. With one, those that it names, given or else by default. */
export function changesByMask<Settings>(
  { fields }: DescMessage,
  mask: FieldMask | undefined,
  given: Partial<Settings>,
  defaults: Settings,
): Partial<Settings> {
  const changes: Partial<Settings> = mask?.paths.length ? {} : given;

  for (const path of mask?.paths ?? []) {
    const field = fields.find(({ name }) => name === path || `settings.${name}` === path);

    if (field === undefined) {
      throw invalidSetting(
        `${quote(path)} is not a setting. Use one of ${fields.map(({ name }) => name).join(', ')}.`,
      );
    }

    const name = field.localName as keyof Settings;

    changes[name] = given[name] ?? defaults[name];
  }

  return changes;
}

// A table of settings as a form holds them, and on their way to a request. The broker checks their ranges.

import type { DescMessage, MessageShape } from '@bufbuild/protobuf';
import type { Held, Inputs, NamedSetting, Rows, SettingTable } from '../../settings/table.js';

/** For a field that is not spelled as its flag is. Undefined leaves the setting to the broker. */
interface Spelling<Value, Values> {
  parse(this: void, input: string, values: Values): Value | undefined;
  format(this: void, held: Value): string;
}

interface FormRules<Of extends Rows, Values> {
  readonly spellings: { readonly [Name in keyof Of]?: Spelling<Held<Of>[Name], Values> };

  /** A setting that is not on show is neither checked nor sent. */
  readonly isShown?: (setting: NamedSetting, values: Values) => boolean;
}

/** Where a setting is null by default, a blank field stands for that. */
export function isOptional(setting: NamedSetting): boolean {
  return setting.toSdk(setting.parse(setting.default)) === null;
}

export class SettingsForm<Of extends Rows, Schema extends DescMessage, Values extends object> {
  /** For `useForm`. */
  readonly checks: Record<string, (input: unknown, values: Values) => unknown> = {};
  readonly blame: Record<string, RegExp> = {};

  constructor(
    private readonly table: SettingTable<Of, Schema>,
    private readonly rules: FormRules<Of, Values>,
  ) {
    for (const setting of table.settings) {
      this.checks[setting.name] = (input, values) => this.parse(setting, input, values);
      this.blame[setting.name] = new RegExp(`${table.owner}'s ${setting.label} `);
    }
  }

  /** A setting that is at its default is spelled as its row has it. */
  valuesOf(wire?: MessageShape<Schema>): Inputs<Of> {
    return this.table.convert(this.table.withDefaults(wire), (setting, held) => {
      if (held !== this.table.defaults[setting.name]) {
        return this.spellingOf(setting).format(held);
      }

      return isOptional(setting) ? '' : setting.default;
    }) as Inputs<Of>;
  }

  toWire(values: Values): MessageShape<Schema> {
    const held = this.table.convert(values, (setting, input) => this.parse(setting, input, values));

    return this.table.toWire(held as Partial<Held<Of>>);
  }

  private spellingOf(setting: NamedSetting): Spelling<unknown, Values> {
    return (this.rules.spellings[setting.name] ?? setting) as Spelling<unknown, Values>;
  }

  private parse(setting: NamedSetting, typed: unknown, values: Values): unknown {
    const input = typeof typed === 'string' && setting.control !== 'text' ? typed.trim() : typed;

    if (this.rules.isShown?.(setting, values) === false) {
      return undefined;
    }

    return input === '' && isOptional(setting)
      ? this.table.defaults[setting.name]
      : this.spellingOf(setting).parse(input as string, values);
  }
}

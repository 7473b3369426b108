// Turns a table of settings into a command's options, and into the rows that `describe` shows.

import { type Command, Option } from 'commander';
import type { Given, NamedSetting, Rows, SettingTable } from '../../settings/table.js';
import { argument, filledArgument, repeated } from './arguments.js';
import { formatNames } from './report.js';
import type { Row } from './table.js';

export interface OptionStyle {
  /** The defaults only hold for what is new, so `alter` shows none. */
  readonly isCreate: boolean;

  /** Whether what is not a toggle gets its `--no-` flag. Default: true. */
  readonly mayEmpty?: boolean;
}

function flagsOf({ flag, shortFlag, control, label, placeholder = label }: NamedSetting): string {
  return [shortFlag && `-${shortFlag},`, `--${flag}`, control !== 'toggle' && `<${placeholder}>`]
    .filter(Boolean)
    .join(' ');
}

function helpOf(setting: NamedSetting, isCreate: boolean): string {
  const { control, range, defaultNote = setting.default } = setting;
  const help = range === undefined ? setting.help : `${setting.help}: ${range}`;

  if (control === 'list') {
    return `${help}; may be repeated${isCreate ? '' : ', and replaces the list'}`;
  }

  if (!isCreate || !defaultNote) {
    return help;
  }

  return typeof defaultNote === 'string' ? `${help} (default: ${defaultNote})` : `${help} (default)`;
}

/** An option keeps its text, once that is known to parse: commander would turn a null into an empty string. */
function optionOf(setting: NamedSetting, help: string): Option {
  const option = new Option(flagsOf(setting), help);
  const parse = argument(setting.parse);

  switch (setting.control) {
    case 'toggle':
    case 'text':
      return option;
    case 'word':
      return option.argParser(filledArgument);
    case 'list':
      return option.argParser(repeated(filledArgument));
    case 'choice':
    case 'quantity':
      return option.argParser((text) => {
        parse(text);

        return text;
      });
  }
}

export function addSettingOptions(
  command: Command,
  { settings }: Pick<SettingTable, 'settings'>,
  { isCreate, mayEmpty = true }: OptionStyle,
): Command {
  for (const setting of settings.filter(({ flag }) => flag !== false)) {
    const { flag, control, negatedHelp = 'switch that off' } = setting;
    const isDefault = isCreate && setting.default !== true;

    command.addOption(optionOf(setting, helpOf(setting, isCreate)));

    if (control === 'toggle' || (mayEmpty && setting.negatedHelp !== undefined)) {
      command.option(`--no-${flag}`, isDefault ? `${negatedHelp} (default)` : negatedHelp);
    }
  }

  return command;
}

/** Picks the settings that were given from among a command's options, in the form that the SDK takes. */
export function givenSettings<Of extends Rows>(table: SettingTable<Of>, options: object): Given<Of> {
  const inputs = table.convert(table.rows, (setting) => {
    const key = setting.flag && new Option(flagsOf(setting)).attributeName();

    return key ? (options as Record<string, unknown>)[key] : undefined;
  });

  // The `--no-` flag leaves false.
  return table.convert(inputs, (setting, input) =>
    setting.toSdk(setting.parse(input === false && setting.control !== 'toggle' ? setting.default : input)),
  ) as Given<Of>;
}

function cellOf(input: unknown): string {
  if (typeof input === 'boolean') {
    return input ? 'yes' : 'no';
  }

  return Array.isArray(input) ? formatNames(input) : (input as string) || '-';
}

/** A row for each setting that `values` has, spelled as its option takes it. */
export function describeSettings<Of extends Rows>(
  table: SettingTable<Of>,
  values: Given<Of>,
): Record<keyof Of, Row> {
  return table.convert(table.fromSdk(values), (setting, held) => [
    setting.title,
    cellOf(setting.format(held)),
  ]) as Record<keyof Of, Row>;
}

// The fields and the summary that follow from a table of settings.

import type { ComponentChildren, VNode } from 'preact';
import { capitalize, type NamedSetting, type Section } from '../../settings/table.js';
import { CheckField, type Labels, SelectField, TextField, type TextFieldProps } from './fields.js';
import type { Binding, FormState } from './form.js';
import { Tags } from './message-viewer.js';
import { NamesField } from './names-field.js';
import { None } from './page.js';
import { isOptional } from './settings-form.js';

/** What a form changes in one of its fields. */
export interface FieldChanges extends Partial<Omit<TextFieldProps, 'onChange'>> {
  /** Makes it a choice among these values, each with its text. */
  readonly options?: readonly (readonly [string, string])[];

  /** Takes the place of `TextField`. */
  readonly Text?: (props: TextFieldProps) => VNode;

  /** Takes the place of `NamesField`. */
  readonly List?: (props: Labels & Binding<string[]>) => VNode;
}

function labelOf({ form, title }: NamedSetting): string {
  return form.label ?? title;
}

function hintOf({ form, help, control, range }: NamedSetting): string {
  const hint = form.hint ?? `${capitalize(help)}.`;

  return control === 'quantity' && range !== undefined ? `${hint} ${capitalize(range)}.` : hint;
}

function placeholderOf(setting: NamedSetting): string | undefined {
  if (isOptional(setting)) {
    return setting.control === 'quantity' ? 'No limit' : 'None';
  }

  return setting.defaultNote;
}

interface SettingFieldProps {
  readonly setting: NamedSetting;
  readonly binding: Binding<unknown>;
  readonly changes: FieldChanges | undefined;
}

function SettingField({ setting, binding, changes = {} }: SettingFieldProps): VNode {
  const choices = setting.choices?.map((name) => [name, capitalize(name)] as const);
  const {
    Text = TextField,
    List = NamesField,
    options = choices,
    value = binding.value,
    ...others
  } = changes;
  const props = {
    ...binding,
    label: labelOf(setting),
    help: hintOf(setting),
    placeholder: placeholderOf(setting),
    ...others,
  };

  if (typeof value === 'boolean') {
    return <CheckField {...props} value={value} />;
  }

  if (typeof value !== 'string') {
    return <List {...props} value={value as string[]} />;
  }

  return options ? (
    <SelectField {...props} value={value} options={options} />
  ) : (
    <Text {...props} value={value} />
  );
}

interface SettingFieldsProps<Values> {
  readonly form: FormState<Values>;
  readonly settings: readonly NamedSetting[];
  readonly section: Section;
  readonly changes?: { readonly [Name in keyof Values]?: FieldChanges };
}

/** A field for each of the settings that is in the section. */
export function SettingFields<Values>({
  form,
  settings,
  section,
  changes,
}: SettingFieldsProps<Values>): VNode {
  const fields = settings
    .filter((setting) => setting.form.section === section)
    .map((setting) => {
      const name = setting.name as keyof Values & string;

      return (
        <SettingField
          key={name}
          setting={setting}
          binding={form.field(name) as Binding<unknown>}
          changes={changes?.[name]}
        />
      );
    });

  return <>{fields}</>;
}

function factOf(setting: NamedSetting, input: unknown): ComponentChildren {
  if (typeof input === 'boolean') {
    return input ? (setting.form.on ?? 'On') : (setting.form.off ?? 'Off');
  }

  if (Array.isArray(input)) {
    return <Tags tags={input} />;
  }

  return (input as string) || <None>{placeholderOf(setting)}</None>;
}

/** For `Facts`, from a form's values. `shown` has what to show instead of some, or false to leave one out. */
export function factsOf<Values extends object>(
  settings: readonly NamedSetting[],
  values: Values,
  shown: { readonly [Name in keyof Values]?: ComponentChildren },
): Record<string, ComponentChildren> {
  return Object.fromEntries(
    settings.map((setting) => {
      const name = setting.name as keyof Values;

      return [labelOf(setting), shown[name] ?? factOf(setting, values[name])];
    }),
  );
}

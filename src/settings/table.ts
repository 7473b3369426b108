// A table of settings: one row for each field of a protobuf message. The broker's defaults and checks, the SDK's types,
// the flags with their help, the console's forms and docs/settings.md all follow from the rows.
//
// The rows' types are among the SDK's declarations, which name no generated type. So a row types an enum as a number,
// and whatever does name such a type is marked as internal.

import { create, type DescMessage, type MessageInitShape, type MessageShape } from '@bufbuild/protobuf';
import type { Kind } from './kinds.js';

/** What a row says beside its kind. */
interface Declaration<Input> {
  /** Spelled as a user would give it. */
  readonly default: Input;

  /** Shown in its place, where the broker goes by the circumstances. */
  readonly defaultNote?: string;

  /** A phrase for the help and the manual. The kind's range and the default are added to it. */
  readonly help: string;

  /** The help of its `--no-` flag. Every toggle has that flag. Another setting has it with this, and it gives the default. */
  readonly negatedHelp?: string;

  /** Default: its label, as in `--ack-deadline`. False for none. */
  readonly flag?: string | false;
  readonly shortFlag?: string;

  /** The types of subscription that have a use for it. Default: all. */
  readonly onlyFor?: readonly ('pull' | 'http' | 'topic' | 'mail')[];

  /** Its field in the console. */
  readonly form: {
    readonly section: Section;

    /** Default: its title. */
    readonly label?: string;

    /** A sentence or two below the field. Default: the help. */
    readonly hint?: string;

    /** How a summary shows a toggle. Default: On and Off. */
    readonly on?: string;
    readonly off?: string;
  };
}

type TopicSection = 'basics' | 'owner' | 'storage' | 'records';

/** Only the form for a new subscription has `lifetime`. */
type SubscriptionSection = 'source' | 'delivery' | 'failures' | 'lifetime';

export type Section = TopicSection | SubscriptionSection | 'limits';

export interface Setting<Input = unknown, Held = unknown, Value = Held>
  extends Kind<Input, Held, Value>, Declaration<Input> {}

export function setting<Input, Held, Value>(
  kind: Kind<Input, Held, Value>,
  declaration: Declaration<NoInfer<Input>>,
): Setting<Input, Held, Value> {
  return { ...kind, ...declaration };
}

/** A row with the names that follow from its key, here `ackDeadlineMs`. */
export interface NamedSetting extends Setting {
  readonly name: string;

  /** `ack-deadline` */
  readonly label: string;

  /** `Ack deadline` */
  readonly title: string;
  readonly flag: string | false;
}

export type Rows = Readonly<Record<string, Setting>>;

/** Makes the compiler ask for a row for each field of a message, and for no others. */
export type RowsFor<Message> = Record<Exclude<keyof Message, `$${string}`>, Setting>;

// A table's values in each form. Types that are mapped so keep the rows' doc comments, which the SDK's users see.
export type Inputs<Of extends Rows> = { [Name in keyof Of]: Of[Name]['default'] };
export type Held<Of extends Rows> = { readonly [Name in keyof Of]: ReturnType<Of[Name]['parse']> };
export type Shown<Of extends Rows> = { readonly [Name in keyof Of]: ReturnType<Of[Name]['toSdk']> };
export type Given<Of extends Rows> = {
  readonly [Name in keyof Of]?: ReturnType<Of[Name]['toSdk']> | undefined;
};

export function capitalize(phrase: string): string {
  return phrase.charAt(0).toUpperCase() + phrase.slice(1);
}

/** How flags and errors spell a setting: `ack-deadline` for `ackDeadlineMs`. */
export function labelOf(name: string): string {
  return name.replace(/(Ms|PerSecond)$/, '').replaceAll(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
}

function named([name, row]: [string, Setting]): NamedSetting {
  const label = labelOf(name);

  return { flag: label, ...row, name, label, title: capitalize(label.replaceAll('-', ' ')) };
}

/** Whether a subscription of this type has a use for a setting. */
export function appliesTo({ onlyFor }: Setting, type: string): boolean {
  return onlyFor?.some((each) => each === type) ?? true;
}

/** @internal */
export class SettingTable<Of extends Rows = Rows, Schema extends DescMessage = DescMessage> {
  /** In the order in which they are shown. */
  readonly settings: readonly NamedSetting[];
  readonly defaults: Held<Of>;

  constructor(
    /** What has these settings, as an error calls it. */
    readonly owner: string,
    readonly schema: Schema,
    readonly rows: Of,
  ) {
    this.settings = Object.entries(rows).map(named);
    this.defaults = this.convert(rows, (row) => row.parse(row.default)) as Held<Of>;
  }

  /** Converts each setting that `values` has, and leaves out the undefined. */
  convert(
    values: object | undefined,
    conversion: (setting: NamedSetting, value: unknown) => unknown,
  ): Record<string, unknown> {
    const converted: Record<string, unknown> = {};

    for (const row of this.settings) {
      const value = (values as Record<string, unknown> | undefined)?.[row.name];
      const result = value === undefined ? undefined : conversion(row, value);

      if (result !== undefined) {
        converted[row.name] = result;
      }
    }

    return converted;
  }

  /** The settings that a message sets. */
  fromWire(wire: MessageShape<Schema> | undefined): Partial<Held<Of>> {
    return this.convert(wire, (row, value) => row.fromWire(value)) as Partial<Held<Of>>;
  }

  /** What was stored or sent by an earlier release lacks the later settings, which then have their defaults. */
  withDefaults(wire: MessageShape<Schema> | undefined): Held<Of> {
    return { ...this.defaults, ...this.fromWire(wire) };
  }

  toWire(held: Partial<Held<Of>>): MessageShape<Schema> {
    const fields = this.convert(held, (row, value) => row.toWire(value));

    return create(this.schema, fields as MessageInitShape<Schema>);
  }

  fromSdk(given: Given<Of>): Partial<Held<Of>> {
    return this.convert(given, (row, value) => row.fromSdk(value)) as Partial<Held<Of>>;
  }

  toSdk(held: Held<Of>): Shown<Of> {
    return this.convert(held, (row, value) => row.toSdk(value)) as Shown<Of>;
  }

  /** Checks each by itself. Rules about several settings are in `metadata/`. */
  check(held: Partial<Held<Of>>): void {
    this.convert(held, (row, value) => row.check?.(value, this.owner, row.label));
  }
}

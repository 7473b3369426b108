// The kinds of value that a setting can have. A value has four forms, and its kind converts between them:
//
//              parse, format           fromWire, toWire
//   Input  ◀───────────────▶   Held   ◀────────────────▶  the protobuf field
//   '72h', 'forever'            ▲  259200000, Infinity     259200000n, -1n
//   in flags and forms          │  in the broker
//                               ▼  fromSdk, toSdk
//                             Value: 259200000, null

import { messageOf, TowpathError } from '../base/error.js';
import { checkTopicName } from '../base/topic-name.js';
import { formatDuration, formatSize, NO_LIMIT, parseDuration, parseSize } from '../base/units.js';
import { invalidSetting } from './invalid-setting.js';

export const MAX_UINT32 = 2 ** 32 - 1;

export interface Kind<Input = unknown, Held = unknown, Value = Held> {
  /** How it is entered. Unlike `text`, a `word` is never empty in a flag, and a form trims it. */
  readonly control: 'toggle' | 'choice' | 'quantity' | 'word' | 'text' | 'list';

  /** What stands for the value in the help. */
  readonly placeholder?: string;

  /** What it takes, for people: "from 1KiB to 8MiB". */
  readonly range?: string;
  readonly choices?: readonly string[];

  /** Throws if the input is misspelled. */
  parse(this: void, input: Input): Held;
  format(this: void, held: Held): Input;

  /** Undefined counts as a field that is not set. */
  fromWire(this: void, wire: unknown): Held | undefined;
  toWire(this: void, held: Held): unknown;

  /** The SDK checks only that a value can be sent. `expected` completes "It must be ...". */
  readonly expected: string;
  accepts(this: void, value: unknown): boolean;
  fromSdk(this: void, value: Value): Held;
  toSdk(this: void, held: Held): Value;

  /** The broker's check, as of a `topic`'s `retention`. */
  check?(this: void, held: Held, owner: string, label: string): void;
}

function same<T>(value: T): T {
  return value;
}

/** For a kind whose forms are all alike. */
export const UNCONVERTED = {
  parse: same,
  format: same,
  fromWire: <T>(wire: unknown): T => wire as T,
  toWire: same,
  fromSdk: same,
  toSdk: same,
};

export function misspelled(advice: string): TowpathError {
  return new TowpathError('INVALID_ARGUMENT', advice);
}

export function byteLengthOf(value: string): number {
  return new TextEncoder().encode(value).length;
}

export const TOGGLE: Kind<boolean, boolean> = {
  ...UNCONVERTED,
  control: 'toggle',
  expected: 'true or false',
  accepts: (value) => typeof value === 'boolean',
};

/** `values` has each name's member of the enum. Its 0 is read as `unspecified`, or else as a field that is not set. */
export function choice<Name extends string, Held>(
  values: Readonly<Record<Name, Held>>,
  unspecified?: NoInfer<Name>,
): Kind<Name, Held, Name> {
  const choices = Object.keys(values) as [Name, ...Name[]];
  const range = `${choices.slice(0, -1).join(', ')} or ${choices.at(-1)}`;
  const nameOf = (held: Held): Name => choices.find((name) => values[name] === held) ?? choices[0];

  const parse = (name: Name): Held => {
    if (!choices.includes(name)) {
      throw misspelled(`Write ${range}.`);
    }

    return values[name];
  };

  return {
    control: 'choice',
    range,
    choices,
    parse,
    format: nameOf,
    fromWire: (wire) => (wire === 0 ? unspecified && values[unspecified] : (wire as Held)),
    toWire: same,
    expected: `one of ${choices.map((name) => `'${name}'`).join(', ')}`,
    accepts: (value) => choices.includes(value as Name),
    fromSdk: (name) => values[name],
    toSdk: nameOf,

    check(held, _owner, label) {
      if (values[nameOf(held)] !== held) {
        throw invalidSetting(`There is no ${label} ${String(held)}. Use ${range}.`);
      }
    },
  };
}

/** A choice that is held by its name, and is a number only on the wire. */
export function namedChoice<Name extends string>(numbers: Readonly<Record<Name, number>>): Kind<Name, Name> {
  const names = Object.keys(numbers) as Name[];

  return {
    ...choice(Object.fromEntries(names.map((name) => [name, name])) as Record<Name, Name>),
    fromWire: (wire) =>
      wire === 0 ? undefined : (names.find((name) => numbers[name] === wire) ?? (wire as Name)),
    toWire: (name) => numbers[name],
  };
}

interface Bounds {
  readonly min: number;
  readonly max?: number;
}

type Quantity = Kind<string, number>;

export function isWholeNumber(value: unknown, max = Number.MAX_SAFE_INTEGER): boolean {
  return Number.isInteger(value) && (value as number) >= 0 && (value as number) <= max;
}

/** An `int64` on the wire. */
export function quantity(
  placeholder: string,
  parse: Quantity['parse'],
  format: Quantity['format'],
  { min, max = Infinity }: Bounds,
): Quantity {
  const range = max === Infinity ? `at least ${format(min)}` : `from ${format(min)} to ${format(max)}`;

  return {
    ...UNCONVERTED,
    control: 'quantity',
    placeholder,
    range,
    parse,
    format,
    fromWire: Number,
    toWire: BigInt,
    expected: 'a positive whole number',
    accepts: isWholeNumber,

    check(held, owner, label) {
      if (held < min || held > max) {
        throw invalidSetting(`A ${owner}'s ${label} cannot be ${format(held)}. It must be ${range}.`);
      }
    },
  };
}

function inUint32(kind: Quantity, expected: string): Quantity {
  return { ...kind, toWire: same, expected, accepts: (value) => isWholeNumber(value, MAX_UINT32) };
}

/** Bytes, in an `int64`. */
export function size(bounds: Bounds): Quantity {
  return quantity('size', parseSize, formatSize, bounds);
}

/** Milliseconds, in an `int64`. */
export function duration(bounds: Bounds): Quantity {
  return quantity('duration', parseDuration, formatDuration, bounds);
}

/** Milliseconds, in a `uint32`. Its range is checked as it is parsed, since a longer one might not fit. */
export function shortDuration({ min, max }: Required<Bounds>): Quantity {
  const kind = duration({ min, max });

  const parse = (input: string): number => {
    const durationMs = kind.parse(input);

    if (durationMs < min || durationMs > max) {
      throw misspelled(`Write a duration ${kind.range}.`);
    }

    return durationMs;
  };

  return inUint32({ ...kind, parse }, `whole milliseconds, at most ${formatDuration(max)}`);
}

/** A `uint32`. */
export function count(bounds: Bounds): Quantity {
  const parse = (input: string): number => {
    if (!/^\d+$/.test(input) || Number(input) < bounds.min) {
      throw misspelled(`Write a whole number from ${bounds.min}.`);
    }

    if (Number(input) > MAX_UINT32) {
      throw misspelled('Write a smaller number.');
    }

    return Number(input);
  };

  return inUint32(quantity('count', parse, String, bounds), `a small whole number from ${bounds.min}`);
}

/** Has the SDK show `none` as null. `meaning` completes "or null for ...". */
export function orNull<Input, Held>(
  kind: Kind<Input, Held>,
  none: NoInfer<Held>,
  meaning: string,
): Kind<Input, Held, Held | null> {
  return {
    ...kind,
    expected: `${kind.expected}, or null for ${meaning}`,
    accepts: (value) => value === null || kind.accepts(value),
    fromSdk: (value) => value ?? none,
    toSdk: (held) => (held === none ? null : held),
  };
}

/** Lets a size or a duration be infinite, which people spell as `spelling`. */
export function orNoLimit(kind: Quantity, spelling: string): Kind<string, number, number | null> {
  return {
    ...orNull(kind, Infinity, 'no limit'),
    range: `${kind.range}, or "${spelling}"`,

    parse(input) {
      try {
        return input.replace(' ', '').toLowerCase() === spelling ? Infinity : kind.parse(input);
      } catch (error) {
        throw misspelled(`${messageOf(error)} For no limit, write ${spelling}.`);
      }
    },

    format: (held) => (held === Infinity ? spelling : kind.format(held)),
    fromWire: (wire) => (wire === NO_LIMIT ? Infinity : Number(wire)),
    toWire: (held) => (held > Number.MAX_SAFE_INTEGER ? NO_LIMIT : BigInt(held)),
  };
}

export function text(maxBytes: number): Kind<string, string> {
  return {
    ...UNCONVERTED,
    control: 'text',
    placeholder: 'text',
    range: `at most ${maxBytes} bytes`,
    expected: 'a string',
    accepts: (value) => typeof value === 'string',

    check(held, owner, label) {
      if (byteLengthOf(held) > maxBytes) {
        throw invalidSetting(`A ${owner}'s ${label} can have at most ${maxBytes} bytes. Shorten it.`);
      }
    },
  };
}

/** A name, a tag or an address. It is held as an empty string while there is none. */
export function word(placeholder: string, expected = 'a string that is not empty'): Kind<string, string> {
  return {
    ...UNCONVERTED,
    control: 'word',
    placeholder,
    expected,
    accepts: (value) => typeof value === 'string' && value !== '',
  };
}

export const TOPIC_NAME: Kind<string, string> = {
  ...word('name', "a topic's name"),
  fromWire: (name: string) => name && checkTopicName(name),
};

/** A `Names` on the wire. Each is trimmed, put through `normalize`, and kept once. */
export function list(
  placeholder: string,
  normalize: (name: string) => string = same,
): Kind<string[], readonly string[]> {
  return {
    ...UNCONVERTED,
    control: 'list',
    placeholder,
    format: (names) => [...names],
    fromWire: ({ names }: { names: string[] }) => [...new Set(names.map((name) => normalize(name.trim())))],
    toWire: (names) => ({ names: [...names] }),
    expected: 'a list of strings',
    accepts: (value) => Array.isArray(value) && value.every((item) => typeof item === 'string'),
  };
}

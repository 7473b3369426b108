// The options that every call takes, and the one check that all options go through. Types do not reach callers in
// JavaScript, and an option that is ignored does something else than was meant without a word.

import { inspect } from 'node:util';
import { quote, TowpathError } from '../base/error.js';

export interface CallOptions {
  /** Ends the wait, with `CANCELLED`. */
  readonly signal?: AbortSignal | undefined;

  /** How long to keep trying, in milliseconds. Default: the client's. */
  readonly timeoutMs?: number | undefined;
}

/** @internal */
export interface Rule {
  /** Completes "It must be ...". */
  readonly expected: string;
  accepts(value: unknown): boolean;
}

/** @internal */
export const RULES = {
  flag: { expected: 'true or false', accepts: (value) => typeof value === 'boolean' },
  text: { expected: 'a string', accepts: (value) => typeof value === 'string' },
  callback: { expected: 'a function', accepts: (value) => typeof value === 'function' },
  positive: { expected: 'a number above 0', accepts: (value) => typeof value === 'number' && value > 0 },
  texts: {
    expected: 'a list of strings',
    accepts: (value) => Array.isArray(value) && value.every((item) => typeof item === 'string'),
  },
  data: {
    expected: 'a string or bytes',
    accepts: (value) => typeof value === 'string' || value instanceof Uint8Array,
  },
  date: { expected: 'a Date', accepts: (value) => value instanceof Date && !Number.isNaN(value.getTime()) },
  partition: {
    expected: 'a whole number from 0',
    accepts: (value) => typeof value === 'number' && Number.isInteger(value) && value >= 0 && value < 2 ** 32,
  },

  // Not `instanceof`, as a test runner's sandbox may have a class of its own.
  signal: {
    expected: 'an AbortSignal',
    accepts: (value) => typeof (value as Partial<AbortSignal> | null)?.addEventListener === 'function',
  },
} satisfies Record<string, Rule>;

/** @internal */
export function oneOf(choices: readonly string[]): Rule {
  return {
    expected: `one of ${choices.map((choice) => `'${choice}'`).join(', ')}`,
    accepts: (value) => choices.includes(value as string),
  };
}

/** @internal */
export function wholeNumber(min: number, max: number): Rule {
  return {
    expected: `a whole number from ${min} to ${max}`,
    accepts: (value) => Number.isInteger(value) && (value as number) >= min && (value as number) <= max,
  };
}

/** @internal */
export const CALL_RULES = { timeoutMs: RULES.positive, signal: RULES.signal };

function show(value: unknown): string {
  return inspect(value, { depth: 0, breakLength: Infinity, maxArrayLength: 4, maxStringLength: 80 });
}

/** @internal */
export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && Object.prototype.toString.call(value) === '[object Object]';
}

function notAnObject(call: string, value: unknown, example: string): TowpathError {
  return new TowpathError(
    'INVALID_ARGUMENT',
    `${call} takes an object such as ${example}, not ${show(value)}.`,
  );
}

/** @internal */
export function checkObject(call: string, value: unknown, example: string): void {
  if (!isObject(value)) {
    throw notAnObject(call, value, example);
  }
}

/** @internal */
export function checkValue(name: string, value: unknown, rule: Rule): void {
  if (!rule.accepts(value)) {
    throw new TowpathError('INVALID_ARGUMENT', `${name} must be ${rule.expected}, not ${show(value)}.`);
  }
}

/**
 * The options, and any one of them, may be undefined. It allocates nothing unless it throws.
 * @internal
 */
export function checkOptions(call: string, options: unknown, rules: Readonly<Record<string, Rule>>): void {
  if (options === undefined) {
    return;
  }

  if (!isObject(options)) {
    throw notAnObject(call, options, `{ ${Object.keys(rules).join(', ')} }`);
  }

  for (const name in options) {
    const rule = rules[name];
    const value = options[name];

    if (rule?.accepts === undefined) {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        `${quote(name)} is not an option of ${call}. Use one of ${Object.keys(rules).join(', ')}.`,
      );
    }

    if (value !== undefined) {
      checkValue(name, value, rule);
    }
  }
}

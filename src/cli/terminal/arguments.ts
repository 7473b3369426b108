// Readers for the values of options. What they refuse, commander reports as wrong usage of that option.

import { InvalidArgumentError } from 'commander';
import { TowpathError } from '../../base/error.js';
import { ParseError } from '../../base/parse-error.js';
import { parseDuration, parseSize } from '../../base/units.js';
import type { Position, Scope } from '../../client/index.js';
import { parseTime } from './time.js';

export type ArgumentReader<T> = (text: string) => T;

/** Adapts a parser that throws our own errors. */
export function argument<T>(parse: ArgumentReader<T>): ArgumentReader<T> {
  return (text) => {
    try {
      return parse(text);
    } catch (error) {
      // Commander shows the text itself.
      throw error instanceof TowpathError
        ? new InvalidArgumentError(error instanceof ParseError ? error.messageWithoutText : error.message)
        : error;
    }
  };
}

/** In milliseconds. */
export const durationArgument = argument(parseDuration);

/** In milliseconds. */
export function positiveDurationArgument(text: string): number {
  const durationMs = durationArgument(text);

  if (durationMs === 0) {
    throw new InvalidArgumentError('Write a duration above 0, such as 30s.');
  }

  return durationMs;
}

/** In milliseconds. For a range that the SDK would otherwise report under its own name for the option. */
export function durationArgumentWithin(least: string, most: string): ArgumentReader<number> {
  return (text) => {
    const durationMs = durationArgument(text);

    if (durationMs < parseDuration(least) || durationMs > parseDuration(most)) {
      throw new InvalidArgumentError(`Write a duration from ${least} to ${most}.`);
    }

    return durationMs;
  };
}

/** An empty value most often comes from a shell variable that is not set. */
export function filledArgument(text: string): string {
  if (text === '') {
    throw new InvalidArgumentError('It cannot be empty.');
  }

  return text;
}

/** In bytes. */
export const sizeArgument = argument(parseSize);

export function integerArgument(least: number, most = Number.MAX_SAFE_INTEGER): ArgumentReader<number> {
  const range = most === Number.MAX_SAFE_INTEGER ? `from ${least}` : `from ${least} to ${most}`;

  return (text) => {
    const value = /^\d+$/.test(text) ? Number(text) : NaN;

    if (!(value >= least && value <= most)) {
      throw new InvalidArgumentError(`Write a whole number ${range}.`);
    }

    return value;
  };
}

export const timeArgument = argument((text) => parseTime(text, Date.now()));

export function positionArgument(text: string): Position {
  if (text === 'start' || text === 'end') {
    return text;
  }

  if (text.startsWith('@')) {
    return timeArgument(text.slice(1));
  }

  if (!/^\d+$/.test(text) || !Number.isSafeInteger(Number(text))) {
    throw new InvalidArgumentError('Write start, end, an offset, or @ and a time, such as @-15m.');
  }

  return Number(text);
}

export function choiceArgument<Choice extends string>(...choices: Choice[]): ArgumentReader<Choice> {
  return (text) => {
    const choice = choices.find((candidate) => candidate === text);

    if (choice === undefined) {
      throw new InvalidArgumentError(`Write ${choices.slice(0, -1).join(', ')} or ${choices.at(-1)}.`);
    }

    return choice;
  };
}

export const scopeArgument = choiceArgument<Scope>('topic', 'children', 'tree');

export function acksArgument(text: string): 0 | 1 | -1 {
  switch (text) {
    case '0':
      return 0;
    case '1':
      return 1;
    case '-1':
    case 'all':
      return -1;
    default:
      throw new InvalidArgumentError('Write 0, 1, -1 or all.');
  }
}

/** For an option that may be given many times. `false` is what its `--no-` form leaves. */
export function repeated<T>(
  read: ArgumentReader<T>,
): (text: string, earlier: T[] | false | undefined) => T[] {
  return (text, earlier) => [...(earlier || []), read(text)];
}

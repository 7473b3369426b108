// Readers for the values of options. What they refuse, commander reports as wrong usage of that option.

import { InvalidArgumentError } from 'commander';
import { quote, TowpathError } from '../base/error.js';
import { parseDuration, parseSize } from '../base/units.js';

export type ArgumentReader<T> = (text: string) => T;

/** Adapts a parser that throws our own errors. */
export function argument<T>(parse: ArgumentReader<T>): ArgumentReader<T> {
  return (text) => {
    try {
      return parse(text);
    } catch (error) {
      // Commander shows the text itself.
      throw error instanceof TowpathError
        ? new InvalidArgumentError(error.message.replace(`${quote(text)} is`, 'It is'))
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

/** For an option that may be given many times. */
export function repeated<T>(read: ArgumentReader<T>): (text: string, earlier: T[] | undefined) => T[] {
  return (text, earlier = []) => [...earlier, read(text)];
}
